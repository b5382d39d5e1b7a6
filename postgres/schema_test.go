package postgres_test

import (
	"context"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/internal/pgtest"
	"github.com/leaseq/leaseq/postgres"
)

// exerciseQueue takes an empty queue through each kind of statement.
func exerciseQueue(t *testing.T, q *queue) {
	t.Helper()
	const text = "'; \"\x00\xff\\ $1 leaseq. {NULL}"
	opts := []leaseq.SendOption{leaseq.WithGroup(text), leaseq.WithDedupKey(text), leaseq.WithAttributes(map[string]string{text: text})}
	id := mustSend(t, q, text, opts...).ID
	tx := beginTx(t)
	sendInTx(t, q, tx, "", opts[0])
	check(t, tx.Commit(t.Context()))
	check(t, q.DeadLetter(t.Context(), take(t, q, text).Receipt, text))
	check(t, q.Delete(t.Context(), take(t, q, "").Receipt))
	m, err := q.Get(t.Context(), id)
	check(t, err)
	wantEqual(t, [...]string{m.Body, m.Group, m.DedupKey, m.Attributes[text], m.DeadReason}, [...]string{text, text, text, text, text})
	check(t, errOf(q.RedriveAll(t.Context())))
	check(t, errOf(q.Peek(t.Context())))
	wantEqual(t, countsOf(t, q).Active, 1)
}

func TestManyProcessesCanStartAtOnce(t *testing.T) {
	pool, schema := pgtest.Pool(t), pgtest.Schema(t)
	const n = 8
	var starting sync.WaitGroup
	for range n {
		starting.Go(func() {
			c, err := postgres.New(t.Context(), pool, postgres.Config{Schema: schema})
			if err != nil {
				t.Error(err)
				return
			}
			defer c.Close()
			q, err := postgres.Open(t.Context(), c, "jobs", codec.String(), leaseq.Config{MaxDequeueCount: 3})
			if err == nil {
				_, err = q.Send(t.Context(), "m")
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	starting.Wait()
	wantEqual(t, countsOf(t, open(t, newClient(t, schema, nil), leaseq.Config{})).Active, n)
}

func TestNamesAndBodiesStayText(t *testing.T) {
	pool, schema := pgtest.Pool(t), pgtest.Schema(t)
	schema = schema[len(schema)-8:] + " A\"b'c\\d\n-- $body$ $_body$ leaseq.é $1"
	t.Cleanup(func() { exec(t, pool, "DROP SCHEMA "+pgx.Identifier{schema}.Sanitize()+" CASCADE") })
	q, err := postgres.Open(t.Context(), newClient(t, schema, nil), "'); DROP TABLE queues; --", codec.String(), leaseq.Config{})
	check(t, err)
	exerciseQueue(t, q)
}

func TestItWorksWhateverTheConnectionsDefaults(t *testing.T) {
	for name, adjust := range map[string]func(*pgx.ConnConfig){
		"no prepared statements": func(c *pgx.ConnConfig) { c.DefaultQueryExecMode = pgx.QueryExecModeExec },
		"the simple protocol":    func(c *pgx.ConnConfig) { c.DefaultQueryExecMode = pgx.QueryExecModeSimpleProtocol },
		"serializable":           func(c *pgx.ConnConfig) { c.RuntimeParams["default_transaction_isolation"] = "serializable" },
		"another zone and path": func(c *pgx.ConnConfig) {
			c.RuntimeParams["timezone"], c.RuntimeParams["search_path"] = "Asia/Kathmandu", ""
		},
	} {
		t.Run(name, func(t *testing.T) {
			pool, cfg := poolWith(t, pgtest.URL(t), adjust), postgres.Config{Schema: pgtest.Schema(t)}
			a, b := open(t, connect(t, pool, cfg, nil), leaseq.Config{}), open(t, connect(t, pool, cfg, nil), leaseq.Config{})
			exerciseQueue(t, a)
			sendMany := func(q *queue) func() error {
				return inBackground(t, func() (err error) {
					for i := 0; i < 50 && err == nil; i++ {
						_, err = q.Send(context.Background(), "m")
					}
					return err
				})
			}
			doneA, doneB := sendMany(a), sendMany(b)
			check(t, doneA())
			check(t, doneB())
			wantEqual(t, countsOf(t, a).Active, 101)
		})
	}
}

func TestTheSchemaCanBeMadeFromItsSQL(t *testing.T) {
	pool, cfg := pgtest.Pool(t), postgres.Config{Schema: pgtest.Schema(t), ManualMigration: true}
	wantErr(t, errOf(postgres.New(t.Context(), pool, cfg)), postgres.ErrSchemaVersion, "SchemaSQL")
	sql, err := postgres.SchemaSQL(cfg.Schema)
	check(t, err)
	exec(t, pool, sql)
	exerciseQueue(t, open(t, connect(t, pool, cfg, nil), leaseq.Config{}))
}

func TestANewerSchemaIsRefused(t *testing.T) {
	pool, schema := pgtest.Pool(t), pgtest.Schema(t)
	newClient(t, schema, nil)
	exec(t, pool, "INSERT INTO "+schema+".leaseq_migrations VALUES (99)")
	wantErr(t, errOf(postgres.New(t.Context(), pool, postgres.Config{Schema: schema})), postgres.ErrSchemaVersion, "version 99", "newer release")
}

func TestABadNameOrSettingIsRefused(t *testing.T) {
	pool := pgtest.Pool(t)
	for _, cfg := range []postgres.Config{{Schema: strings.Repeat("x", 64)}, {Schema: "a\x00"}, {PollInterval: -1}, {MaxConns: -1}} {
		wantErr(t, errOf(postgres.New(t.Context(), pool, cfg)), leaseq.ErrInvalidArgument)
	}
	client := newClient(t, pgtest.Schema(t), nil)
	for _, name := range []string{"", "\xff", strings.Repeat("x", 256)} {
		wantErr(t, errOf(postgres.Open(t.Context(), client, name, codec.String(), leaseq.Config{})), leaseq.ErrInvalidArgument, "name")
	}
}

func TestARoleThatCannotFlushIsRefusedBeforeAnythingIsCommitted(t *testing.T) {
	schema, pool := pgtest.Schema(t), pgtest.Pool(t)
	owner := open(t, newClient(t, schema, nil), leaseq.Config{})
	exec(t, pool, strings.ReplaceAll(`CREATE ROLE NAME; GRANT USAGE ON SCHEMA NAME TO NAME;
		GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA NAME TO NAME; GRANT USAGE ON ALL SEQUENCES IN SCHEMA NAME TO NAME`, "NAME", schema))
	t.Cleanup(func() { exec(t, pool, "DROP OWNED BY "+schema+"; DROP ROLE "+schema) })
	cfg := pool.Config()
	cfg.ConnConfig.RuntimeParams["role"] = schema
	restricted, err := pgxpool.NewWithConfig(t.Context(), cfg)
	check(t, err)
	defer restricted.Close()
	q := open(t, connect(t, restricted, postgres.Config{Schema: schema, ManualMigration: true}, nil), leaseq.Config{})

	wantErr(t, errOf(q.Send(t.Context(), "refused")), leaseq.ErrDenied, "UPDATE")
	exec(t, pool, "GRANT UPDATE ON ALL SEQUENCES IN SCHEMA "+schema+" TO "+schema)
	mustSend(t, q, "stored")
	take(t, owner, "stored")
}
