package load

import (
	"fmt"
	"time"
)

// Progress is a run's state at one moment.
type Progress struct {
	Elapsed       time.Duration
	Sent, Handled int64
	Draining      bool
}

// Result is what a run measured. Sent = Handled + Lost + Unfinished.
type Result struct {
	Config      Config        `json:"config"`     // with its Backlog filled in
	Elapsed     time.Duration `json:"elapsed_ns"` // of the sending phase
	Interrupted bool          `json:"interrupted"`

	// Both are in messages a second, over the sending phase. Throughput leaves out the warm-up,
	// which is the longest delay plus a batch's handler time.
	SendRate   float64 `json:"sent_per_second"`
	Throughput float64 `json:"handled_per_second"`

	// TooShort means that the warm-up took over half of the run, so Throughput is too low.
	TooShort bool `json:"too_short"`
	// FellBehind means that the backlog at the end of the sending phase was larger than delays
	// and running handlers can explain. That backlog is drained with no handler time, so Latency
	// is too low.
	FellBehind bool `json:"fell_behind"`

	// Latency is measured from when a message should have become receivable to the receive that
	// led to its delete. The start is the send time, or the intended send time if Rate is set,
	// plus the delay.
	Latency Percentiles `json:"latency"`
	// SendLag is how late each send began, if Rate is set. Latency includes it.
	SendLag Percentiles `json:"send_lag"`
	// BacklogFull means that a producer had to wait because the backlog was at its limit.
	BacklogFull bool `json:"backlog_full"`

	Sent       int64 `json:"sent"`
	Handled    int64 `json:"handled"`    // counts each message once
	Failures   int64 `json:"failures"`   // deliveries that were failed on purpose
	Duplicates int64 `json:"duplicates"` // deliveries of a message already handled
	Corrupt    int64 `json:"corrupt"`    // deliveries whose body was never sent
	Lost       int64 `json:"lost"`       // never arrived, although every delay and lease had ended
	Unfinished int64 `json:"unfinished"` // had not arrived when an error or an interrupt ended the wait

	Memory Memory `json:"memory"`
}

// integrityError returns an error if the queue lost or corrupted a message.
func (r *Result) integrityError() error {
	if r.Lost > 0 || r.Corrupt > 0 {
		return fmt.Errorf("of %d messages sent, %d were lost and %d came back corrupt", r.Sent, r.Lost, r.Corrupt)
	}
	return nil
}
