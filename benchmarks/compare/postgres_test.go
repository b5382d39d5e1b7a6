package main

import (
	"errors"
	"io"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/leaseq/leaseq/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func postgresHarness(t *testing.T) harness {
	h := smallHarness(t)
	h.server = pgtest.URL(t)
	return h
}

func TestEveryPostgresPeerFinishesEachOfItsWorkloads(t *testing.T) {
	finishEachWorkload(t, postgresSuite("", 60*time.Millisecond, 60*time.Millisecond, io.Discard), postgresHarness)
}

func TestThePostgresFlagSelectsWorkloadsAndPrintsTheSoak(t *testing.T) {
	t.Setenv(serverVariable, pgtest.URL(t))
	var out, progress strings.Builder
	args := []string{"-postgres", "-workloads=^(send-1|soak)$", "-soak=100ms", "-scale=0.0001", "-rounds=1", "-dir", t.TempDir()}
	if err := execute(t.Context(), args, &out, &progress); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{`PostgreSQL \d+`, `\| Single sends, 1 caller \| .*/s \| .*×`, `\| Soak: 50ms to 100ms \| .*/s`, `\| Soak: tables at 100ms \| .* MB`} {
		if !regexp.MustCompile(want).MatchString(out.String()) {
			t.Errorf("want %s in\n%s", want, &out)
		}
	}
	if strings.Contains(out.String(), "`send-64` |") || !strings.Contains(progress.String(), "messages ") {
		t.Errorf("the report is\n%s\nand the progress\n%s", &out, &progress)
	}
}

// faultyClient sends the first message that it is given the wrong number of times.
type faultyClient struct {
	client
	copies int
	failed atomic.Bool
}

func (f *faultyClient) send(number int) error {
	copies := 1
	if !f.failed.Swap(true) {
		copies = f.copies
	}
	for range copies {
		if err := f.client.send(number); err != nil {
			return err
		}
	}
	return nil
}

func TestPostgresWorkloadsCatchALostOrDuplicatedMessage(t *testing.T) {
	steady := func(r *run) []float64 {
		r.plainBacklog(0, r.messages, 1)
		r.startLoad(1, replica.send, 0).finish()
		return nil
	}
	for name, measure := range map[string]func(*run) []float64{"sends": singleSends(1), "latency": sendToHandler, "steady": steady} {
		for copies, want := range map[int]error{0: errLost, 2: errDuplicated} {
			t.Run(name+"/"+want.Error(), func(t *testing.T) {
				t.Parallel()
				h := postgresHarness(t)
				if copies == 0 {
					h.timeout = 2 * time.Second // Only the timeout detects a loss.
				}
				faulty := &peer{open: openPostgres(func(pool *pgxpool.Pool, schema string, b bodies) (client, error) {
					c, err := connectLeaseq(pool, schema, b)
					return &faultyClient{client: c, copies: copies}, err
				}, 1)}
				if _, err := h.runOnce(t.Context(), &workload{measure: measure}, faulty.sized(64)); !errors.Is(err, want) {
					t.Errorf("got %v, want %v", err, want)
				}
			})
		}
	}
}

func TestTheSoaksFailuresAreRetriedAndARunDropsItsSchema(t *testing.T) {
	var schema string
	var sent, retried int64
	w := &workload{measure: func(r *run) []float64 {
		schema = r.postgres().schema
		r.plainBacklog(0, r.messages, 1)
		l := r.startLoad(4, replica.send, 100)
		l.awaitHandled(300)
		l.finish()
		stats, err := r.postgres().replicas[0].leaseq().q.Counts(r.ctx)
		r.must(err)
		sent, retried = l.handled.Load(), int64(stats.Totals.Retried)
		return nil
	}}
	if _, err := postgresHarness(t).runOnce(t.Context(), w, postgresPeer(1).sized(64)); err != nil {
		t.Fatal(err)
	}
	if retried != (sent+99)/100 {
		t.Errorf("%d of %d messages were retried, want one in 100", retried, sent)
	}
	if err := pgtest.Pool(t).QueryRow(t.Context(), "SELECT FROM pg_namespace WHERE nspname = $1", schema).Scan(); !errors.Is(err, pgx.ErrNoRows) {
		t.Errorf("the schema %s may be left: %v", schema, err)
	}
}
