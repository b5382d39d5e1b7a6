package mnsserver

import (
	"cmp"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/limits"
	"github.com/leaseq/leaseq/internal/mns"
)

// Attributes are a queue's settings, with the names and units that MNS gives
// them. A zero field takes the service's default.
type Attributes struct {
	DelaySeconds           int  // 0 to 604,800; default 0
	MaximumMessageSize     int  // bytes, 1,024 to 65,536; default 65,536
	MessageRetentionPeriod int  // seconds, 60 to 604,800; default 345,600 (four days)
	VisibilityTimeout      int  // seconds, 1 to 43,200; default 30
	PollingWaitSeconds     int  // 0 to 30; default 0, with which a receive over HTTP does not wait
	LoggingEnabled         bool // stored and reported, but has no effect; default false
}

func (a Attributes) withDefaults() Attributes {
	a.MaximumMessageSize = cmp.Or(a.MaximumMessageSize, limits.BodySize)
	a.MessageRetentionPeriod = cmp.Or(a.MessageRetentionPeriod, 4*24*60*60)
	a.VisibilityTimeout = cmp.Or(a.VisibilityTimeout, int(limits.DefaultVisibilityTimeout/time.Second))
	return a
}

func (a Attributes) check() error {
	return cmp.Or(
		mns.DelayRange.Check("DelaySeconds", a.DelaySeconds),
		mns.MessageSizeRange.Check("MaximumMessageSize", a.MaximumMessageSize),
		mns.RetentionRange.Check("MessageRetentionPeriod", a.MessageRetentionPeriod),
		mns.VisibilityRange.Check("VisibilityTimeout", a.VisibilityTimeout),
		mns.WaitRange.Check("PollingWaitSeconds", a.PollingWaitSeconds),
	)
}

// with returns a copy of a in which each attribute that is present in change is replaced.
func (a Attributes) with(change *mns.QueueAttributes) Attributes {
	return Attributes{
		DelaySeconds:           *cmp.Or(change.DelaySeconds, &a.DelaySeconds),
		MaximumMessageSize:     *cmp.Or(change.MaximumMessageSize, &a.MaximumMessageSize),
		MessageRetentionPeriod: *cmp.Or(change.MessageRetentionPeriod, &a.MessageRetentionPeriod),
		VisibilityTimeout:      *cmp.Or(change.VisibilityTimeout, &a.VisibilityTimeout),
		PollingWaitSeconds:     *cmp.Or(change.PollingWaitSeconds, &a.PollingWaitSeconds),
		LoggingEnabled:         *cmp.Or((*bool)(change.LoggingEnabled), &a.LoggingEnabled),
	}
}

func (a Attributes) wire() mns.QueueAttributes {
	return mns.QueueAttributes{
		DelaySeconds:           &a.DelaySeconds,
		MaximumMessageSize:     &a.MaximumMessageSize,
		MessageRetentionPeriod: &a.MessageRetentionPeriod,
		VisibilityTimeout:      &a.VisibilityTimeout,
		PollingWaitSeconds:     &a.PollingWaitSeconds,
		LoggingEnabled:         (*mns.Bool)(&a.LoggingEnabled),
	}
}

// applyTo returns cfg with the fields that correspond to attributes taken from a.
func (a Attributes) applyTo(cfg leaseq.Config) leaseq.Config {
	cfg.Delay = seconds(a.DelaySeconds)
	cfg.Limits.BodySize = a.MaximumMessageSize
	cfg.Retention = seconds(a.MessageRetentionPeriod)
	cfg.VisibilityTimeout = seconds(a.VisibilityTimeout)
	cfg.PollingWait = seconds(a.PollingWaitSeconds)
	return cfg
}

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }
