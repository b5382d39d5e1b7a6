package main

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riversqlite"
)

var riverSQLitePeer = &peer{
	name: "River", module: riverModule,
	note: "Its SQLite driver, with the same settings as goqite, and the minimum fetch cooldown and poll interval of 1 ms. It has no call to receive, so it runs no cycles. " +
		"It completes jobs in batches, in the background, and the figures leave out their deletion a day later.",
	open: func(s setup) (queue, error) {
		db, err := openSQLite(filepath.Join(s.dir, "river.db"))
		if err != nil {
			return nil, err
		}
		r := &riverSQLite{bodies: s.bodies, db: db}
		cfg := river.Config{FetchCooldown: river.FetchCooldownMin, FetchPollInterval: river.FetchPollIntervalMin}
		if r.riverJobs, err = newRiverJobs(riversqlite.New(db), cfg); err != nil {
			return nil, errors.Join(err, db.Close())
		}
		return r, nil
	},
}

type riverSQLite struct {
	bodies
	riverJobs[*sql.Tx]
	db *sql.DB
}

func (r *riverSQLite) send(number int) error {
	_, err := r.inserter.Insert(background, riverArgs{r.body(number)}, nil)
	return err
}

func (r *riverSQLite) sendBatch(first int) error {
	return r.insertMany(&r.bodies, first, first+batchSize)
}

// consume takes a job from the table, to check the sends. It is never timed.
func (r *riverSQLite) consume() (int, error) {
	var body string
	err := r.db.QueryRow(`DELETE FROM river_job WHERE id = (SELECT min(id) FROM river_job) RETURNING args ->> 'body'`).Scan(&body)
	return numberOf(body), err
}

func (r *riverSQLite) consumeBatch(numbers *[batchSize]int) (err error) {
	for i := 0; i < batchSize && err == nil; i++ {
		numbers[i], err = r.consume()
	}
	return err
}

func (r *riverSQLite) runHandlers(ctx context.Context, handlers int, handle func(int)) error {
	return r.work(ctx, handlers, func(number int) error { handle(number); return nil })
}

func (r *riverSQLite) remaining() (n int, err error) {
	err = r.db.QueryRow(`SELECT count(*) FROM river_job WHERE state <> 'completed'`).Scan(&n)
	return n, err
}

func (r *riverSQLite) close() error { return r.db.Close() }
