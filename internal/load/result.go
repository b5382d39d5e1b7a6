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
	Elapsed     time.Duration `json:"elapsed_ns"` // of the sending
	Interrupted bool          `json:"interrupted"`

	// Messages a second while the sending lasted. Throughput leaves out the warm-up:
	// the longest delay and a batch's handler time.
	SendRate   float64 `json:"sent_per_second"`
	Throughput float64 `json:"handled_per_second"`

	// TooShort means that the warm-up took over half of the run, so Throughput is too low.
	TooShort bool `json:"too_short"`
	// FellBehind means that more was left at the end of the sending than delays and running
	// handlers explain. The rest is drained with no handler time, so Latency is too low.
	FellBehind bool `json:"fell_behind"`

	// Latency runs from when a message was meant to be receivable, which is its
	// send or intended send plus its delay, to the receive that led to its delete.
	Latency Percentiles `json:"latency"`
	// SendLag, at a fixed rate, is how late each send began. Latency includes it.
	SendLag Percentiles `json:"send_lag"`
	// BacklogFull means that the limit on the backlog held a producer back.
	BacklogFull bool `json:"backlog_full"`

	Sent       int64 `json:"sent"`
	Handled    int64 `json:"handled"`    // each message once
	Failures   int64 `json:"failures"`   // deliveries handed back on purpose
	Duplicates int64 `json:"duplicates"` // deliveries of a message already handled
	Corrupt    int64 `json:"corrupt"`    // deliveries whose body was never sent
	Lost       int64 `json:"lost"`       // never came, though the run waited out every delay and lease
	Unfinished int64 `json:"unfinished"` // had not come when an error or an interrupt ended the wait

	Memory Memory `json:"memory"`
}

// verdict returns an error if the queue broke its promise.
func (r *Result) verdict() error {
	if r.Lost > 0 || r.Corrupt > 0 {
		return fmt.Errorf("of %d messages sent, %d were lost and %d came back corrupt", r.Sent, r.Lost, r.Corrupt)
	}
	return nil
}
