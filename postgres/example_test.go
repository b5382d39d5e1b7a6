package postgres_test

import (
	"context"
	"log"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/postgres"
	"github.com/leaseq/leaseq/worker"
)

func shipOrder(context.Context, leaseq.Message[int]) error { return nil }

// Each replica of a service runs this.
func Example() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	client, err := postgres.New(ctx, pool, postgres.Config{}) // creates the schema "leaseq"
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	q, err := postgres.Open(ctx, client, "orders", codec.JSON[int](), leaseq.Config{MaxDequeueCount: 5})
	if err != nil {
		log.Fatal(err)
	}
	err = worker.Run(ctx, q, shipOrder, worker.Config{Concurrency: 100})
	if err != nil {
		log.Print(err)
	}
}

func ExampleQueue_SendTx() {
	var (
		ctx  context.Context
		pool *pgxpool.Pool
		q    *postgres.Queue[int]
	)
	err := pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		var id int
		if err := tx.QueryRow(ctx, "INSERT INTO orders DEFAULT VALUES RETURNING id").Scan(&id); err != nil {
			return err
		}
		_, err := q.SendTx(ctx, tx, id)
		return err
	})
	if err != nil {
		log.Print(err)
	}
}
