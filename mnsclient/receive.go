package mnsclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/mns"
)

// Receive leases a message. It chains long polls until one arrives, ctx ends, or
// the time of [leaseq.WithWait] has passed, whatever the queue's PollingWait.
//
// The service cannot lease for a chosen time, so [leaseq.WithVisibility] costs a
// second request, unless this is the message's first delivery and the queue's own
// timeout is the same. If that request fails, so does Receive, and the lease lapses.
func (q *Queue[T]) Receive(ctx context.Context, opts ...leaseq.ReceiveOption) (leaseq.Delivery[T], error) {
	return only(q.receive(ctx, single, opts))
}

// ReceiveBatch is [Queue.Receive] for up to n messages, from 1 to 16. It can return
// deliveries and an error together: the error then joins one for each message
// that was left out, such as a [*leaseq.DecodeError].
func (q *Queue[T]) ReceiveBatch(ctx context.Context, n int, opts ...leaseq.ReceiveOption) ([]leaseq.Delivery[T], error) {
	if err := q.checkBatch(n); err != nil {
		return nil, err
	}
	return q.receive(ctx, n, opts)
}

// Peek returns an Active message without leasing it, or [leaseq.ErrEmpty].
func (q *Queue[T]) Peek(ctx context.Context) (leaseq.Message[T], error) {
	return only(q.peek(ctx, single))
}

// PeekBatch is [Queue.Peek] for up to n messages. Like [Queue.ReceiveBatch], it
// returns those that it can decode together with an error for the rest.
func (q *Queue[T]) PeekBatch(ctx context.Context, n int) ([]leaseq.Message[T], error) {
	if err := q.checkBatch(n); err != nil {
		return nil, err
	}
	return q.peek(ctx, n)
}

// single, as a number of messages, picks the operation that is not a batch.
const single = 0

func only[M any](batch []M, err error) (m M, _ error) {
	if len(batch) > 0 {
		m = batch[0]
	}
	return m, err
}

// An arrival is a message that has not been through the codec.
type arrival struct {
	*mns.Message
	id    leaseq.ID
	lease leaseq.Lease // zero if peeked
	err   error        // why it cannot be handed over
}

func (q *Queue[T]) receive(ctx context.Context, n int, opts []leaseq.ReceiveOption) ([]leaseq.Delivery[T], error) {
	if q.err != nil {
		return nil, q.err
	}
	s := leaseq.ReceiveSettings{Wait: math.MaxInt64}
	s.Apply(opts...)
	if s.Wait < 0 {
		return nil, invalid("the wait is %v; it must be 0 or more", s.Wait)
	}
	var visibility int
	if s.HasVisibility {
		var err error
		if visibility, err = wholeSeconds("the visibility timeout", s.Visibility, mns.VisibilityRange); err != nil {
			return nil, err
		}
	}
	arrivals, err := q.await(ctx, n, s.Wait)
	if err != nil {
		return nil, err
	}
	if s.HasVisibility {
		q.leaseFor(ctx, arrivals, seconds(visibility))
	}
	return q.decodeAll(arrivals)
}

// await polls at least once, and until wait has passed.
func (q *Queue[T]) await(ctx context.Context, n int, wait time.Duration) ([]arrival, error) {
	start := time.Now()
	left := func() time.Duration { return max(0, wait-time.Since(start)) }
	for hasty := 0; ; {
		asked := time.Now()
		poll := roundUp(min(left(), seconds(q.client.longestPoll)))
		arrivals, err := q.fetch(ctx, n, false, poll)
		if !errors.Is(err, leaseq.ErrEmpty) {
			return arrivals, err
		}
		// Past its limit on long polls, the service answers at once, and bills for it.
		if time.Since(asked) >= time.Second {
			hasty = 0
		} else if hasty++; left() > 0 {
			if err := pause(ctx, min(backoff(hasty), left())); err != nil {
				return nil, err
			}
		}
		if left() == 0 {
			return nil, err
		}
	}
}

// fetch makes one request, which gives 1 to n messages or an error.
func (q *Queue[T]) fetch(ctx context.Context, n int, peek bool, poll int) ([]arrival, error) {
	var (
		one   mns.Message
		batch mns.MessageBatch
	)
	r := q.request("ReceiveMessage", http.MethodGet, reads)
	r.query, r.poll = url.Values{mns.ParamWaitSeconds: {"0"}}, poll
	r.accepts, r.noMessage = []mns.Document{&one, &batch}, leaseq.ErrEmpty
	if r.leases = !peek; peek {
		r.operation, r.query = "PeekMessage", url.Values{mns.ParamPeekOnly: {"true"}}
	}
	if n != single {
		r.operation = "Batch" + r.operation
		r.query.Set(mns.ParamNumOfMessages, strconv.Itoa(n))
	}
	result, err := q.client.do(ctx, r)
	switch {
	case err != nil:
		return nil, err
	case result.doc == &one:
		batch.Messages = []mns.Message{one}
	case len(batch.Messages) == 0:
		return nil, r.failed(leaseq.ErrEmpty)
	case len(batch.Messages) > max(n, 1):
		return nil, result.unusable("it has more messages than were asked for")
	}
	arrivals := make([]arrival, len(batch.Messages))
	for i := range arrivals {
		a := &arrivals[i]
		a.Message = &batch.Messages[i]
		if !peek {
			a.lease, a.err = result.lease(a.ReceiptHandle, a.NextVisibleTime)
		}
		if a.id.UnmarshalText([]byte(a.MessageID)) != nil || a.id.IsZero() {
			a.err = result.unusable("its MessageId is missing or malformed")
		}
	}
	return arrivals, nil
}

// leaseFor makes each lease last d, where it is not known to already.
func (q *Queue[T]) leaseFor(ctx context.Context, arrivals []arrival, d time.Duration) {
	var wg sync.WaitGroup
	for i := range arrivals {
		a := &arrivals[i]
		// Only a first delivery tells when its lease began on the service's clock.
		excess := time.Duration(a.NextVisibleTime-a.FirstDequeueTime)*time.Millisecond - d
		if a.err != nil || a.DequeueCount == 1 && excess >= 0 && excess < time.Second/2 {
			continue
		}
		wg.Go(func() {
			a.lease, a.err = q.ChangeVisibility(ctx, a.lease.Receipt, d)
			if errors.Is(a.err, leaseq.ErrStaleReceipt) { // not the caller's receipt, so not the caller's mistake
				a.err = errors.New(a.err.Error())
			}
			if a.err != nil {
				a.err = fmt.Errorf("message %s will be delivered again, since its lease could not be set: %w", a.id, a.err)
			}
		})
	}
	wg.Wait()
}

func (q *Queue[T]) peek(ctx context.Context, n int) ([]leaseq.Message[T], error) {
	if q.err != nil {
		return nil, q.err
	}
	arrivals, err := q.fetch(ctx, n, true, 0)
	if err != nil {
		return nil, err
	}
	decoded, err := q.decodeAll(arrivals)
	var messages []leaseq.Message[T]
	for _, d := range decoded {
		messages = append(messages, d.Message)
	}
	return messages, err
}

func (q *Queue[T]) decodeAll(arrivals []arrival) (good []leaseq.Delivery[T], _ error) {
	var errs []error
	for _, a := range arrivals {
		m, err := q.decode(a)
		if err = cmp.Or(a.err, err); err != nil {
			errs = append(errs, err)
		} else {
			good = append(good, leaseq.Delivery[T]{Message: m, Lease: a.lease})
		}
	}
	return good, errors.Join(errs...)
}

func (q *Queue[T]) decode(a arrival) (leaseq.Message[T], error) {
	m := leaseq.Message[T]{
		ID:               a.id,
		Priority:         a.Priority,
		DequeueCount:     a.DequeueCount,
		EnqueueTime:      time.UnixMilli(a.EnqueueTime),
		FirstDequeueTime: time.UnixMilli(a.FirstDequeueTime),
	}
	if !a.lease.Receipt.IsZero() {
		m.State = leaseq.Inactive
	}
	if len(a.UserProperties) > 0 {
		m.Attributes = make(map[string]string, len(a.UserProperties))
		for _, p := range a.UserProperties {
			m.Attributes[p.Name] = p.Value
		}
	}
	err := errChecksum
	if intact(a.MessageBody, a.MessageBodyMD5, a.Properties) {
		m.Body, err = q.codec.Decode([]byte(a.MessageBody))
	}
	if err != nil {
		return m, &leaseq.DecodeError{
			ID: a.id, Lease: a.lease, Priority: m.Priority, DequeueCount: m.DequeueCount,
			Attributes: m.Attributes, Raw: a.MessageBody, Err: err,
		}
	}
	return m, nil
}
