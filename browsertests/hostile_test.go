package browsertests

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/admin"
)

const markup = `"'></pre></textarea></title><img id=planted src=x onerror=alert(1)><script>alert(1)</script>../?a=b&c#%2F{{.}}\`

func TestHostileTextStaysTextOnEveryPage(t *testing.T) {
	b := newTab(t, admin.Config{})
	b.addQueue("other")
	sendDead(t, b.addQueue(markup), markup, markup, leaseq.WithGroup(markup), leaseq.WithDedupKey(markup), leaseq.WithAttributes(map[string]string{"name": markup}))
	shows := func(selectors ...string) {
		t.Helper()
		for _, selector := range selectors {
			b.expect(selector, markup)
		}
		b.expectValue(`[document.querySelector("#planted"), document.scripts.length]`, ",1")
	}
	b.open("")
	b.evaluate("refresh()")
	shows("#attention", "tbody th")
	b.follow("#attention a")
	b.evaluate("refresh()")
	shows("title", "h1", "#errors", ".summary a", ".summary .muted", ".summary .error")
	b.follow(".summary a")
	shows("#body", "#last-error", "#details", "#attributes")
	b.follow("#cancel")
	shows(".dialog")
	b.follow("#confirm")
	b.follow("#send")
	b.do(typeInto("textarea", markup), typeInto("[name=delay]", "<b id=planted>"))
	b.follow("#submit")
	shows("textarea")
	b.leave(typeInto("[type=search]", "<b/id=planted>\r"))
	b.expect("#problem", "<b/id=planted>")
	shows()
}

func TestAnotherSiteCannotMakeAChange(t *testing.T) {
	b := newTab(t, admin.Config{})
	q := b.addQueue("jobs")
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(`<!doctype html><form method=post action="` + b.server.URL + `/ops/queues/api/pause"><button>Go</button></form>`))
	}))
	defer other.Close()
	b.do(chromedp.Navigate(other.URL))
	b.follow("button")
	if b.expect("body", "cross-origin"); q.Stats().Paused {
		t.Error("the queue was paused")
	}
}

func TestPrometheusReadsTheMetricsWhateverTheQueuesNames(t *testing.T) {
	dashboard, err := admin.New(admin.Config{Authorize: func(*http.Request) error { return nil }})
	check(t, err)
	names := map[string]float64{"jobs": 1, markup: 2, "a\"} 1\nplanted{b=\"\\n": 3, "é\t\r\x00": 4}
	for name, n := range names {
		q, err := leaseq.New[string](leaseq.Config{})
		check(t, err)
		defer q.Close()
		send(t, q, strings.Repeat("m ", int(n)))
		admin.Add(dashboard, name, q)
	}
	dashboard.AddUnavailable("not UTF-8 \xff", nil)
	reply := httptest.NewRecorder()
	dashboard.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if format := expfmt.ResponseFormat(reply.Header()); format.FormatType() != expfmt.TypeTextPlain {
		t.Errorf("the format is %q", format)
	}
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(reply.Body)
	check(t, err)
	if len(families) != 8 || len(families["leaseq_up"].GetMetric()) != 5 || len(families["leaseq_messages"].GetMetric()) != 4*6 {
		t.Fatal(families)
	}
	for _, m := range families["leaseq_events_total"].GetMetric() {
		if name, event := m.GetLabel()[0].GetValue(), m.GetLabel()[1].GetValue(); event == "sent" && m.GetCounter().GetValue() == names[name] {
			delete(names, name)
		}
	}
	if len(names) > 0 {
		t.Errorf("these queues have no count, or a wrong one: %v", names)
	}
}
