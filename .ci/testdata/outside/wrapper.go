package outside

import (
	"context"
	"slices"

	"github.com/leaseq/leaseq"
)

// UrgentFirst is a wrapper that reads options. Its Send gives the highest priority to a
// message that has the attribute "urgent", unless the sender has chosen a priority.
type UrgentFirst struct{ leaseq.Interface[string] }

func (q UrgentFirst) Send(ctx context.Context, body string, opts ...leaseq.SendOption) (leaseq.Sent, error) {
	var s leaseq.SendSettings
	s.Apply(opts...)
	if s.Attributes["urgent"] != "" && !s.HasPriority {
		opts = append(slices.Clip(opts), leaseq.WithPriority(1))
	}
	return q.Interface.Send(ctx, body, opts...)
}

// Config forwards an optional interface, which embedding Interface would hide.
func (q UrgentFirst) Config() leaseq.Config {
	if inner, ok := q.Interface.(leaseq.Configured); ok {
		return inner.Config()
	}
	return leaseq.Config{}
}
