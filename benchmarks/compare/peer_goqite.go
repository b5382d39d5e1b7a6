package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	_ "github.com/mattn/go-sqlite3" // The driver that goqite's docs use.
	"maragu.dev/goqite"
	"maragu.dev/goqite/jobs"
)

const (
	goqiteModule = "maragu.dev/goqite"
	goqitePoll   = time.Millisecond
	goqiteJob    = "jobs"
)

var goqitePeer = &peer{
	name: "goqite", module: goqiteModule, copiesBodies: true,
	note: "It implements leases, delays and priorities as SQL transactions. It runs on SQLite in memory, through mattn/go-sqlite3 with one connection and the statement cache on. " +
		"Receivers poll every 1 ms. Its memory figure is the size of SQLite's pages, and its allocation count leaves out those made in C.",
	open: func(s setup) (queue, error) { return openGoqite(s, ":memory:") },
}

var goqiteFilePeer = &peer{
	name: "goqite", module: goqiteModule,
	note: "It runs on SQLite with WAL and synchronous=FULL, which syncs once per transaction and runs one transaction at a time. " +
		"A batch is 16 statements in one transaction.",
	open: func(s setup) (queue, error) { return openGoqite(s, filepath.Join(s.dir, "goqite.db")) },
}

var goqiteJobsPeer = &peer{
	name: "goqite", module: goqiteModule,
	note: "Its job runner, on SQLite in memory. It decodes each job with gob, and sleeps for its poll interval of 1 ms whenever every handler is busy.",
	open: func(s setup) (queue, error) {
		g, err := openGoqite(s, ":memory:")
		return goqiteJobs{g}, err
	},
}

var goqiteFileJobsPeer = goqiteFilePeer.variant(func(s setup) (queue, error) {
	g, err := openGoqite(s, filepath.Join(s.dir, "goqite.db"))
	return goqiteJobs{g}, err
})

// goqiteSchema reads the schema from goqite's source, since the package does not export it.
var goqiteSchema = sync.OnceValues(func() ([]byte, error) {
	dir, err := moduleDir(goqiteModule)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(dir, "schema_sqlite.sql"))
})

func moduleDir(module string) (string, error) {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return "", fmt.Errorf("find %s (run this program inside benchmarks/): %w", module, err)
	}
	return strings.TrimSpace(string(dir)), nil
}

func openSQLite(path string) (*sql.DB, error) {
	db, err := sql.Open("sqlite3", path+"?_journal=WAL&_sync=FULL&_timeout=5000&_stmt_cache_size=32")
	if err == nil {
		db.SetMaxOpenConns(1)
	}
	return db, err
}

type goqiteQueue struct {
	bodies
	db *sql.DB
	q  *goqite.Queue
}

func openGoqite(s setup, path string) (*goqiteQueue, error) {
	schema, err := goqiteSchema()
	if err != nil {
		return nil, err
	}
	db, err := openSQLite(path)
	if err != nil {
		return nil, err
	}
	if _, err := db.Exec(string(schema)); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &goqiteQueue{s.bodies, db, goqite.New(goqite.NewOpts{DB: db, Name: "jobs", Timeout: leaseTime})}, nil
}

func (g *goqiteQueue) send(number int) error {
	return g.q.Send(background, goqite.Message{Body: g.bodyBytes(number)})
}

func (g *goqiteQueue) schedule(number int, delay time.Duration, priority int) error {
	return g.q.Send(background, goqite.Message{Body: g.bodyBytes(number), Delay: delay, Priority: defaultPriority - priority})
}

func (g *goqiteQueue) consume() (int, error) {
	msg, err := g.q.ReceiveAndWait(background, goqitePoll)
	if err != nil {
		return 0, err
	}
	return numberOf(msg.Body), g.q.Delete(background, msg.ID)
}

// batch runs step batchSize times in one transaction.
func (g *goqiteQueue) batch(step func(tx *sql.Tx, i int) error) error {
	tx, err := g.db.Begin()
	if err != nil {
		return err
	}
	for i := range batchSize {
		if err := step(tx, i); err != nil {
			return errors.Join(err, tx.Rollback())
		}
	}
	return tx.Commit()
}

func (g *goqiteQueue) sendBatch(first int) error {
	return g.batch(func(tx *sql.Tx, i int) error {
		return g.q.SendTx(background, tx, goqite.Message{Body: g.bodyBytes(first + i)})
	})
}

func (g *goqiteQueue) consumeBatch(numbers *[batchSize]int) error {
	var ids [batchSize]goqite.ID
	err := g.batch(func(tx *sql.Tx, i int) error {
		msg, err := g.q.ReceiveTx(background, tx)
		if err != nil {
			return err
		}
		if msg == nil {
			return fmt.Errorf("%w: a batch held %d of %d messages", errLost, i, batchSize)
		}
		numbers[i], ids[i] = numberOf(msg.Body), msg.ID
		return nil
	})
	if err != nil {
		return err
	}
	return g.batch(func(tx *sql.Tx, i int) error { return g.q.DeleteTx(background, tx, ids[i]) })
}

func (g *goqiteQueue) extraBytes() (n int, err error) {
	err = g.db.QueryRow(`select page_count * page_size from pragma_page_count, pragma_page_size`).Scan(&n)
	return n, err
}

func (g *goqiteQueue) remaining() (n int, err error) {
	err = g.db.QueryRow(`select count(*) from goqite where received > 0 or timeout <= strftime('%Y-%m-%dT%H:%M:%fZ')`).Scan(&n)
	return n, err
}

func (g *goqiteQueue) close() error { return g.db.Close() }

// goqiteJobs sends its messages as jobs, which is the form that the runner reads.
type goqiteJobs struct{ *goqiteQueue }

func (g goqiteJobs) send(number int) error {
	_, err := jobs.Create(background, g.q, goqiteJob, goqite.Message{Body: g.bodyBytes(number)})
	return err
}

func (g goqiteJobs) runHandlers(ctx context.Context, handlers int, handle func(int)) error {
	// Each job leaves a goroutine asleep for most of Extend. A short Extend ends those goroutines
	// before they can affect later runs.
	r := jobs.NewRunner(jobs.NewRunnerOpts{Queue: g.q, Limit: handlers, PollInterval: goqitePoll, Extend: time.Second})
	r.Register(goqiteJob, func(_ context.Context, body []byte) error {
		handle(numberOf(body))
		return nil
	})
	r.Start(ctx)
	return nil
}
