// Replicas runs two replicas of a shop that share one queue in PostgreSQL. Each order and its
// confirmation job are stored in one transaction, so an order that is rolled back has no job.
//
//	go run ./examples/replicas -postgres postgres://USER@localhost/DATABASE
//
// It works in a new schema, which it drops at the end.
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"io"
	"log"
	"os"
	"os/signal"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const schemaPrefix = "leaseq_example_"

var errNoDatabase = errors.New(`this example needs PostgreSQL 14 or later, and a role that may create a schema.
Pass -postgres postgres://USER@HOST/DATABASE, or set LEASEQ_POSTGRES_URL to that`)

func main() {
	url := flag.String("postgres", "", "the `URL` of the database (default $LEASEQ_POSTGRES_URL)")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, cmp.Or(*url, os.Getenv("LEASEQ_POSTGRES_URL")), schemaPrefix+strings.ToLower(rand.Text()), os.Stdout)
	stop()
	if err != nil {
		log.SetFlags(0)
		log.Fatal(err)
	}
}

// run creates the schema, runs the shop in it, and drops it.
func run(ctx context.Context, url, schema string, out io.Writer) (err error) {
	if url == "" {
		return errNoDatabase
	}
	cfg, err := pgxpool.ParseConfig(url)
	if err != nil {
		return errors.New("the URL is not a valid connection string") // err could show its password
	}
	cfg.ConnConfig.RuntimeParams["search_path"] = schema // for the table of orders
	pool, err := pgxpool.NewWithConfig(ctx, cfg)
	if err != nil {
		return err
	}
	defer pool.Close()
	if _, err := pool.Exec(ctx, "CREATE SCHEMA "+schema+`
		CREATE TABLE orders (id integer PRIMARY KEY, item text NOT NULL, confirmed_by text)`); err != nil {
		return err
	}
	defer func() {
		_, dropErr := pool.Exec(context.WithoutCancel(ctx), "DROP SCHEMA "+schema+" CASCADE")
		err = errors.Join(err, dropErr)
	}()
	return runShop(ctx, pool, schema, log.New(out, "", 0))
}

func runShop(ctx context.Context, pool *pgxpool.Pool, schema string, out *log.Logger) error {
	// In production each replica is a process of its own. They share nothing but the database.
	a, err := openReplica(ctx, "A", pool, schema, out)
	if err != nil {
		return err
	}
	defer a.client.Close()
	b, err := openReplica(ctx, "B", pool, schema, out)
	if err != nil {
		return err
	}
	defer b.client.Close()

	ctx, stop := context.WithCancelCause(ctx)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop(nil)
	workers.Go(func() { stop(a.work(ctx)) })
	workers.Go(func() { stop(b.work(ctx)) })

	// Replica A takes all the orders, and whichever replica is free confirms each.
	for i, item := range []string{"kettle", "piano", "teapot", "mug", "tray"} {
		switch err := a.placeOrder(ctx, i+1, item); {
		case errors.Is(err, errDeclined):
			out.Printf("order %d (%s) rolled back: %v", i+1, item, err)
		case err != nil:
			return cmp.Or(context.Cause(ctx), err)
		default:
			out.Printf("order %d (%s) committed", i+1, item)
		}
	}
	if err := a.queue.WaitEmpty(ctx); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return printTotals(ctx, b)
}

func printTotals(ctx context.Context, r *replica) error {
	stats, err := r.queue.Counts(ctx) // of all the replicas
	if err != nil {
		return err
	}
	rows, err := r.pool.Query(ctx, "SELECT item FROM orders WHERE confirmed_by IS NOT NULL ORDER BY id")
	if err != nil {
		return err
	}
	items, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return err
	}
	r.out.Printf("%d jobs sent, %d done; confirmed: %s", stats.Totals.Sent, stats.Totals.Deleted, strings.Join(items, ", "))
	return nil
}
