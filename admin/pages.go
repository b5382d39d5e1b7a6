package admin

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/leaseq/leaseq/internal/adminapi"
)

// A queueView is a queue's status as the templates need it.
type queueView struct {
	adminapi.Queue
	Ready, Dead   int
	OldestReady   time.Duration
	Paused        bool
	Backlog, Flow chart
}

func (s *status) view() queueView {
	return queueView{Queue: s.describe(), Ready: s.stats.Active, Dead: s.stats.Dead, OldestReady: s.stats.OldestActive, Paused: s.stats.Paused}
}

func (s *status) viewWithCharts() queueView {
	v := s.view()
	v.Backlog, v.Flow = s.charts()
	return v
}

const (
	queuesPerPage    = 100
	maxTroubledShown = 10
)

type overview struct {
	Total, Matching int // queues
	Counts          map[adminapi.State]int
	Troubled        []queueView
	MoreTroubled    int
	Queues          []queueView
	Filter          string
	OnlyTroubled    bool
	Previous, Next  string // links to other pages
}

func (h *Handler) overviewPage(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	all := readAll(r.Context(), h.sorted())
	o := overview{Total: len(all), Counts: map[adminapi.State]int{}, Filter: strings.TrimSpace(query.Get("filter")), OnlyTroubled: query.Has("trouble")}
	var troubled, matching []*status
	for i := range all {
		s := &all[i]
		for _, state := range adminapi.States {
			o.Counts[state] += s.count(state)
		}
		inTrouble := len(s.trouble()) > 0
		if inTrouble {
			troubled = append(troubled, s)
		}
		if (inTrouble || !o.OnlyTroubled) && strings.Contains(strings.ToLower(s.queue.name), strings.ToLower(o.Filter)) {
			matching = append(matching, s)
		}
	}
	slices.SortStableFunc(troubled, func(a, b *status) int { return a.severity() - b.severity() })
	for _, s := range troubled[:min(len(troubled), maxTroubledShown)] {
		o.Troubled = append(o.Troubled, s.view())
	}
	o.Matching, o.MoreTroubled = len(matching), len(troubled)-len(o.Troubled)

	from, _ := strconv.Atoi(query.Get("from")) // anything else gives the first page
	if from < 0 || from >= len(matching) {
		from = 0
	}
	for _, s := range matching[from:min(len(matching), from+queuesPerPage)] {
		o.Queues = append(o.Queues, s.viewWithCharts())
	}
	pageFrom := func(from int) string {
		query.Set("from", strconv.Itoa(from))
		return "./?" + query.Encode()
	}
	if from > 0 {
		o.Previous = pageFrom(max(0, from-queuesPerPage))
	}
	if from+queuesPerPage < len(matching) {
		o.Next = pageFrom(from + queuesPerPage)
	}
	return render(h, w, r, http.StatusOK, "overview", frame{Title: "Queues", Live: true}, o)
}

// severity is lowest for the worst trouble.
func (s *status) severity() int {
	return slices.Index([]adminapi.Trouble{adminapi.Damaged, adminapi.Unavailable, adminapi.DiskFull, adminapi.Paused, adminapi.DeadLetters}, s.trouble()[0])
}

type queuePage struct {
	queueView
	CanSend      bool
	Errors       adminapi.Errors
	State        adminapi.State
	Messages     []adminapi.Message
	Cursor, Next string
}

func (h *Handler) queuePage(w http.ResponseWriter, r *http.Request) error {
	s, err := h.status(r)
	state, errState := parseState(cmp.Or(r.URL.Query().Get("state"), string(adminapi.Ready)))
	if err := cmp.Or(err, errState); err != nil {
		return err
	}
	p := queuePage{queueView: s.viewWithCharts(), CanSend: s.queue.send != nil, State: state, Cursor: r.URL.Query().Get("cursor")}
	if s.err == nil {
		var page []message
		if page, p.Next, err = s.page(r.Context(), state, p.Cursor, pageSize); err != nil {
			return err
		}
		if p.Errors, err = s.commonErrors(r.Context()); err != nil {
			return err
		}
		p.Messages = previews(page)
	}
	return render(h, w, r, http.StatusOK, "queue", frame{Title: p.Name, Queue: p.Name, Live: true, Now: s.queue.now()}, p)
}

const maxBodyShown = 32 << 10

func (h *Handler) messagePage(w http.ResponseWriter, r *http.Request) error {
	q, m, err := h.lookUp(r)
	if err != nil {
		return err
	}
	return render(h, w, r, http.StatusOK, "message", frame{Title: "Message " + m.ID, Queue: q.name, Live: true, Now: q.now()}, m.withBody(maxBodyShown))
}

func (h *Handler) errorPage(w http.ResponseWriter, r *http.Request, failure error) {
	f := frame{Title: http.StatusText(statusOf(failure))}
	if q, err := h.find(r); err == nil && r.URL.Query().Has("queue") {
		f.Queue = q.name
	}
	if err := render(h, w, r, statusOf(failure), "error", f, failure.Error()); err != nil {
		http.Error(w, failure.Error(), statusOf(failure))
	}
}
