package admin_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/admin"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/durable"
	"github.com/leaseq/leaseq/internal/adminapi"
	"github.com/leaseq/leaseq/internal/pgtest"
	"github.com/leaseq/leaseq/postgres"
)

func openFile(tb testing.TB, path string) *leaseq.Queue[string] {
	q, err := durable.Open(path, codec.String(), leaseq.Config{})
	check(tb, err)
	tb.Cleanup(func() { _ = q.Close() })
	return q
}

var backEnds = map[string]func(testing.TB) workQueue{
	"memory": func(tb testing.TB) workQueue { return newQueue[string](tb, leaseq.Config{}) },
	"file":   func(tb testing.TB) workQueue { return openFile(tb, filepath.Join(tb.TempDir(), "jobs.db")) },
	"postgres": func(tb testing.TB) workQueue {
		client, err := postgres.New(tb.Context(), pgtest.Pool(tb), postgres.Config{Schema: pgtest.Schema(tb)})
		check(tb, err)
		tb.Cleanup(func() { _ = client.Close() })
		q, err := postgres.Open(tb.Context(), client, "jobs", codec.String(), leaseq.Config{})
		check(tb, err)
		return q
	},
}

// onEachBackEnd runs a test on a queue that fillEveryState has filled.
func onEachBackEnd(t *testing.T, test func(t *testing.T, s site, ids map[string]string)) {
	for name, open := range backEnds {
		t.Run(name, func(t *testing.T) {
			s, q := newSite(t, admin.Config{}), open(t)
			admin.Add(s.Handler, "jobs", q)
			ids, _ := fillEveryState(t, q)
			test(t, s, ids)
		})
	}
}

func TestEachStateHasItsOwnCountAndList(t *testing.T) {
	onEachBackEnd(t, func(t *testing.T, s site, ids map[string]string) {
		q := call[adminapi.Queues](s, "GET api/queues", "").Queues[0]
		equal(t, fmt.Sprint(q.Trouble), "[dead letters]")
		equal(t, q.Totals["sent"], 12)
		for _, state := range adminapi.States {
			equal(t, q.Counts[state], 2)
			for _, n := range []string{"1", "2", "50"} {
				equal(t, s.bodies(state, n), fmt.Sprintf("%s1 %[1]s2", state))
			}
			id := ids[string(state)+"1"]
			equal(t, call[adminapi.Message](s, "GET api/message?id=+"+strings.ToLower(id), "").State, state)
			contains(t, s.text("queue?state="+string(state)), id)
			contains(t, s.text("details?id="+id), string(state)+"1")
			contains(t, s.text("metrics"), fmt.Sprintf(`leaseq_messages{queue="jobs",state="%s"} 2`+"\n", state))
		}
	})
}

func TestErrorsThatDifferOnlyInAnIDAreCountedTogether(t *testing.T) {
	onEachBackEnd(t, func(t *testing.T, s site, ids map[string]string) {
		equal(t, fmt.Sprint(call[adminapi.Errors](s, "GET api/errors", "")),
			fmt.Sprintf("{[{order … timed out 2 %s} {HTTP 501 1 %s} {HTTP 502 1 %s}] 4 4}", ids["retrying1"], ids["dead1"], ids["dead2"]))
	})
}

func TestEachActionChangesWhatItSays(t *testing.T) {
	onEachBackEnd(t, func(t *testing.T, s site, ids map[string]string) {
		for _, step := range []struct {
			action, order, summary string
			state                  adminapi.State
			left                   string
		}{
			{"run-now", `{"ids":["` + ids["scheduled1"] + `","` + ids["dead1"] + `","` + ids["blocked1"] + `"]}`, "Made 1 message due now. Skipped 2", "scheduled", "scheduled2"},
			{"run-now", `{"all":"retrying"}`, "Made 2 messages due now.", "ready", "retrying1 retrying2 scheduled1 ready1 ready2"},
			{"redrive", `{"ids":["` + ids["dead2"] + `"]}`, "Redrove 1 message.", "dead", "dead1"},
			{"redrive", `{"all":"dead"}`, "Redrove 1 message.", "dead", ""},
			{"cancel", `{"ids":["` + ids["running1"] + `"]}`, "Cancelled 1 message.", "running", "running2"},
			{"cancel", `{"all":"ready"}`, "Cancelled 7 messages.", "ready", "blocked1"},
			{"send", `{"body":"new","delay":"90 m"}`, "Sent message", "scheduled", "new scheduled2"},
			{"pause", ``, "Paused", "ready", "blocked1"},
			{"purge", `{}`, "Purged 5 messages.", "running", ""},
		} {
			contains(t, call[adminapi.Result](s, "POST api/"+step.action+"?queue=jobs", step.order).Summary, step.summary)
			equal(t, s.bodies(step.state, "50"), step.left)
		}
		equal(t, fmt.Sprint(call[adminapi.Queues](s, "GET api/queues", "").Queues[0].Trouble), "[paused]")
		call[adminapi.Result](s, "POST api/resume", "")
		equal(t, len(call[adminapi.Queues](s, "GET api/queues", "").Queues[0].Trouble), 0)
	})
}

func TestABadRequestNamesItsCauseAndChangesNothing(t *testing.T) {
	s, q := withQueue[string](t, admin.Config{})
	ids, _ := fillEveryState(t, q)
	before := q.Stats().Totals
	for _, c := range []struct {
		status            int
		line, body, cause string
	}{
		{404, "GET api/queues?queue=nope", "", "no queue named"},
		{404, "GET api/message?id=ABC", "", "no message has the ID ABC"},
		{400, "GET api/message", "", "ID is missing"},
		{400, "GET api/messages?state=gone", "", "must be one of"},
		{400, "GET api/messages?limit=1001", "", "from 1 to 1000"},
		{400, "GET api/messages?cursor=x", "", "not a cursor"},
		{405, "GET api/purge", "", "needs a POST"},
		{405, "POST api/queues", "", "needs a GET"},
		{400, "POST api/cancel", ``, "no message is selected"},
		{400, "POST api/cancel", `{"id":["x"]}`, "unknown field"},
		{400, "POST api/cancel", `{"all":"dead","ids":["x"]}`, "not both"},
		{400, "POST api/cancel", `{"ids":["` + ids["dead1"] + `","a b"]}`, "printable ASCII"},
		{400, "POST api/run-now", `{"all":"dead"}`, "[scheduled retrying]"},
		{400, "POST api/purge", `{"ids":[]}`, "unknown field"},
		{400, "POST api/purge?state=dead", ``, "only the queue"},
		{400, "POST api/cancel", `{"all":"ready","group":"g"}`, "unknown field"},
		{400, "POST api/send", `{}`, "give one of"},
		{400, "POST api/send", `{"body":"x","delay":"5"}`, "with a unit"},
		{400, "POST api/send", `{"body":"x","priority":17}`, "priority"},
		{413, "POST api/send", `{"body":"` + strings.Repeat("x", 5<<20) + `"}`, "too large"},
		{501, "GET api/backup", "", "in a file or in PostgreSQL"},
	} {
		var failure adminapi.Failure
		check(t, json.Unmarshal(s.do(c.status, c.line, c.body).Body.Bytes(), &failure))
		contains(t, failure.Error, c.cause)
	}
	equal(t, q.Stats().Totals, before)
}

func TestScheduledAndRetryingMessagesAreToldApartHoweverTheyAreMixed(t *testing.T) {
	s, q := withQueue[string](t, admin.Config{})
	var want []string
	for i := range 3000 {
		delay := time.Hour + time.Duration(i)*time.Second
		if i%1000 < 997 {
			send(t, q, "scheduled", leaseq.WithDelay(delay))
			continue
		}
		want = append(want, fmt.Sprint(i))
		check(t, q.Retry(t.Context(), lease(t, q, fmt.Sprint(i)).Receipt, delay, "down"))
	}
	equal(t, s.bodies(adminapi.Retrying, "2"), strings.Join(want, " "))
	equal(t, strings.Count(s.bodies(adminapi.Scheduled, "333"), "scheduled"), 2991)
	equal(t, call[adminapi.Result](s, "POST api/cancel", `{"all":"scheduled"}`).Changed, 2991)
	equal(t, q.Stats().Delayed, 9)
}

// redrivenMeanwhile is a queue on which another operator redrives everything, right after the last page of a listing.
type redrivenMeanwhile struct{ *leaseq.Queue[string] }

func (q redrivenMeanwhile) List(ctx context.Context, s leaseq.State, cursor string, n int) (page []leaseq.Message[string], next string, err error) {
	if page, next, err = q.Queue.List(ctx, s, cursor, n); err == nil && next == "" {
		_, err = q.RedriveAll(ctx)
	}
	return page, next, err
}

func TestCancellingAllSparesMessagesThatHaveLeftTheState(t *testing.T) {
	s, q := newSite(t, admin.Config{}), newQueue[string](t, leaseq.Config{})
	admin.Add[string](s.Handler, "jobs", redrivenMeanwhile{q})
	fillEveryState(t, q)
	equal(t, call[adminapi.Result](s, "POST api/cancel", `{"all":"dead"}`).Skipped, 2)
	equal(t, q.Stats().Totals.Removed, 0)
}

func TestRatesAndChartsCoverTheLastHourWithNobodyLooking(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, q := withQueue[string](t, admin.Config{})
		contains(t, s.text("queue"), "Collecting")
		for range 2 * 3600 {
			send(t, q, "stays")
			check(t, q.Delete(t.Context(), lease(t, q, "done").Receipt))
			time.Sleep(time.Second)
		}
		synctest.Wait()
		rates := call[adminapi.Queues](s, "GET api/queues", "").Queues[0].Rates
		equal(t, fmt.Sprintf("%.1f", *rates), "{2.0 1.0 0.0}")
		contains(t, s.text("queue"), "60 min ago", "peak 7,200")
	})
}

func TestAQueueInTroubleStandsOutAndTheOthersAreStillShown(t *testing.T) {
	s, _ := withQueue[string](t, admin.Config{})
	closed := newQueue[int](t, leaseq.Config{})
	admin.Add(s.Handler, "closed", closed)
	check(t, closed.Close())
	check(t, s.Health(t.Context()))
	s.AddUnavailable("broken", fmt.Errorf("page 3: %w", durable.ErrDamaged))
	equal(t, errors.Is(s.Health(t.Context()), durable.ErrDamaged), true)

	var trouble []string
	for _, q := range call[adminapi.Queues](s, "GET api/queues", "").Queues {
		trouble = append(trouble, fmt.Sprint(q.Name, q.Trouble))
	}
	equal(t, strings.Join(trouble, " "), "broken[damaged] closed[unavailable] jobs[]")
	contains(t, s.text(""), "Needs attention", "page 3")
	contains(t, s.text("queue?queue=broken"), "leaseq check", "page 3")
	contains(t, s.text("metrics"), `leaseq_up{queue="broken"} 0`, `leaseq_up{queue="jobs"} 1`)
	s.do(http.StatusServiceUnavailable, "POST api/pause?queue=broken", "")
	s.do(http.StatusNotFound, "GET details?id=ABC", "")
	s.Remove("broken")
	check(t, s.Health(t.Context()))
}

func TestABackupHasEveryMessageAndNoReceipt(t *testing.T) {
	for _, name := range []string{"file", "postgres"} {
		t.Run(name, func(t *testing.T) {
			s, q, path := newSite(t, admin.Config{ReadOnly: true}), backEnds[name](t), filepath.Join(t.TempDir(), "copy.db")
			admin.Add(s.Handler, "jobs", q)
			ids, receipts := fillEveryState(t, q)
			stream := s.text("api/backup")
			write := func(stream string) error {
				return durable.WriteFile(t.Context(), adminapi.BackupReader{Reader: strings.NewReader(stream), OnMessage: func(int, int) {}}, path)
			}
			contains(t, fmt.Sprint(write(stream[:len(stream)-1])), "cut short")
			check(t, write(stream))

			restored, again := openFile(t, path), newSite(t, admin.Config{})
			admin.Add(again.Handler, "jobs", restored)
			for _, id := range ids {
				got, want := call[adminapi.Message](again, "GET api/message?id="+id, ""), call[adminapi.Message](s, "GET api/message?id="+id, "")
				for _, times := range [][2]*time.Time{{&got.SentAt, &want.SentAt}, {&got.DueAt, &want.DueAt}, {&got.LeaseEndsAt, &want.LeaseEndsAt}, {&got.FirstAttemptAt, &want.FirstAttemptAt}} {
					if times[0].Sub(*times[1]).Abs() < time.Second { // each queue reads its two clocks at its own start
						*times[0] = *times[1]
					}
				}
				equal(t, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
			}
			for _, text := range receipts {
				r, err := leaseq.ParseReceipt(text)
				check(t, err)
				equal(t, errors.Is(restored.Delete(t.Context(), r), leaseq.ErrStaleReceipt), true)
			}
		})
	}
}
