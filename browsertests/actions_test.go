package browsertests

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/admin"
)

func box(row int) string { return fmt.Sprintf("tbody tr:nth-child(%d) input", row) }

func TestEachActionTakesOneSeveralOrAll(t *testing.T) {
	scheduled := func(t *testing.T, q *leaseq.Queue[string]) { send(t, q, "a b c d e f", leaseq.WithDelay(time.Hour)) }
	dead := func(t *testing.T, q *leaseq.Queue[string]) {
		for _, body := range "abcdef" {
			sendDead(t, q, string(body), "broken")
		}
	}
	for _, c := range []struct {
		action, state, rowButton, verb, ready string
		fill                                  func(*testing.T, *leaseq.Queue[string])
	}{
		{"run", "scheduled", ".run", "Made", "a b c d e f", scheduled},
		{"redrive", "dead", ".redrive", "Redrove", "a b c d e f", dead},
		{"cancel", "dead", ".danger", "Cancelled", "", dead},
	} {
		t.Run(c.action, func(t *testing.T) {
			b := newTab(t, admin.Config{})
			c.fill(t, b.addQueue("jobs"))
			act := func(button, count, left string) {
				t.Helper()
				if b.follow(button); c.action == "cancel" {
					b.expect(".dialog", count, "cannot be undone")
					b.follow("#confirm")
				}
				b.expect("#notice", c.verb+" "+count)
				b.follow(".crumb")
				b.expectValue(`document.querySelector("#notice")`, "null")
				b.follow("#tab-" + c.state)
				b.expectRows(left)
			}
			b.open("")
			b.follow("td." + c.state + " a")
			b.expectValue(`document.querySelector("#`+c.action+`-selected").disabled`, "true")
			b.do(click(box(3))) // which a row's own button must leave alone
			act("tbody tr:nth-child(2) "+c.rowButton, "1 message", "a c d e f")
			b.do(click(box(1)), click(box(3)))
			act("#"+c.action+"-selected", "2 messages", "c e f")
			b.follow(".summary a")
			act("#"+c.action, "1 message", "e f")
			act("#"+c.action+"-all", "2 messages", "")
			b.follow("#tab-ready")
			b.expectRows(c.ready)
		})
	}
}

func TestCancellingARunningMessageTellsItsHolder(t *testing.T) {
	b := newTab(t, admin.Config{})
	q := b.addQueue("jobs")
	send(t, q, "a")
	d, err := q.Receive(t.Context())
	check(t, err)
	b.open("queue?state=running")
	b.do(click("#select-all"))
	b.follow("#cancel-selected")
	b.follow("#confirm")
	if err := q.Delete(t.Context(), d.Receipt); !errors.Is(err, leaseq.ErrCancelled) {
		t.Error(err)
	}
}

func TestAnActionOnAMessageThatHasGoneSaysSo(t *testing.T) {
	b := newTab(t, admin.Config{})
	q := b.addQueue("jobs")
	id := sendDead(t, q, "a", "broken")
	b.open("details?id=" + id.String())
	check(t, q.Remove(t.Context(), id))
	b.evaluate("refresh()")
	b.expect("#stale", "no message has the ID")
	b.follow("#redrive")
	b.expect("#notice.bad", "Nothing has changed")
}

func TestPauseResumeAndPurge(t *testing.T) {
	b := newTab(t, admin.Config{})
	q := b.addQueue("jobs")
	send(t, q, "a b")
	b.open("queue")
	b.follow("#pause")
	b.expect("#notice", "Paused")
	b.follow(".brand")
	b.expect("#attention", "jobs", "paused")
	b.follow("#attention a")
	b.follow("#resume")
	b.follow("#purge")
	b.follow("#back")
	b.expectRows("a b")
	b.follow("#purge")
	b.follow("#confirm")
	b.expect("#notice", "Purged 2 messages")
	if s := q.Stats(); s.Paused || s.Active > 0 {
		t.Errorf("%+v", s)
	}
}

func TestSendingAndLookingUpByKeyboard(t *testing.T) {
	b := newTab(t, admin.Config{})
	q := b.addQueue("jobs")
	b.open("queue")
	b.leave(typeInto("#send", kb.Enter))
	b.leave(typeInto("textarea", "two"+kb.Enter+"lines"+kb.Tab+"soon"+kb.Enter))
	b.expect("#problem", "with a unit")
	b.leave(typeInto("[name=delay]", kb.End+strings.Repeat(kb.Backspace, 4)+kb.Tab+"3"+kb.Enter))
	m, err := q.Peek(t.Context())
	if check(t, err); m.Body != "two\nlines" || m.Priority != 3 {
		t.Errorf("%+v", m)
	}
	b.expect("#notice", m.ID.String())
	b.leave(typeInto("[type=search]", " "+strings.ToLower(m.ID.String())+kb.Enter))
	b.expect("#body", "two\nlines")
	b.leave(typeInto("[type=search]", "nothing"+kb.Enter))
	b.expect("#problem", "no message has the ID nothing")
}

func TestPagesOfMessagesAndOfQueues(t *testing.T) {
	b := newTab(t, admin.Config{})
	for i := range 101 {
		b.addQueue(fmt.Sprintf("q%03d", i))
	}
	send(t, b.addQueue("q100"), strings.Repeat("x ", 50)+"last")
	b.open("")
	b.follow("#next")
	b.expect("tbody", "q100")
	b.leave(typeInto("[name=filter]", "Q05"+kb.Enter))
	b.expectValue(`document.querySelectorAll("tbody tr").length`, "10")
	b.open("queue?queue=q100")
	b.follow("#next")
	b.expectRows("last")
}

func TestARefreshKeepsTheReadersPlace(t *testing.T) {
	b := newTab(t, admin.Config{})
	q := b.addQueue("jobs")
	send(t, q, strings.Repeat("x ", 40))
	b.open("queue")
	b.do(typeInto("[type=search]", "half typed"), chromedp.Focus(chromedp.CSS("#tab-dead")))
	b.evaluate("scrollTo(0, 300)")
	send(t, q, "new", leaseq.WithPriority(1))
	b.do(chromedp.WaitVisible(chromedp.CSS("tbody tr:nth-child(41)"))) // by the page's own timer
	b.expect(".summary a", "new")
	b.expectValue(`[scrollY, document.activeElement.id, document.querySelector("[type=search]").value]`, "300,tab-dead,half typed")

	b.do(click(box(1)))
	send(t, q, "newer", leaseq.WithPriority(1))
	b.evaluate("refresh()")
	b.expect("#tab-ready", "42")
	b.expectValue(`[document.querySelectorAll("tbody tr").length, document.querySelectorAll("tbody :checked").length]`, "41,1")

	b.server.CloseClientConnections()
	b.server.Close()
	b.evaluate("refresh()")
	b.expect("#stale", "cannot be reached")
}

func TestARefreshGivesThePageThatALoadWould(t *testing.T) {
	b := newTab(t, admin.Config{})
	const shape = `[...document.querySelectorAll("main :not(svg *, .axis *, .figures *, td *, .number)")].map((e) => e.nodeName + e.id).join()`
	for _, page := range []string{"", "queue?queue=jobs&state=dead"} {
		q := b.addQueue("jobs")
		b.open(page)
		for _, change := range []func(){
			func() { sendDead(t, q, "a", "broken"); b.addQueue("first") },
			func() { sendDead(t, q, "b", "worse"); check(t, q.Pause(t.Context())) },
			func() { check(t, q.Purge(t.Context())); b.dashboard.Remove("first") },
			func() { check(t, q.Close()) },
		} {
			change()
			b.evaluate("refresh()")
			refreshed := b.evaluate(shape)
			b.do(chromedp.Reload())
			b.expectValue(shape, refreshed)
		}
	}
}

func TestABrowserCanSignIn(t *testing.T) {
	b := newTab(t, admin.Config{Authorize: admin.BasicAuth("me", "secret")})
	q := b.addQueue("jobs")
	b.do(chromedp.Navigate(strings.Replace(b.server.URL, "://", "://me:secret@", 1) + "/ops/queues/queue"))
	send(t, q, "a")
	b.evaluate("refresh()")
	b.expectRows("a")
	b.follow("#pause")
	b.expect("#notice", "Paused")
}
