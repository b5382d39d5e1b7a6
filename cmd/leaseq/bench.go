package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/signal"
	"syscall"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/limits"
	"github.com/leaseq/leaseq/internal/load"
)

type benchCommand struct {
	Data     string `placeholder:"DIR" xor:"queue" help:"Use a durable queue, in a new folder inside this one."`
	Endpoint string `placeholder:"URL" xor:"queue" help:"Use a new queue on this MNS server."`
	Postgres string `placeholder:"URL" xor:"queue" help:"Use a queue in a new schema of this PostgreSQL database."`

	Producers   int           `placeholder:"N" default:"1" help:"Send from N goroutines. Default: ${default}."`
	Consumers   int           `placeholder:"N" default:"1" help:"Receive on N goroutines. Default: ${default}."`
	Duration    time.Duration `placeholder:"TIME" default:"5s" help:"Send for this time, such as 30s or 5m. Default: ${default}."`
	BodySize    int           `placeholder:"BYTES" default:"64" help:"The size of each body, at least 16. Default: ${default}."`
	Batch       int           `placeholder:"N" default:"1" help:"Send, receive and delete N messages in a call. Default: ${default}."`
	Delay       time.Duration `placeholder:"TIME" help:"Spread the messages' delays evenly from 0 to this."`
	Priorities  int           `placeholder:"N" default:"1" help:"Spread the messages evenly over N priorities, up to 16. Default: ${default}."`
	HandlerTime time.Duration `placeholder:"TIME" help:"Sleep for this time on each delivery."`
	FailureRate float64       `placeholder:"SHARE" help:"Fail this share of deliveries so that they are retried, from 0 to 0.99."`
	Rate        float64       `placeholder:"N" help:"Send N messages a second, and measure latency from the intended send time. Default: as fast as possible."`
	Backlog     int           `placeholder:"N" help:"Block the producers at N unhandled messages. Default: the larger of 10,000 and 64 per producer, capped at 64 MiB of bodies."`
	JSON        bool          `help:"Print the result as JSON."`
}

func (*benchCommand) Help() string {
	return `It sends, receives and deletes messages for a set time, and prints the throughput, latency and memory use. Each run
creates a new queue and removes it afterwards. The queue is in memory unless you give --data, --endpoint or --postgres.
Ctrl-C stops the run early and still prints a result. The exit status is 1 if a message was lost.

Without --rate the producers keep the backlog full, so the latency is mostly time spent waiting in the queue.
Set --rate to see the latency at your own load.

` + keyIDVariable + ` and ` + keySecretVariable + ` sign the requests to --endpoint. PGPASSWORD is the password for --postgres, if the URL has none.

Examples:

    leaseq bench --producers 4 --consumers 4 --batch 16
    leaseq bench --data /var/tmp --rate 500 --consumers 32 --handler-time 20ms
    leaseq bench --endpoint http://127.0.0.1:8910 --duration 30s --json
    leaseq bench --postgres postgres://app@localhost/app --producers 64 --consumers 64`
}

type benchOptions struct {
	load.Config
	dataDir, endpoint, postgresURL string
	json                           bool
}

func (c *benchCommand) options() benchOptions {
	return benchOptions{dataDir: c.Data, endpoint: c.Endpoint, postgresURL: c.Postgres, json: c.JSON, Config: load.Config{
		Producers: c.Producers, Consumers: c.Consumers, Duration: c.Duration, BodySize: c.BodySize, Batch: c.Batch, Delay: c.Delay,
		Priorities: c.Priorities, HandlerTime: c.HandlerTime, FailureRate: c.FailureRate, Rate: c.Rate, Backlog: c.Backlog,
	}}
}

func (o benchOptions) isRemote() bool { return o.endpoint != "" || o.postgresURL != "" }

func (o benchOptions) check() error {
	switch err := o.Check(); {
	case err != nil:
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

func (c *benchCommand) Run(ctx context.Context, std streams) error {
	options := c.options()
	if err := options.check(); err != nil {
		return usageError{err}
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
	err = errors.Join(target.measure(ctx, options, &report, std.err), target.remove())
	_, writeErr := report.WriteTo(std.out)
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
	line := newProgressLine(stderr)
	o.OnProgress = func(p load.Progress) { line.write(describeProgress(p, o.Duration)) }
	result, err := load.Run(ctx, t.queue, o.Config)
	line.clear()
	report := benchReport{Queue: t.kind, Result: result}
	if err != nil {
		report.Error = err.Error()
	}
	if o.json {
		return errors.Join(err, printJSON(stdout, report))
	}
	return errors.Join(err, report.writeText(stdout))
}
