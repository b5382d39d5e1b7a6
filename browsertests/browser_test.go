package browsertests

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/admin"
)

// browser is the Chromium that the tests share. It is nil if there is none.
var browser context.Context

func TestMain(m *testing.M) {
	if path, err := exec.LookPath("chromium"); err == nil {
		// chromedp turns the sandbox off only for root, as whom Chromium would not start otherwise.
		allocator, stopAllocator := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
			chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true))...)
		defer stopAllocator()
		var stop context.CancelFunc
		browser, stop = chromedp.NewContext(allocator)
		defer stop()
		if err := chromedp.Do(browser); err != nil {
			panic(err)
		}
	}
	m.Run()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A tab shows a dashboard that is served under a prefix.
type tab struct {
	t         *testing.T
	ctx       context.Context
	dashboard *admin.Handler
	server    *httptest.Server
}

// newTab fails the test on any exception, and on anything that the content security policy blocks.
func newTab(t *testing.T, cfg admin.Config) *tab {
	if browser == nil && os.Getenv("LEASEQ_REQUIRE_CHROMIUM") == "1" {
		t.Fatal("chromium is not on the PATH")
	} else if browser == nil {
		t.Skip("chromium is not on the PATH")
	}
	if cfg.Authorize == nil {
		cfg.Authorize = admin.LoopbackOnly
	}
	dashboard, err := admin.New(cfg)
	check(t, err)
	mux := http.NewServeMux()
	mux.Handle("/ops/queues/", dashboard)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)

	ctx, closeTab := chromedp.NewContext(browser)
	console, read := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(read)
		for m, err := range console {
			if err == nil && !strings.Contains(m.Text, "Failed to load resource") { // which some tests bring about
				t.Errorf("the console says: %s", m.Text)
			}
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, 90*time.Second)
	t.Cleanup(func() { cancel(); closeTab(); <-read })
	b := &tab{t, ctx, dashboard, server}
	b.do(chromedp.EmulateViewport(1280, 800))
	return b
}

func (b *tab) addQueue(name string) *leaseq.Queue[string] {
	q, err := leaseq.New[string](leaseq.Config{VisibilityTimeout: time.Hour})
	check(b.t, err)
	b.t.Cleanup(func() { _ = q.Close() })
	admin.Add(b.dashboard, name, q)
	return q
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	check(b.t, chromedp.Do(b.ctx, steps...))
}

func (b *tab) open(page string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.server.URL + "/ops/queues/" + page))
}

// leave takes steps that lead to another page, and waits for that.
func (b *tab) leave(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	_, err := chromedp.RunResponse(b.ctx, steps...)
	check(b.t, err)
}

func click(selector string) chromedp.Action[chromedp.Void] {
	return chromedp.Click(chromedp.CSS(selector))
}

func typeInto(selector, text string) chromedp.Action[chromedp.Void] {
	return chromedp.SendKeys(chromedp.CSS(selector), text)
}

func (b *tab) follow(selector string) {
	b.t.Helper()
	b.leave(click(selector))
}

func (b *tab) evaluate(script string) string {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("(async () => String(await ("+script+")))()", chromedp.EvalAwaitPromise))
	check(b.t, err)
	return result
}

func (b *tab) expectValue(script, want string) {
	b.t.Helper()
	if got := b.evaluate(script); got != want {
		b.t.Fatalf("%s is %q, want %q", script, got, want)
	}
}

// expect checks that an element has each piece of text.
func (b *tab) expect(selector string, pieces ...string) {
	b.t.Helper()
	text := b.evaluate(fmt.Sprintf("document.querySelector(%q)?.textContent", selector))
	for _, piece := range pieces {
		if !strings.Contains(text, piece) {
			b.t.Fatalf("%s lacks %q: %s", selector, piece, strings.Join(strings.Fields(text), " "))
		}
	}
}

// expectRows checks the bodies in the list of messages.
func (b *tab) expectRows(want string) {
	b.t.Helper()
	b.expectValue(`[...document.querySelectorAll(".summary a")].map((a) => a.textContent).join(" ")`, want)
}

func send(t *testing.T, q *leaseq.Queue[string], bodies string, opts ...leaseq.SendOption) {
	for body := range strings.FieldsSeq(bodies) {
		_, err := q.Send(t.Context(), body, opts...)
		check(t, err)
	}
}

func sendDead(t *testing.T, q *leaseq.Queue[string], body, reason string, opts ...leaseq.SendOption) leaseq.ID {
	_, err := q.Send(t.Context(), body, append(opts, leaseq.WithPriority(1))...)
	check(t, err)
	d, err := q.Receive(t.Context(), leaseq.WithWait(0))
	check(t, err)
	check(t, q.DeadLetter(t.Context(), d.Receipt, reason))
	return d.ID
}
