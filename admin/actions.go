package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/adminapi"
	"github.com/leaseq/leaseq/internal/human"
)

// An order is the arguments of an action, from a form or from the API.
type order struct {
	adminapi.Selection
	adminapi.Send
}

// actions are the changes that an operator can make, by the end of their paths.
var actions = map[string]func(*queue, context.Context, order) (adminapi.Result, error){
	"run-now": (*queue).runNow, "redrive": (*queue).redrive, "cancel": (*queue).cancel,
	"pause": (*queue).pause, "resume": (*queue).resume, "purge": (*queue).purge, "send": (*queue).sendMessage,
}

func (q *queue) runNow(ctx context.Context, o order) (adminapi.Result, error) {
	return q.changeEach(ctx, o.Selection, "Made %s due now.", []adminapi.State{adminapi.Scheduled, adminapi.Retrying},
		func(ctx context.Context, id leaseq.ID) error {
			if m, err := q.get(ctx, id); err == nil && m.State == adminapi.Blocked {
				return fmt.Errorf("%w: %s waits for an earlier message of its group", leaseq.ErrInvalidArgument, id)
			}
			return q.Reschedule(ctx, id, time.Unix(0, 0)) // in the past on any clock
		})
}

func (q *queue) redrive(ctx context.Context, o order) (adminapi.Result, error) {
	const summary = "Redrove %s."
	if o.All != adminapi.Dead || len(o.IDs) > 0 {
		return q.changeEach(ctx, o.Selection, summary, []adminapi.State{adminapi.Dead}, q.Redrive)
	}
	n, err := q.RedriveAll(ctx)
	return summarize(adminapi.Result{Changed: n}, summary, err)
}

func (q *queue) cancel(ctx context.Context, o order) (adminapi.Result, error) {
	return q.changeEach(ctx, o.Selection, "Cancelled %s.", adminapi.States, func(ctx context.Context, id leaseq.ID) error {
		if o.All == "" {
			return q.Cancel(ctx, id)
		}
		switch m, err := q.get(ctx, id); {
		case err != nil:
			return err
		case m.State != o.All:
			return fmt.Errorf("%w: %s is now %s", leaseq.ErrNotFound, id, m.State)
		case m.State == adminapi.Running:
			return q.Cancel(ctx, id)
		}
		return q.Remove(ctx, id) // which spares a message that has just started
	})
}

func (q *queue) pause(ctx context.Context, _ order) (adminapi.Result, error) {
	return adminapi.Result{Summary: "Paused the queue. Running messages will finish, and no others will start."}, q.Pause(ctx)
}

func (q *queue) resume(ctx context.Context, _ order) (adminapi.Result, error) {
	return adminapi.Result{Summary: "Resumed the queue."}, q.Resume(ctx)
}

func (q *queue) purge(ctx context.Context, _ order) (adminapi.Result, error) {
	before, err := q.Counts(ctx)
	if err == nil {
		err = q.Purge(ctx)
	}
	if err != nil {
		return adminapi.Result{}, err
	}
	after, err := q.Counts(ctx)
	if err != nil {
		return adminapi.Result{Summary: "Purged the queue."}, nil
	}
	return summarize(adminapi.Result{Changed: int(after.Totals.Removed - before.Totals.Removed)}, "Purged %s.", nil)
}

func (q *queue) sendMessage(ctx context.Context, o order) (adminapi.Result, error) {
	opts, err := sendOptions(&o.Send)
	text := o.BodyBase64
	switch {
	case q.send == nil:
		err = errNoSend
	case (o.Body == nil) == (text == nil):
		err = invalid("give one of body and bodyBase64")
	case o.Body != nil:
		var quoted string
		if text = o.Body; text[0] == '"' && json.Unmarshal(text, &quoted) == nil {
			text = []byte(quoted)
		}
	}
	if err != nil {
		return adminapi.Result{}, err
	}
	sent, err := q.send(ctx, text, opts...)
	if sent.Duplicate {
		return adminapi.Result{Summary: fmt.Sprintf("Sent nothing, because message %s holds that key.", sent.ID), ID: sent.ID.String()}, err
	}
	return adminapi.Result{Summary: fmt.Sprintf("Sent message %s.", sent.ID), Changed: 1, ID: sent.ID.String()}, err
}

func sendOptions(s *adminapi.Send) ([]leaseq.SendOption, error) {
	opts := []leaseq.SendOption{leaseq.FailIfFull()}
	if s.Delay != "" {
		delay, err := time.ParseDuration(strings.ReplaceAll(s.Delay, " ", ""))
		if err != nil {
			return nil, invalid("the delay is %.40q; it must be a number with a unit, such as 90s, 5m or 2h", s.Delay)
		}
		opts = append(opts, leaseq.WithDelay(delay))
	}
	if s.Priority != 0 {
		opts = append(opts, leaseq.WithPriority(s.Priority))
	}
	if s.Group != "" {
		opts = append(opts, leaseq.WithGroup(s.Group))
	}
	if s.DedupKey != "" {
		opts = append(opts, leaseq.WithDedupKey(s.DedupKey))
	}
	return opts, nil
}

const maxReasons = 10

// changeEach changes the selected messages, and skips those that are gone or in the wrong state. states are those that it can take all of.
func (q *queue) changeEach(ctx context.Context, s adminapi.Selection, summary string, states []adminapi.State,
	change func(context.Context, leaseq.ID) error,
) (r adminapi.Result, err error) {
	ids, err := q.selected(ctx, s, states)
	if err != nil {
		return r, err
	}
	var mu sync.Mutex // guards r
	changes, ctx := errgroup.WithContext(ctx)
	for share := range slices.Chunk(ids, len(ids)/maxParallelCalls+1) {
		changes.Go(func() error {
			for _, id := range share {
				err := change(ctx, id)
				if err != nil && !errors.Is(err, leaseq.ErrNotFound) && !errors.Is(err, leaseq.ErrInFlight) && !errors.Is(err, leaseq.ErrInvalidArgument) {
					return err
				}
				mu.Lock()
				if err == nil {
					r.Changed++
				} else if r.Skipped++; r.Skipped <= maxReasons {
					r.Reasons = append(r.Reasons, err.Error())
				}
				mu.Unlock()
			}
			return nil
		})
	}
	err = changes.Wait()
	return summarize(r, summary, err)
}

func summarize(r adminapi.Result, summary string, err error) (adminapi.Result, error) {
	r.Summary = fmt.Sprintf(summary, human.Messages(r.Changed))
	if r.Skipped > 0 {
		r.Summary += fmt.Sprintf(" Skipped %s that had gone, or were in another state.", human.Count(r.Skipped))
	}
	if err != nil && r.Changed > 0 {
		err = fmt.Errorf("stopped after %s: %w", human.Messages(r.Changed), err)
	}
	return r, err
}

// selected returns the IDs before any is changed. A message that fails again at once would otherwise be met twice.
func (q *queue) selected(ctx context.Context, s adminapi.Selection, states []adminapi.State) (ids []leaseq.ID, err error) {
	switch {
	case s.All == "" && len(s.IDs) == 0:
		return nil, invalid("no message is selected")
	case s.All != "" && len(s.IDs) > 0:
		return nil, invalid("give IDs or a state, not both")
	case s.All != "" && !slices.Contains(states, s.All):
		return nil, invalid("the state is %.40q; for this action it must be one of %v", s.All, states)
	case s.All != "":
		return q.allIn(ctx, s.All)
	}
	for _, text := range slices.Compact(slices.Sorted(slices.Values(s.IDs))) {
		id, errID := parseID(text)
		ids, err = append(ids, id), cmp.Or(err, errID)
	}
	return ids, err
}

// allIn stops well after the number of messages that there were at first, in case senders are faster than it is.
func (q *queue) allIn(ctx context.Context, state adminapi.State) (ids []leaseq.ID, err error) {
	s := q.read(ctx)
	for cursor := ""; s.err == nil && len(ids) < 2*s.count(state); {
		var page []message
		page, cursor, s.err = q.page(ctx, state, cursor, math.MaxInt, pageTime)
		for i := range page {
			ids = append(ids, page[i].id)
		}
		if cursor == "" {
			break
		}
	}
	return ids, s.err
}
