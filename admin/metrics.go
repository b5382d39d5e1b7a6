package admin

import (
	"bufio"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/leaseq/leaseq/internal/adminapi"
)

// A metric's samples function calls add for each sample of a queue, with any label besides the queue's.
type metric struct {
	name, kind, help string
	samples          func(s *status, add func(label string, value float64))
}

func gauge(name, help string, value func(*status) float64) metric {
	return metric{name, "gauge", help, func(s *status, add func(string, float64)) { add("", value(s)) }}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// upMetric is the only one that a queue has if its counts cannot be read.
const upMetric = "leaseq_up"

var metrics = []metric{
	gauge(upMetric, "1 if the queue answers, and 0 if it is damaged, closed or out of reach.", func(s *status) float64 { return oneIf(s.err == nil) }),
	{"leaseq_messages", "gauge", "Messages in the queue, by state.", func(s *status, add func(string, float64)) {
		for _, state := range adminapi.States {
			add(`,state="`+string(state)+`"`, float64(s.count(state)))
		}
	}},
	gauge("leaseq_oldest_ready_age_seconds", "The longest that a ready message has waited.", func(s *status) float64 { return s.stats.OldestActive.Seconds() }),
	gauge("leaseq_paused", "1 if the queue is paused.", func(s *status) float64 { return oneIf(s.stats.Paused) }),
	gauge("leaseq_disk_full", "1 if sends fail because the queue's disk is full.", func(s *status) float64 { return oneIf(s.stats.DiskFull) }),
	gauge("leaseq_waiting_receivers", "Receivers in this process that wait for a message.", func(s *status) float64 { return float64(s.stats.Waiting) }),
	gauge("leaseq_waiting_senders", "Senders in this process that wait for room.", func(s *status) float64 { return float64(s.stats.WaitingSenders) }),
	{"leaseq_events_total", "counter", "What has happened to the queue's messages, by event.", func(s *status, add func(string, float64)) {
		for event, n := range s.totals() {
			add(`,event="`+event+`"`, float64(n))
		}
	}},
}

// The text format has these three escapes in a label's value, and no others.
var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func (h *Handler) metrics(w http.ResponseWriter, r *http.Request) error {
	all := readAll(r.Context(), h.sorted())
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	out := bufio.NewWriter(w)
	for _, m := range metrics {
		fmt.Fprintf(out, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", m.name, m.help, m.kind)
		for i := range all {
			if s := &all[i]; s.err == nil || m.name == upMetric {
				name := labelEscapes.Replace(s.queue.name)
				m.samples(s, func(label string, value float64) {
					fmt.Fprintf(out, "%s{queue=\"%s\"%s} %s\n", m.name, name, label, strconv.FormatFloat(value, 'f', -1, 64))
				})
			}
		}
	}
	_ = out.Flush() // it fails only if the client has gone
	return nil
}
