package admin

import (
	"context"
	"net/http"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/adminapi"
	"github.com/leaseq/leaseq/storage"
)

// A queue is a [leaseq.Admin] whose type of body is no longer known.
type queue struct {
	name        string
	unavailable error // if it is set, only the name is too
	operations
	get  func(context.Context, leaseq.ID) (message, error)
	list func(ctx context.Context, s leaseq.State, cursor string, n int) (page []message, next string, err error)
	send func(ctx context.Context, text []byte, opts ...leaseq.SendOption) (leaseq.Sent, error) // nil if it has no Send

	exampleBody string           // what send takes, if that is JSON
	exporter    storage.Exporter // nil if it stores nothing
	history     history
}

// operations are the methods of [leaseq.Admin] that have no body in them.
type operations interface {
	Counts(ctx context.Context) (leaseq.Stats, error)
	Remove(ctx context.Context, id leaseq.ID) error
	Cancel(ctx context.Context, id leaseq.ID) error
	Reschedule(ctx context.Context, id leaseq.ID, t time.Time) error
	Redrive(ctx context.Context, id leaseq.ID) error
	RedriveAll(ctx context.Context) (int, error)
	Purge(ctx context.Context) error
	Pause(ctx context.Context) error
	Resume(ctx context.Context) error
}

// A message has everything but its Body, which is turned into bytes only if it is shown.
type message struct {
	adminapi.Message
	id   leaseq.ID
	body func() content
}

func newQueue[T any](name string, source leaseq.Admin[T], hideBodies bool) *queue {
	q := &queue{name: name, operations: source}
	inMemory := false
	if embedded, ok := source.(interface{ Storage() storage.Engine }); ok {
		q.exporter, _ = embedded.Storage().(storage.Exporter)
		inMemory = embedded.Storage() == nil
	} else {
		q.exporter, _ = source.(storage.Exporter)
	}
	bodies := newBodyType[T](hideBodies, inMemory)
	erase := func(m *leaseq.Message[T]) message {
		return message{describe(name, m), m.ID, func() content { return bodies.read(m) }}
	}
	q.get = func(ctx context.Context, id leaseq.ID) (message, error) {
		m, err := source.Get(ctx, id)
		return erase(&m), err
	}
	q.list = func(ctx context.Context, s leaseq.State, cursor string, n int) ([]message, string, error) {
		typed, next, err := source.List(ctx, s, cursor, n)
		page := make([]message, len(typed))
		for i := range typed {
			page[i] = erase(&typed[i])
		}
		return page, next, err
	}
	if sender, ok := source.(interface {
		Send(context.Context, T, ...leaseq.SendOption) (leaseq.Sent, error)
	}); ok {
		q.exampleBody = bodies.example()
		q.send = func(ctx context.Context, text []byte, opts ...leaseq.SendOption) (leaseq.Sent, error) {
			body, err := bodies.parse(text)
			if err != nil {
				return leaseq.Sent{}, err
			}
			return sender.Send(ctx, body, opts...)
		}
	}
	return q
}

func describe[T any](queueName string, m *leaseq.Message[T]) adminapi.Message {
	d := adminapi.Message{
		ID: m.ID.String(), Queue: queueName, Priority: m.Priority, Attempts: m.DequeueCount, SentAt: m.EnqueueTime.UTC(),
		Group: m.Group, DedupKey: m.DedupKey, CoalesceKey: m.CoalesceKey, Attributes: m.Attributes, LastError: m.LastError,
	}
	if m.DequeueCount > 0 {
		d.FirstAttemptAt = m.FirstDequeueTime.UTC()
	}
	switch {
	case m.State == leaseq.Active:
		d.State = adminapi.Ready
	case m.State == leaseq.Inactive:
		d.State, d.LeaseEndsAt = adminapi.Running, m.VisibleTime.UTC()
	case m.State == leaseq.Dead:
		d.State, d.LastError = adminapi.Dead, m.DeadReason
	case m.Blocked:
		d.State = adminapi.Blocked
	case m.Retrying:
		d.State, d.DueAt = adminapi.Retrying, m.VisibleTime.UTC()
	default:
		d.State, d.DueAt = adminapi.Scheduled, m.VisibleTime.UTC()
	}
	return d
}

// withBody returns m with the first limit bytes of its body.
func (m *message) withBody(limit int) adminapi.Message {
	shown, c := m.Message, m.body()
	if shown.Body = adminapi.NewBody(c.data, limit); c.hidden {
		shown.Body.Format = adminapi.Hidden
	}
	shown.Body.Note = c.note
	return shown
}

// now returns the time on the queue's own clock, which in a test may be a mock.
func (q *queue) now() time.Time {
	if c, ok := q.operations.(leaseq.Configured); ok && c.Config().Clock != nil {
		return c.Config().Clock.Now()
	}
	return time.Now()
}

var errNoSend = refuse(http.StatusNotImplemented, "this queue was added without a Send method")
