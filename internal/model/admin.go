package model

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/leaseq/leaseq"
)

func (m *machine) changeByID(t *rapid.T) {
	ctx, msg := context.Background(), pick(t, slices.Concat(m.sent, m.in(leaseq.Dead)))
	var got, want error
	if !slices.Contains(m.messages, msg) {
		want = leaseq.ErrNotFound
	} else if msg.State == leaseq.Inactive {
		want = leaseq.ErrInFlight
	}
	switch rapid.SampledFrom([]string{"redrive", "reschedule", "remove", "cancel"}).Draw(t, "change") {
	case "redrive":
		if got = m.queue.Redrive(ctx, msg.ID); msg.State != leaseq.Dead {
			want = cmp.Or(want, leaseq.ErrNotFound)
		} else if want == nil {
			m.redrive(msg)
		}
	case "reschedule":
		at := m.now.Add(m.spanOrZero.Draw(t, "in") - time.Second)
		if got = m.queue.Reschedule(ctx, msg.ID, m.onWall(at)); msg.State == leaseq.Dead {
			want = cmp.Or(want, leaseq.ErrInvalidArgument)
		} else if want == nil {
			if !msg.visible.After(m.now) {
				msg.lease = nil
			}
			m.schedule(msg, at, true)
		}
	case "remove":
		if got = m.queue.Remove(ctx, msg.ID); want == nil {
			m.drop(msg, &m.totals.Removed)
		}
	case "cancel":
		if got = m.queue.Cancel(ctx, msg.ID); errors.Is(want, leaseq.ErrInFlight) {
			want, m.cancelled = nil, append(m.cancelled, msg)
		}
		if want == nil {
			m.drop(msg, &m.totals.Removed)
		}
	}
	sameError(t, got, want)
}

// list reads a state in pages of n.
func (m *machine) list(t *rapid.T, state leaseq.State, n int) (all []leaseq.Message[string]) {
	for cursor := ""; ; {
		page, next, err := m.queue.List(context.Background(), state, cursor, n)
		if all = append(all, page...); err != nil || len(page) > n || next != "" && len(page) < n {
			t.Fatalf("List gave %d of %d messages, the cursor %q and %v", len(page), n, next, err)
		}
		if cursor = next; next == "" {
			return all
		}
	}
}

// look reads a state in small pages, and a message by its ID.
func (m *machine) look(t *rapid.T) {
	ctx, state := context.Background(), leaseq.State(rapid.IntRange(0, 3).Draw(t, "state"))
	m.sameListing(t, m.list(t, state, rapid.IntRange(1, 5).Draw(t, "page size")), m.in(state))

	msg := pick(t, m.sent)
	if got, err := one(m.queue.Get(ctx, msg.ID)); slices.Contains(m.messages, msg) {
		m.sameListing(t, got, []*message{msg})
	} else {
		sameError(t, err, leaseq.ErrNotFound)
	}
}
