package postgres

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/rules"
)

// Config sets up a [Client]. The zero Config works.
type Config struct {
	// Schema is the schema that holds the queues. Default: "leaseq".
	Schema string

	// ManualMigration makes [New] fail with [ErrSchemaVersion] where it would create or
	// migrate the schema. Apply [SchemaSQL] with your own tool instead.
	ManualMigration bool

	// PollInterval, if set, makes blocked calls ask the database this often, for use behind a pooler
	// that cannot LISTEN. Default: the client listens, and asks once a second only while it cannot.
	PollInterval time.Duration

	// MaxConns is the most connections that the client opens for its calls. Listening takes one more.
	// A queue uses one at a time, apart from calls that only look. Default: 4, or the pool's limit if that is lower.
	MaxConns int32

	// Logger records trouble with listening, and changes to a queue's shared settings. Default: [slog.Default].
	Logger *slog.Logger
}

const (
	defaultMaxConns = 4

	// closeGrace is how long Close waits for the calls that are on their way to the database.
	closeGrace = 5 * time.Second
)

// Client is one process's access to the queues of a schema. It is safe for concurrent use.
type Client struct {
	pool                *pgxpool.Pool // its own
	schema              schema
	roundSQL, sendTxSQL string
	pollInterval        time.Duration
	logger              *slog.Logger
	clock               clock.Clock // measures waits; it tells no time of day to the database

	// Rounds outlive the contexts of their callers, and use this one. It ends during Close.
	lifetime    context.Context
	endLifetime context.CancelFunc
	runners     sync.WaitGroup // the goroutines that make rounds

	startListener sync.Once
	listener      sync.WaitGroup
	listening     atomic.Bool // notices are known to arrive

	closeOnce sync.Once
	closed    atomic.Bool // set under mu

	mu     sync.Mutex
	queues map[int64]*combiner // by ID
}

// New returns a client for the database of pool, and creates or migrates the schema. Many processes may do so at once.
//
// The client opens a few connections of its own, with the pool's settings and hooks. If it borrowed the
// pool's, handlers that held them all would keep their own leases from being extended.
func New(ctx context.Context, pool *pgxpool.Pool, cfg Config) (*Client, error) {
	s, err := checkSchema(cfg.Schema)
	if pool == nil {
		err = invalid("the pool is nil")
	}
	if err := cmp.Or(rules.CheckContext(ctx), err, rules.NotNegative("PollInterval", cfg.PollInterval), rules.NotNegative("MaxConns", int(cfg.MaxConns))); err != nil {
		return nil, err
	}
	c := &Client{
		schema: s, roundSQL: s.qualify(roundSQL), sendTxSQL: s.qualify(sendTxSQL), pollInterval: cfg.PollInterval,
		logger: cmp.Or(cfg.Logger, slog.Default()), clock: clock.New(), queues: map[int64]*combiner{},
	}
	c.lifetime, c.endLifetime = context.WithCancel(context.Background())
	own := pool.Config()
	own.MaxConns, own.MinConns, own.MinIdleConns = cmp.Or(cfg.MaxConns, min(own.MaxConns, defaultMaxConns)), 0, 0
	own.ConnConfig.OnNotification = nil // or the listener's notices would go to it
	if c.pool, err = pgxpool.NewWithConfig(c.lifetime, own); err != nil {
		return nil, wrap(err)
	}
	if err := c.migrate(ctx, cfg.ManualMigration); err != nil {
		_ = c.Close()
		return nil, err
	}
	return c, nil
}

// Close ends every blocked call on the client's queues with [leaseq.ErrClosed], which later calls get too. It gives the other
// calls in progress 5 s, and closes the client's connections. It leaves open the pool that was passed to [New]. It is idempotent.
func (c *Client) Close() error {
	c.closeOnce.Do(func() {
		c.mu.Lock()
		c.closed.Store(true)
		c.mu.Unlock()
		for _, q := range c.openQueues() {
			q.close()
		}
		defer time.AfterFunc(closeGrace, c.endLifetime).Stop()
		c.runners.Wait()
		c.endLifetime()
		c.startListener.Do(func() {})
		c.listener.Wait()
		c.pool.Close()
	})
	return nil
}

func (c *Client) openQueues() []*combiner {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.queues))
}

// combinerFor returns the one combiner of a queue, which all of its handles share.
func (c *Client) combinerFor(id int64) (*combiner, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed.Load() {
		return nil, leaseq.ErrClosed
	}
	if c.queues[id] == nil {
		c.queues[id] = newCombiner(c, id)
	}
	return c.queues[id], nil
}

// use runs a query outside the rounds, with a context that Close ends too.
func (c *Client) use(ctx context.Context, timeout time.Duration, query func(context.Context) error) error {
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer context.AfterFunc(c.lifetime, cancel)()
	switch err := query(bounded); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case c.closed.Load():
		return leaseq.ErrClosed
	case bounded.Err() != nil:
		return errNoReply
	default:
		return wrap(err)
	}
}
