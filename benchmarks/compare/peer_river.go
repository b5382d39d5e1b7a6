package main

import (
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
)

const riverModule = "github.com/riverqueue/river"

func riverPeer(replicas int) *peer {
	return &peer{
		name: "River", module: riverModule,
		note: "Its fetch cooldown is the minimum, 1 ms, and each client has a pool of 16. It completes jobs in batches, in the background. " +
			"It keeps completed jobs, and the figures leave out their deletion a day later.",
		open: openPostgres(connectRiver(river.FetchCooldownMin), replicas),
	}
}

// riverDefaultPeer is for the workloads that time only sends. The cooldown also limits how often
// an insert sends a notice, so the minimum is not River's best setting there.
func riverDefaultPeer(replicas int) *peer {
	return &peer{
		name: "River-100ms", module: riverModule,
		note: "River with its default fetch cooldown, with which inserts notify workers at most once in 100 ms.",
		open: openPostgres(connectRiver(river.FetchCooldownDefault), replicas),
	}
}

type riverArgs struct {
	Body string `json:"body"`
}

func (riverArgs) Kind() string { return "compare" }

// riverJobs is what River does alike on any database.
type riverJobs[Tx any] struct {
	driver riverdriver.Driver[Tx]
	config river.Config
	// inserter is an insert-only client. River has no shorter path from a client's inserts to
	// its own workers: they too hear of a job through the database.
	inserter *river.Client[Tx]
}

func newRiverJobs[Tx any](driver riverdriver.Driver[Tx], cfg river.Config) (j riverJobs[Tx], _ error) {
	cfg.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Schema: cfg.Schema, Logger: cfg.Logger})
	if err != nil {
		return j, err
	}
	if _, err := migrator.Migrate(background, rivermigrate.DirectionUp, nil); err != nil {
		return j, err
	}
	inserter, err := river.NewClient(driver, &cfg)
	return riverJobs[Tx]{driver, cfg, inserter}, err
}

type riverClient struct {
	bodies
	riverJobs[pgx.Tx]
	pool *pgxpool.Pool
}

func connectRiver(cooldown time.Duration) connector {
	return func(pool *pgxpool.Pool, schema string, b bodies) (client, error) {
		jobs, err := newRiverJobs(riverpgxv5.New(pool), river.Config{Schema: schema, FetchCooldown: cooldown})
		return &riverClient{b, jobs, pool}, err
	}
}

func (c *riverClient) send(number int) error {
	_, err := c.inserter.Insert(background, riverArgs{c.body(number)}, nil)
	return err
}

func (c *riverClient) sendTx(tx pgx.Tx, number int) error {
	_, err := c.inserter.InsertTx(background, tx, riverArgs{c.body(number)}, nil)
	return err
}

func (c *riverClient) sendInBulk(from, to int) error { return c.insertMany(&c.bodies, from, to) }

func (c *riverJobs[Tx]) insertMany(b *bodies, from, to int) error {
	jobs := make([]river.InsertManyParams, to-from)
	for i := range jobs {
		jobs[i].Args = riverArgs{b.body(from + i)}
	}
	_, err := c.inserter.InsertManyFast(background, jobs)
	return err
}

func (c *riverJobs[Tx]) work(ctx context.Context, handlers int, handle func(int) error) error {
	cfg := c.config
	cfg.Queues = map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: handlers}}
	cfg.Workers = river.NewWorkers()
	river.AddWorker(cfg.Workers, river.WorkFunc(func(_ context.Context, job *river.Job[riverArgs]) error {
		return handle(numberOf(job.Args.Body))
	}))
	working, err := river.NewClient(c.driver, &cfg)
	if err != nil {
		return err
	}
	if err := working.Start(background); err != nil { // Ending Start's context would be a hard stop.
		return err
	}
	<-ctx.Done()
	return working.Stop(background)
}

func (c *riverClient) remaining() (n int, err error) {
	err = c.pool.QueryRow(background, "SELECT count(*) FROM "+c.config.Schema+".river_job WHERE state <> 'completed'").Scan(&n)
	return n, err
}

func (c *riverClient) flush() error { return nil }
func (c *riverClient) close() error { return nil }
