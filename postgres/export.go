package postgres

import (
	"cmp"
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/leaseq/leaseq/internal/rules"
	"github.com/leaseq/leaseq/storage"
)

const (
	exportStateSQL = `SELECT record_send(leaseq.state_of($1::bigint)), coalesce(last_value, 0)
		FROM pg_sequences WHERE schemaname = $2::text AND sequencename = 'seq'`
	exportMessagesSQL = `SELECT leaseq.pack(m), m.place::text, m.due_at, m.ready_at,
		EXISTS (SELECT FROM leaseq.keys k WHERE k.queue = m.queue AND k.is_dedup AND k.key = m.dedup_key AND k.holder = m.seq AND NOT k.lingering),
		EXISTS (SELECT FROM leaseq.keys k WHERE k.queue = m.queue AND NOT k.is_dedup AND k.key = m.coalesce_key AND k.holder = m.seq)
		FROM leaseq.messages m WHERE m.queue = $1::bigint ORDER BY m.seq`
	exportKeysSQL = `SELECT holder, sent_at, key FROM leaseq.keys WHERE queue = $1::bigint AND lingering ORDER BY holder`
)

// Export implements [storage.Exporter], so durable.WriteFile can copy the queue to a file. The copy has every
// change whose call returned before Export was called. It reads from one snapshot, and holds up no other call.
func (q *Queue[T]) Export(ctx context.Context, w storage.Importer) error {
	if _, err := q.catchUp(ctx); err != nil {
		return err
	}
	return q.client.use(ctx, forever, func(ctx context.Context) error {
		pooled, err := q.client.pool.Acquire(ctx)
		if err != nil {
			return err
		}
		conn := pooled.Hijack() // so that the rounds keep their share of connections
		defer conn.Close(ctx)
		return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
			for _, step := range []func(context.Context, pgx.Tx, storage.Importer) error{q.exportHeader, q.exportMessages, q.exportKeys} {
				if err := step(ctx, tx, w); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// queueTime returns t as Unix time in nanoseconds, which is the queue time of an export.
func queueTime(t time.Time) int64 { return int64(fromMicros(t.UnixMicro())) }

func (q *Queue[T]) exportHeader(ctx context.Context, tx pgx.Tx, w storage.Importer) error {
	var packed []byte
	var lastSeq int64
	if err := tx.QueryRow(ctx, q.client.schema.qualify(exportStateSQL), q.combiner.id, string(q.client.schema)).Scan(&packed, &lastSeq); err != nil {
		return err
	}
	s, cfg := parseState(packed), q.Config()
	return w.Header(storage.Header{
		QueueID: uint64(q.combiner.id), NextSeq: uint64(lastSeq) + 1, Time: queueTime(s.now), Paused: s.stats.Paused, Totals: storage.Totals(s.stats.Totals),
		Config: storage.Config{
			VisibilityTimeout: cfg.VisibilityTimeout, Delay: cfg.Delay, PollingWait: cfg.PollingWait,
			MaxMessages: int(s.maxMessages), MaxDequeueCount: int(s.maxAttempts),
			Retention: fromMicros(s.retention), DedupWindow: fromMicros(s.dedupWindow), Limits: storage.Limits(cfg.Limits),
		},
	})
}

var storedPlaces = map[string]storage.Place{
	placeActive: storage.Active, placeLeased: storage.Inactive, placeCancelled: storage.Cancelled,
	placeDelayed: storage.Delayed, placeBlocked: storage.Blocked, placeDead: storage.Dead,
}

func (q *Queue[T]) exportMessages(ctx context.Context, tx pgx.Tx, w storage.Importer) error {
	var packed []byte
	var place string
	var due, ready time.Time
	var holdsDedupKey, holdsCoalesceKey bool
	rows, _ := tx.Query(ctx, q.client.schema.qualify(exportMessagesSQL), q.combiner.id) // the rows report its error
	_, err := pgx.ForEachRow(rows, []any{&packed, &place, &due, &ready, &holdsDedupKey, &holdsCoalesceKey}, func() error {
		r := packedRow(packed).unpack()
		m := storage.Message{
			Priority: uint8(r.priority), Enqueued: queueTime(r.sentAt), Attributes: storage.Attributes(r.attributes),
			Group: string(r.group), DedupKey: string(r.dedupKey), CoalesceKey: string(r.coalesceKey),
			Status: storage.Status{
				Seq: uint64(r.seq), Place: storedPlaces[place], Dequeues: int32(r.attempts), Token: uint64(r.token), Reason: string(r.reason),
				Due: queueTime(due), Visible: queueTime(r.visibleAt), FirstDequeued: queueTime(cmp.Or(r.firstAt, r.sentAt)),
				RetryOffset: max(0, queueTime(ready)-queueTime(due)),
				Flags: storage.Lapsed.If(r.lapsed) | storage.Retrying.If(r.retrying) |
					storage.DedupKeyReleased.If(r.dedupKey != nil && !holdsDedupKey) | storage.CoalesceKeyReleased.If(r.coalesceKey != nil && !holdsCoalesceKey),
			},
		}
		if r.retrying && m.Place == storage.Delayed {
			m.Place = storage.Backoff
		} else if r.lapsed && m.Place == storage.Dead {
			m.Reason = rules.LapsedDeadReason
		}
		return w.Message(&m, r.body)
	})
	return err
}

func (q *Queue[T]) exportKeys(ctx context.Context, tx pgx.Tx, w storage.Importer) error {
	var holder int64
	var sent time.Time
	var key []byte
	rows, _ := tx.Query(ctx, q.client.schema.qualify(exportKeysSQL), q.combiner.id)
	_, err := pgx.ForEachRow(rows, []any{&holder, &sent, &key}, func() error {
		return w.Key(storage.Key{Seq: uint64(holder), Enqueued: queueTime(sent), Key: string(key)})
	})
	return err
}
