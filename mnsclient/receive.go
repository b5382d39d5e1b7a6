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

// Receive leases a message. It makes one long poll after another until a message arrives, ctx
// ends, or the wait set by [leaseq.WithWait] is over. It ignores the queue's PollingWait.
//
// A receive request cannot choose the length of its lease, so [leaseq.WithVisibility] costs a
// second request. That request is skipped if this is the message's first delivery and the
// queue's own timeout is the same. If it fails, Receive fails too, and the lease lapses.
func (q *Queue[T]) Receive(ctx context.Context, opts ...leaseq.ReceiveOption) (leaseq.Delivery[T], error) {
	return first(q.receive(ctx, notBatch, opts))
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
	return first(q.peek(ctx, notBatch))
}

// PeekBatch is [Queue.Peek] for up to n messages. Like [Queue.ReceiveBatch], it
// returns those that it can decode together with an error for the rest.
func (q *Queue[T]) PeekBatch(ctx context.Context, n int) ([]leaseq.Message[T], error) {
	if err := q.checkBatch(n); err != nil {
		return nil, err
	}
	return q.peek(ctx, n)
}

// notBatch, passed as the number of messages, selects the single-message operation.
const notBatch = 0

func first[M any](batch []M, err error) (m M, _ error) {
	if len(batch) > 0 {
		m = batch[0]
	}
	return m, err
}

// A rawMessage is a message from a reply whose body has not been decoded yet.
type rawMessage struct {
	*mns.Message
	id    leaseq.ID
	lease leaseq.Lease // zero if peeked
	err   error        // if set, the caller gets this error in place of the message
}

func (q *Queue[T]) receive(ctx context.Context, n int, opts []leaseq.ReceiveOption) ([]leaseq.Delivery[T], error) {
	if q.err != nil {
		return nil, q.err
	}
	s := leaseq.ReceiveSettings{Wait: math.MaxInt64}
	s.Apply(opts...)
	if s.Wait < 0 {
		return nil, invalidArgument("the wait is %v; it must be 0 or more", s.Wait)
	}
	if s.OnlySuspects { // the service does not limit attempts, so it has none
		return nil, leaseq.ErrEmpty
	}
	var visibility int
	if s.HasVisibility {
		var err error
		if visibility, err = wholeSeconds("the visibility timeout", s.Visibility, mns.VisibilityRange); err != nil {
			return nil, err
		}
	}
	raws, err := q.pollUntil(ctx, n, s.Wait)
	if err != nil {
		return nil, err
	}
	if s.HasVisibility {
		q.setLeases(ctx, raws, seconds(visibility))
	}
	return q.decodeAll(raws)
}

// pollUntil polls at least once, and then again until it has messages or wait has passed.
func (q *Queue[T]) pollUntil(ctx context.Context, n int, wait time.Duration) ([]rawMessage, error) {
	start := time.Now()
	left := func() time.Duration { return max(0, wait-time.Since(start)) }
	for earlyReplies := 0; ; {
		asked := time.Now()
		poll := roundUp(min(left(), seconds(q.client.maxPollSeconds)))
		raws, err := q.fetch(ctx, n, false, poll)
		if !errors.Is(err, leaseq.ErrEmpty) {
			return raws, err
		}
		// Once it is over its limit on concurrent long polls, the service replies at once, and
		// still bills for the request. Back off in that case.
		if time.Since(asked) >= time.Second {
			earlyReplies = 0
		} else if earlyReplies++; left() > 0 {
			if err := sleep(ctx, min(backoff(earlyReplies), left())); err != nil {
				return nil, err
			}
		}
		if left() == 0 {
			return nil, err
		}
	}
}

// fetch makes one request, which gives 1 to n messages or an error.
func (q *Queue[T]) fetch(ctx context.Context, n int, peek bool, poll int) ([]rawMessage, error) {
	var (
		one   mns.Message
		batch mns.MessageBatch
	)
	r := q.request("ReceiveMessage", http.MethodGet, readRequest)
	r.query, r.poll = url.Values{mns.ParamWaitSeconds: {"0"}}, poll
	r.accepts, r.noMessageErr = []mns.Document{&one, &batch}, leaseq.ErrEmpty
	if r.isReceive = !peek; peek {
		r.operation, r.query = "PeekMessage", url.Values{mns.ParamPeekOnly: {"true"}}
	}
	if n != notBatch {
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
		return nil, r.wrapError(leaseq.ErrEmpty)
	case len(batch.Messages) > max(n, 1):
		return nil, result.badReply("it has more messages than were asked for")
	}
	raws := make([]rawMessage, len(batch.Messages))
	for i := range raws {
		raw := &raws[i]
		raw.Message = &batch.Messages[i]
		if !peek {
			raw.lease, raw.err = result.lease(raw.ReceiptHandle, raw.NextVisibleTime)
		}
		if raw.id.UnmarshalText([]byte(raw.MessageID)) != nil || raw.id.IsZero() {
			raw.err = result.badReply("its MessageId is missing or malformed")
		}
	}
	return raws, nil
}

// setLeases makes each lease last d. It skips the leases that are known to have that length
// already.
func (q *Queue[T]) setLeases(ctx context.Context, raws []rawMessage, d time.Duration) {
	var wg sync.WaitGroup
	for i := range raws {
		raw := &raws[i]
		// Only a first delivery shows when its lease began on the service's clock, and so how
		// long the lease is.
		excess := time.Duration(raw.NextVisibleTime-raw.FirstDequeueTime)*time.Millisecond - d
		if raw.err != nil || raw.DequeueCount == 1 && excess >= 0 && excess < time.Second/2 {
			continue
		}
		wg.Go(func() {
			raw.lease, raw.err = q.ChangeVisibility(ctx, raw.lease.Receipt, d)
			if errors.Is(raw.err, leaseq.ErrStaleReceipt) {
				// Drop the sentinel. The caller passed no receipt, and a worker would stop on this error.
				raw.err = errors.New(raw.err.Error())
			}
			if raw.err != nil {
				raw.err = fmt.Errorf("message %s will be delivered again, since its lease could not be set: %w", raw.id, raw.err)
			}
		})
	}
	wg.Wait()
}

func (q *Queue[T]) peek(ctx context.Context, n int) ([]leaseq.Message[T], error) {
	if q.err != nil {
		return nil, q.err
	}
	raws, err := q.fetch(ctx, n, true, 0)
	if err != nil {
		return nil, err
	}
	decoded, err := q.decodeAll(raws)
	var messages []leaseq.Message[T]
	for _, d := range decoded {
		messages = append(messages, d.Message)
	}
	return messages, err
}

func (q *Queue[T]) decodeAll(raws []rawMessage) (good []leaseq.Delivery[T], _ error) {
	var errs []error
	for _, raw := range raws {
		m, err := q.decode(raw)
		if err = cmp.Or(raw.err, err); err != nil {
			errs = append(errs, err)
		} else {
			good = append(good, leaseq.Delivery[T]{Message: m, Lease: raw.lease})
		}
	}
	return good, errors.Join(errs...)
}

func (q *Queue[T]) decode(raw rawMessage) (leaseq.Message[T], error) {
	m := leaseq.Message[T]{
		ID:               raw.id,
		Priority:         raw.Priority,
		DequeueCount:     raw.DequeueCount,
		EnqueueTime:      time.UnixMilli(raw.EnqueueTime),
		FirstDequeueTime: time.UnixMilli(raw.FirstDequeueTime),
	}
	if !raw.lease.Receipt.IsZero() {
		m.State = leaseq.Inactive
	}
	if q.fifo {
		m.Group = raw.MessageGroupID
	}
	if len(raw.UserProperties) > 0 {
		m.Attributes = make(map[string]string, len(raw.UserProperties))
		for _, p := range raw.UserProperties {
			m.Attributes[p.Name] = p.Value
		}
	}
	err := errChecksum
	if matchesMD5(raw.MessageBody, raw.MessageBodyMD5, raw.Properties) {
		m.Body, err = q.codec.Decode([]byte(raw.MessageBody))
	}
	if err != nil {
		return m, &leaseq.DecodeError{
			ID: raw.id, Lease: raw.lease, Priority: m.Priority, DequeueCount: m.DequeueCount,
			Attributes: m.Attributes, Raw: raw.MessageBody, Err: err,
		}
	}
	return m, nil
}
