package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/limits"
	"github.com/leaseq/leaseq/internal/load"
)

const benchIntro = `Usage: leaseq bench [--data DIR | --endpoint URL | --postgres URL] [flags]

Sends, receives and deletes messages for a set time, and prints the throughput,
latency and memory use. Each run creates a new queue and removes it afterwards.
The queue is in memory unless you give --data, --endpoint or --postgres. Ctrl-C
stops the run early and still prints a result. The exit status is 1 if a message
was lost.

Without --rate the producers keep the backlog full, so the latency is mostly
time spent waiting in the queue. Set --rate to see the latency at your own load.

Environment:
  ` + keyIDVariable + `, ` + keySecretVariable + `
      The access key that signs the requests to --endpoint.
  PGPASSWORD
      The password for --postgres, if the URL has none.

Examples:
  leaseq bench --producers 4 --consumers 4 --batch 16
  leaseq bench --data /var/tmp --rate 500 --consumers 32 --handler-time 20ms
  leaseq bench --endpoint http://127.0.0.1:8910 --duration 30s --json
  leaseq bench --postgres postgres://app@localhost/app --producers 64 --consumers 64
`

type benchOptions struct {
	load.Config
	dataDir, endpoint, postgresURL string
	json                           bool
}

func parseBenchOptions(args []string, stdout io.Writer) (o benchOptions, err error) {
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.Func("data", "use a durable queue, in a new folder inside `DIR`", setNonBlank(&o.dataDir))
	flags.Func("endpoint", "use a new queue on the MNS server at `URL`", setNonBlank(&o.endpoint))
	flags.Func("postgres", "use a queue in a new schema of the PostgreSQL database at `URL`", setNonBlank(&o.postgresURL))
	flags.IntVar(&o.Producers, "producers", 1, "send from `N` goroutines")
	flags.IntVar(&o.Consumers, "consumers", 1, "receive on `N` goroutines")
	o.Duration = 5 * time.Second
	flags.Var((*durationFlag)(&o.Duration), "duration", "send for `TIME`, such as 30s or 5m")
	flags.IntVar(&o.BodySize, "body-size", 64, "put `BYTES` in each body, at least 16")
	flags.IntVar(&o.Batch, "batch", 1, "send, receive and delete `N` messages in a call")
	flags.Var((*durationFlag)(&o.Delay), "delay", "spread the messages' delays evenly from 0 to `TIME`")
	flags.IntVar(&o.Priorities, "priorities", 1, fmt.Sprintf("spread the messages evenly over `N` priorities, up to %d", limits.LowestPriority))
	flags.Var((*durationFlag)(&o.HandlerTime), "handler-time", "sleep for `TIME` on each delivery")
	flags.Float64Var(&o.FailureRate, "failure-rate", 0, "fail this `SHARE` of deliveries so that they are retried, from 0 to 0.99")
	flags.Float64Var(&o.Rate, "rate", 0, "send `N` messages a second, and measure latency from the intended send time; 0 sends as fast as possible")
	flags.IntVar(&o.Backlog, "backlog", 0, "block the producers at `N` unhandled messages; 0 means the larger of 10,000 and 64 per producer, capped at 64 MiB of bodies")
	flags.BoolVar(&o.json, "json", false, "print the result as JSON")
	if err := parseFlags(flags, args, benchIntro, stdout); err != nil {
		return o, err
	}
	if err := o.check(); err != nil {
		return o, usageError{err}
	}
	return o, nil
}

// A durationFlag is a duration flag whose error explains that the value needs a unit. The one in
// package flag says only "parse error".
type durationFlag time.Duration

func (f *durationFlag) String() string { return time.Duration(*f).String() }

func (f *durationFlag) Set(text string) error {
	d, err := time.ParseDuration(text)
	if *f = durationFlag(d); err != nil {
		return errors.New("it must be a number with a unit, such as 30s or 200ms")
	}
	return nil
}

// setNonBlank returns a flag setter that rejects a blank value. Otherwise an unset shell
// variable would silently select the in-memory queue.
func setNonBlank(value *string) func(string) error {
	return func(text string) error {
		if *value = text; strings.TrimSpace(text) == "" {
			return errors.New("it must not be empty")
		}
		return nil
	}
}

func (o benchOptions) isRemote() bool { return o.endpoint != "" || o.postgresURL != "" }

func (o benchOptions) check() error {
	switch err := o.Check(); {
	case err != nil:
		return err
	case o.dataDir != "" && o.isRemote(), o.endpoint != "" && o.postgresURL != "":
		return errors.New("give only one of --data, --endpoint and --postgres")
	case o.postgresURL != "":
		_, err := parsePostgresURL(o.postgresURL)
		return err
	case o.endpoint == "":
		return nil
	case o.Delay%time.Second != 0:
		return fmt.Errorf("--delay is %v; an MNS server takes whole seconds", o.Delay)
	case o.Batch > limits.BatchSize || o.Batch*o.BodySize > limits.BodySize:
		return fmt.Errorf("--batch is %d and --body-size is %d; an MNS server takes at most %d messages and %d bytes in a call",
			o.Batch, o.BodySize, limits.BatchSize, limits.BodySize)
	}
	return nil
}

func bench(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	options, err := parseBenchOptions(args, stdout)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP) // so that the queue is also removed if the terminal closes
	defer stop()
	target, err := openBenchTarget(ctx, options)
	if err != nil {
		return err
	}
	// Print only after the queue has been removed, because a write to a closed pipe ends the
	// process.
	var report bytes.Buffer
	err = errors.Join(target.measure(ctx, options, &report, stderr), target.remove())
	_, writeErr := report.WriteTo(stdout)
	return errors.Join(err, writeErr)
}

// A benchTarget is a queue that was made for one run.
type benchTarget struct {
	kind   string // "memory", "durable", "endpoint" or "postgres"
	queue  leaseq.Interface[string]
	remove func() error
}

// measure runs the workload and prints the result, even if the run fails.
func (t benchTarget) measure(ctx context.Context, o benchOptions, stdout, stderr io.Writer) error {
	if o.endpoint != "" {
		o.DelayStep = time.Second
	}
	if !o.isRemote() {
		// Only local queues spin. Over a network a late wake-up matters less than a busy core.
		o.Spin = 2 * time.Millisecond
	}
	o.InMemory = !o.isRemote() && o.dataDir == ""
	line := newProgressLine(stderr, o.Duration)
	o.OnProgress = line.show
	result, err := load.Run(ctx, t.queue, o.Config)
	line.clear()
	report := benchReport{Queue: t.kind, Result: result}
	if err != nil {
		report.Error = err.Error()
	}
	if o.json {
		return errors.Join(err, report.writeJSON(stdout))
	}
	return errors.Join(err, report.writeText(stdout))
}
