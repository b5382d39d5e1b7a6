package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/internal/rules"
	"github.com/leaseq/leaseq/storage"
)

// Queue is a queue in PostgreSQL, with bodies of type T. Make one with [Open]. It is safe for concurrent
// use, and needs no closing. Its methods follow those of [leaseq.Queue], which has the details.
type Queue[T any] struct {
	client   *Client
	combiner *combiner
	anyID    leaseq.ID // by which a handler's context is told to be for this queue
	codec    codec.Codec[T]
	bodies   rules.BodyKind[T]
	config   atomic.Pointer[leaseq.Config] // its shared settings are out of date

	catchingUp atomic.Bool // see catchUpSoon
}

var _ interface {
	leaseq.Interface[string]
	leaseq.Configured
	leaseq.Releaser
	leaseq.Retrier
	leaseq.DeadLetterer
	leaseq.DeleteReceiver[string]
	leaseq.Admin[string]
	storage.Exporter
} = (*Queue[string])(nil)

const maxQueueNameSize = 255

// Open returns the queue of that name, and creates it if need be. It refuses a cfg that has a Clock or an OnEvent.
//
// MaxMessages, MaxDequeueCount, DedupWindow and Retention are stored with the queue, and apply to every process.
// Each that cfg sets replaces the stored one, and each that it leaves zero stays as it is. So a producer needs no copy of its
// consumers' settings. To turn one off, use [Queue.Reconfigure]. The other fields apply only to the result.
func Open[T any](ctx context.Context, c *Client, name string, body codec.Codec[T], cfg leaseq.Config) (*Queue[T], error) {
	if c == nil || body == nil {
		return nil, invalid("the client or the codec is nil")
	}
	cfg, err := c.resolve(cfg)
	if err := cmp.Or(rules.CheckContext(ctx), checkName("the queue's name", name, maxQueueNameSize), err); err != nil {
		return nil, err
	}
	id, err := c.queueID(ctx, name)
	if err != nil {
		return nil, err
	}
	q := &Queue[T]{client: c, anyID: handle{nonce: id}.id(), codec: body, bodies: rules.KindOfBody[T]()}
	q.config.Store(&cfg)
	if q.combiner, err = c.combinerFor(id); err != nil {
		return nil, err
	}
	s, err := q.catchUp(ctx)
	if err != nil {
		return nil, err
	}
	var changes []change
	stored := s.changes()
	for i, wanted := range settingsOf(&cfg).changes() {
		if wanted.number != 0 && wanted.number != stored[i].number {
			changes = append(changes, wanted)
		}
	}
	if len(changes) > 0 {
		if err := q.combiner.do(ctx, &call{changes: changes}, 0); err != nil {
			return nil, err
		}
	}
	q.logSettings(name, s.settings, len(changes) > 0)
	return q, nil
}

// logSettings tells of an Open that disagrees with settings that were there before.
func (q *Queue[T]) logSettings(name string, before settings, replaced bool) {
	text := "postgres: the queue keeps stored settings that this process leaves unset"
	if replaced {
		text = "postgres: replaced the queue's stored settings, for every process"
	}
	if before != (settings{}) && before != settingsOf(q.config.Load()) {
		cfg := q.Config()
		q.client.logger.Info(text, "queue", name,
			"MaxMessages", cfg.MaxMessages, "MaxDequeueCount", cfg.MaxDequeueCount, "DedupWindow", cfg.DedupWindow, "Retention", cfg.Retention)
	}
}

// resolve is cfg.Resolve, but refuses the fields that cannot be honoured.
func (c *Client) resolve(cfg leaseq.Config) (leaseq.Config, error) {
	switch {
	case cfg.OnEvent != nil:
		return cfg, fmt.Errorf("%w: %w", invalid("OnEvent could not hear of what other processes do; use Counts"), errors.ErrUnsupported)
	case cfg.Clock != nil && reflect.TypeOf(cfg.Clock) != reflect.TypeOf(c.clock): // Queue.Config returns the real one
		return cfg, fmt.Errorf("%w: %w", invalid("Clock must be nil, since all times are the database's"), errors.ErrUnsupported)
	}
	cfg.Clock = c.clock
	return cfg.Resolve()
}

// Queues returns the names of the schema's queues, sorted by their bytes.
func (c *Client) Queues(ctx context.Context) ([]string, error) {
	if err := rules.CheckContext(ctx); err != nil {
		return nil, err
	}
	return query[string](ctx, c, `SELECT name FROM leaseq.queues ORDER BY name COLLATE "C"`)
}

// queueID returns the ID of a queue, which it creates if need be.
func (c *Client) queueID(ctx context.Context, name string) (id int64, err error) {
	const find = "SELECT id FROM leaseq.queues WHERE name = $1"
	const create = `WITH added AS (INSERT INTO leaseq.queues VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING id)
		INSERT INTO leaseq.states (queue) SELECT id FROM added`
	err = c.use(ctx, roundTimeout, func(ctx context.Context) error {
		return pgx.BeginTxFunc(ctx, c.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, c.schema.qualify(create), int64(rules.NewNonce()), name); err != nil {
				return err
			}
			return tx.QueryRow(ctx, c.schema.qualify(find), name).Scan(&id)
		})
	})
	return id, err
}

const (
	verbRetention   = "retention"
	verbDedupWindow = "dedup window"
)

func settingsOf(cfg *leaseq.Config) settings {
	return settings{int64(cfg.MaxMessages), int64(cfg.MaxDequeueCount), micros(cfg.Retention), micros(cfg.DedupWindow)}
}

// changes returns the calls of the function configure that store s.
func (s settings) changes() []change {
	return []change{
		{verb: "max messages", number: s.maxMessages}, {verb: "max attempts", number: s.maxAttempts},
		{verb: verbRetention, number: s.retention}, {verb: verbDedupWindow, number: s.dedupWindow},
	}
}

// Config returns the queue's configuration, with every default filled in. The
// settings that all processes share are as this one saw them at its latest call.
func (q *Queue[T]) Config() leaseq.Config {
	cfg, s := *q.config.Load(), q.combiner.state.Load()
	cfg.MaxMessages, cfg.MaxDequeueCount = int(s.maxMessages), int(s.maxAttempts)
	cfg.Retention, cfg.DedupWindow = fromMicros(s.retention), fromMicros(s.dedupWindow)
	return cfg
}

// Reconfigure replaces the whole configuration. Unlike [Open], it stores the shared settings that are
// zero too. A change of Retention rewrites every message of the queue, and other calls wait for that.
func (q *Queue[T]) Reconfigure(ctx context.Context, cfg leaseq.Config) error {
	cfg, err := q.client.resolve(cfg)
	if err == nil {
		err = q.combiner.do(ctx, &call{changes: settingsOf(&cfg).changes()}, 0)
	}
	if err == nil {
		q.config.Store(&cfg)
	}
	return err
}

// catchUp makes every change that time or a committed SendTx has brought, and returns the state.
func (q *Queue[T]) catchUp(ctx context.Context) (*state, error) {
	var c call
	if err := q.combiner.do(ctx, &c, 0); err != nil {
		return nil, err
	}
	return c.state, nil
}

// Drain waits until no message is Active, Inactive or between two attempts. It waits through transient errors.
func (q *Queue[T]) Drain(ctx context.Context) error {
	return q.combiner.do(ctx, &call{awaits: drained}, forever)
}

// WaitEmpty waits until only Dead messages are left. It waits through transient errors.
func (q *Queue[T]) WaitEmpty(ctx context.Context) error {
	return q.combiner.do(ctx, &call{awaits: empty}, forever)
}
