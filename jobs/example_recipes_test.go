package jobs_test

// These examples are the code of docs/recipes.md.

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/durable"
	"github.com/leaseq/leaseq/jobs"
	"github.com/leaseq/leaseq/worker"
)

type NoticeV1 struct{ To string }
type Notice struct{ To []string }

var (
	noticeJobV1 = jobs.Kind[NoticeV1]{Name: "notice"} // no longer sent
	noticeJob   = jobs.Kind[Notice]{Name: "notice.v2"}
)

func sendNotice(_ context.Context, n Notice) error {
	fmt.Println("notice to", n.To)
	return nil
}

// A field has changed its type, and the queue still holds jobs from the previous release.
func Example_changedStruct() {
	ctx, q := context.Background(), memoryQueue()
	defer q.Close()
	_, err1 := noticeJobV1.Send(ctx, q, NoticeV1{To: "sales@example.com"})
	_, err2 := noticeJob.Send(ctx, q, Notice{To: []string{"sales@example.com", "billing@example.com"}})
	if err := errors.Join(err1, err2); err != nil {
		log.Fatal(err)
	}

	var mux jobs.Mux
	noticeJobV1.Handle(&mux, func(ctx context.Context, m leaseq.Message[NoticeV1]) error {
		return sendNotice(ctx, Notice{To: []string{m.Body.To}})
	})
	noticeJob.Handle(&mux, func(ctx context.Context, m leaseq.Message[Notice]) error {
		return sendNotice(ctx, m.Body)
	})
	runUntilEmpty(q, mux.Work)
	// Output:
	// notice to [sales@example.com]
	// notice to [sales@example.com billing@example.com]
}

func serve(ctx context.Context, path string, mux *jobs.Mux) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()

	opening, cancel := context.WithTimeout(ctx, time.Minute) // longer than the old process takes to stop
	defer cancel()
	q, err := durable.OpenContext(opening, path, codec.JSON[jobs.Job](), leaseq.Config{})
	if err != nil {
		return err
	}
	err = worker.Run(ctx, q, mux.Work, worker.Config{Concurrency: 8, ShutdownGrace: 25 * time.Second})
	return errors.Join(err, q.Close()) // Close lets the next process in
}

// The new process starts while the old one still has the file.
func Example_deploy() {
	dir, err := os.MkdirTemp("", "deploy")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "jobs.db")
	old, err := durable.Open(path, codec.JSON[jobs.Job](), leaseq.Config{})
	if err != nil {
		log.Fatal(err)
	}

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	var mux jobs.Mux
	emailJob.Handle(&mux, func(ctx context.Context, m leaseq.Message[Email]) error {
		stop() // as a signal would; the running job still finishes
		return sendEmail(ctx, m.Body)
	})
	result := make(chan error)
	go func() { result <- serve(ctx, path, &mux) }()

	_, err = emailJob.Send(ctx, old, Email{To: "sales@example.com"})
	fmt.Println("the old process stops")
	if err := errors.Join(err, old.Close(), <-result); err != nil {
		log.Fatal(err)
	}
	// Output:
	// the old process stops
	// email to sales@example.com
}

func addToOutbox(ctx context.Context, tx *sql.Tx, job jobs.Job) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO outbox (id, kind, args) VALUES ($1, $2, $3)`, rand.Text(), job.Kind, string(job.Args))
	return err
}

// relay moves jobs from the outbox to the queue until ctx ends.
func relay(ctx context.Context, db *sql.DB, q leaseq.Interface[jobs.Job]) {
	for ctx.Err() == nil {
		moved, err := relayBatch(ctx, db, q)
		if err != nil && ctx.Err() == nil {
			slog.Error("cannot relay the outbox; will retry", "error", err)
		}
		if err != nil || moved == 0 {
			select {
			case <-ctx.Done():
			case <-time.After(time.Second):
			}
		}
	}
}

func relayBatch(ctx context.Context, db *sql.DB, q leaseq.Interface[jobs.Job]) (moved int, err error) {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return 0, err
	}
	defer func() { _ = tx.Rollback() }()
	rows, err := tx.QueryContext(ctx, `DELETE FROM outbox WHERE id IN (SELECT id FROM outbox LIMIT 16) RETURNING id, kind, args`)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	var batch []leaseq.Outgoing[jobs.Job]
	for rows.Next() {
		var id, kind, args string
		if err := rows.Scan(&id, &kind, &args); err != nil {
			return 0, err
		}
		batch = append(batch, leaseq.Outgoing[jobs.Job]{
			Body:    jobs.Job{Kind: kind, Args: []byte(args)},
			Options: []leaseq.SendOption{leaseq.WithDedupKey(id), leaseq.FailIfFull()},
		})
	}
	if err := rows.Err(); err != nil || len(batch) == 0 {
		return 0, err
	}
	if _, err := q.SendBatch(ctx, batch); err != nil {
		return 0, err
	}
	return len(batch), tx.Commit() // the rows go only once the queue has their jobs
}

// A job is sent if, and only if, the transaction that asks for it commits. The database has this table:
//
//	CREATE TABLE outbox (id TEXT PRIMARY KEY, kind TEXT NOT NULL, args TEXT NOT NULL);
func Example_outbox() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	db, err := sql.Open("pgx", os.Getenv("DATABASE_URL")) // import your database's driver
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	q, err := durable.Open("jobs.db", codec.JSON[jobs.Job](), leaseq.Config{DedupWindow: time.Hour})
	if err != nil {
		log.Fatal(err)
	}
	defer q.Close()

	signUp := func(address string) error {
		job, err := emailJob.Job(Email{To: address})
		if err != nil {
			return err
		}
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		if _, err := tx.ExecContext(ctx, `INSERT INTO users (address) VALUES ($1)`, address); err != nil {
			return err
		}
		if err := addToOutbox(ctx, tx, job); err != nil {
			return err
		}
		return tx.Commit()
	}
	if err := signUp("sales@example.com"); err != nil {
		log.Print(err)
	}
	relay(ctx, db, q)
}
