package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/postgres"
	"github.com/leaseq/leaseq/worker"
)

// The crash test starts its own binary with these variables set.
const (
	crashRoleVariable   = "LEASEQ_CRASH_ROLE"
	crashNameVariable   = "LEASEQ_CRASH_NAME"
	crashURLVariable    = "LEASEQ_CRASH_URL"
	crashSchemaVariable = "LEASEQ_CRASH_SCHEMA"
)

var crashRoles = map[string]func(*crashProcess, context.Context){
	"Send":     func(p *crashProcess, ctx context.Context) { p.produce(ctx, p.send) },
	"SendTx":   func(p *crashProcess, ctx context.Context) { p.produce(ctx, p.sendTx) },
	"Run":      (*crashProcess).work,
	"RunBatch": (*crashProcess).workInBatches,
}

// The capacity keeps the producers from running far ahead of the workers.
var crashConfig = leaseq.Config{VisibilityTimeout: time.Second, MaxMessages: 1000}

// crashProcess is a producer or a worker.
type crashProcess struct {
	ledger ledgerWriter
	pool   *pgxpool.Pool
	client *postgres.Client
	queue  *postgres.Queue[string]
}

// runCrashProcess plays a role until its standard input ends, so it cannot outlive the test.
// Its standard output is its file in the ledger.
func runCrashProcess(role string) {
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	for ctx.Err() == nil {
		p, err := openCrashQueue(ctx, os.Getenv(crashURLVariable), os.Getenv(crashSchemaVariable))
		if err != nil { // the server may be down
			slog.Warn("cannot open the queue", "error", err)
			pauseUpTo(ctx, 100*time.Millisecond)
			continue
		}
		p.ledger = ledgerWriter{os.Getenv(crashNameVariable), os.Stdout}
		crashRoles[role](p, ctx)
		p.close()
		return
	}
}

func openCrashQueue(ctx context.Context, url, schema string) (_ *crashProcess, err error) {
	p := new(crashProcess)
	if p.pool, err = pgxpool.New(context.Background(), url); err != nil {
		return nil, err
	}
	if p.client, err = postgres.New(ctx, p.pool, postgres.Config{Schema: schema}); err != nil {
		p.pool.Close()
		return nil, err
	}
	if p.queue, err = postgres.Open(ctx, p.client, "jobs", codec.String(), crashConfig); err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

func (p *crashProcess) close() {
	p.client.Close()
	p.pool.Close()
}

// pauseUpTo stands for the time that real work takes.
func pauseUpTo(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(rand.N(d)):
	}
}

// produce runs a few senders. Each has its own groups and sends one message at a time, so a group's order is known.
func (p *crashProcess) produce(ctx context.Context, send func(context.Context, string, ...leaseq.SendOption) (entryKind, error)) {
	var senders sync.WaitGroup
	for sender := range 4 {
		senders.Go(func() {
			for turn := 1; ctx.Err() == nil; turn++ {
				e := ledgerEntry{Body: fmt.Sprintf("%s/%d/%d", p.ledger.process, sender, turn), Turn: turn}
				if rand.N(3) > 0 {
					e.Group = fmt.Sprintf("%s/%d/%c", p.ledger.process, sender, 'a'+rand.N(4))
				}
				timeout := time.Minute
				if rand.N(20) == 0 {
					timeout = rand.N(3 * time.Millisecond) // it ends at any point of the send
				}
				call, cancel := context.WithTimeout(ctx, timeout)
				var err error
				if e.Kind, err = send(call, e.Body, leaseq.WithGroup(e.Group), leaseq.WithPriority(7+rand.N(2))); err != nil {
					e.Err = err.Error()
				}
				cancel()
				p.ledger.write(e)
				pauseUpTo(ctx, 30*time.Millisecond)
			}
		})
	}
	senders.Wait()
}

func (p *crashProcess) send(ctx context.Context, body string, opts ...leaseq.SendOption) (entryKind, error) {
	switch _, err := p.queue.Send(ctx, body, opts...); {
	case err == nil:
		return sendAcknowledged, nil
	case errors.Is(err, postgres.ErrOutcomeUnknown):
		return sendUnknown, err
	default:
		return sendFailed, err
	}
}

func (p *crashProcess) sendTx(ctx context.Context, body string, opts ...leaseq.SendOption) (entryKind, error) {
	outcome := sendFailed
	err := pgx.BeginFunc(ctx, p.pool, func(tx pgx.Tx) error {
		if _, err := p.queue.SendTx(ctx, tx, body, opts...); err != nil {
			return err
		}
		pauseUpTo(ctx, 5*time.Millisecond)
		if rand.N(4) == 0 {
			outcome = sendRolledBack
			return errors.New("a change of mind")
		}
		outcome = sendUnknown // until the commit is acknowledged
		return nil
	})
	if err == nil {
		outcome = sendAcknowledged
	}
	return outcome, err
}

var crashWorkerConfig = worker.Config{Concurrency: 8, Backoff: func(int) time.Duration { return time.Millisecond }}

func (p *crashProcess) work(ctx context.Context) {
	handle := func(ctx context.Context, m leaseq.Message[string]) error {
		return p.handle(ctx, []leaseq.Message[string]{m})
	}
	p.returned(ctx, worker.Run(ctx, &recordingQueue{p.queue, p.ledger}, handle, crashWorkerConfig))
}

func (p *crashProcess) workInBatches(ctx context.Context) {
	p.returned(ctx, worker.RunBatch(ctx, &recordingQueue{p.queue, p.ledger}, p.handle, worker.BatchConfig{Config: crashWorkerConfig, Size: 5}))
}

// returned records the end of a worker that was not asked to stop, or did not stop cleanly.
func (p *crashProcess) returned(ctx context.Context, err error) {
	if ctx.Err() == nil || err != nil {
		p.ledger.write(ledgerEntry{Kind: workerReturned, Err: fmt.Sprint(err)})
	}
}

func (p *crashProcess) handle(ctx context.Context, messages []leaseq.Message[string]) error {
	switch n := rand.N(100); {
	case n == 0:
		pauseUpTo(ctx, 3*crashConfig.VisibilityTimeout/2) // the lease must be extended
	case n < 5:
		return errors.New("a failed attempt")
	default:
		pauseUpTo(ctx, 10*time.Millisecond)
	}
	for _, m := range messages {
		p.ledger.write(ledgerEntry{Kind: messageHandled, Body: m.Body})
	}
	return nil
}
