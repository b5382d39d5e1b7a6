package main

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// The methods here act on a queue's tables directly, in the same way for every peer.

type table struct {
	Name  string
	Bytes int64 // with its indexes
}

// tables lists the queue's tables, the largest first.
func (q *postgresQueue) tables(ctx context.Context) ([]table, error) {
	rows, err := q.admin.Query(ctx, `SELECT relname, pg_total_relation_size(oid) FROM pg_class
		WHERE relnamespace = $1::text::regnamespace AND relkind = 'r' ORDER BY 2 DESC, 1`, q.schema)
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, pgx.RowToStructByPos[table])
}

// vacuum vacuums and analyzes the largest table. After a backlog is stored, that gives the
// planner true statistics, and leaves autovacuum nothing to catch up on during the timing.
func (q *postgresQueue) vacuum(ctx context.Context) error {
	tables, err := q.tables(ctx)
	if err == nil {
		_, err = q.admin.Exec(ctx, "VACUUM ANALYZE "+pgx.Identifier{q.schema, tables[0].Name}.Sanitize())
	}
	return err
}

// withSnapshot holds a snapshot open while job runs. No row that dies meanwhile can be removed.
func (q *postgresQueue) withSnapshot(ctx context.Context, job func()) error {
	return pgx.BeginTxFunc(ctx, q.admin, pgx.TxOptions{IsoLevel: pgx.RepeatableRead}, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, "SELECT") // The first statement takes the snapshot.
		if err == nil {
			job()
		}
		return err
	})
}
