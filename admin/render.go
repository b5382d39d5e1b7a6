package admin

import (
	"bytes"
	"embed"
	"html/template"
	"net/http"
	"sync"
	"time"

	"github.com/leaseq/leaseq/internal/adminapi"
	"github.com/leaseq/leaseq/internal/human"
)

//go:embed templates
var templateFiles embed.FS

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"count": human.Count[int], "messages": human.Messages, "rate": human.Rate, "duration": human.Duration, "relative": human.Relative,
		"line": human.Line, "lines": human.Lines, "cut": human.Cut, "link": link,
		"states": func() []adminapi.State { return adminapi.States },
		"exact":  func(t time.Time) string { return t.Format("2006-01-02 15:04:05.000 MST") },
		"iso":    func(t time.Time) string { return t.Format(time.RFC3339Nano) },
		"whole":  func(n float64) int { return int(n) },
		"at":     func(t, now time.Time) moment { return moment{t, now} },
	}).ParseFS(templateFiles, "templates/*.html"))
})

// A moment is a time, and the present that it is shown relative to.
type moment struct{ Time, Now time.Time }

// A frame is what every page has.
type frame struct {
	Title     string
	Queue     string    // that the page is about, if any
	Live      bool      // the page refreshes itself
	Now       time.Time // on the queue's clock
	CanChange bool
	Notice    notice
}

// render writes a whole page, or else nothing.
func render[V any](h *Handler, w http.ResponseWriter, r *http.Request, status int, name string, f frame, content V) error {
	f.CanChange, f.Notice = !h.cfg.ReadOnly, takeNotice(w, r)
	var html bytes.Buffer
	if err := templates().ExecuteTemplate(&html, name+".html", struct {
		frame
		Page V
	}{f, content}); err != nil {
		return refusal{http.StatusInternalServerError, err}
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = html.WriteTo(w) // it fails only if the client has gone
	return nil
}
