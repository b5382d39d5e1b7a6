package admin

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/adminapi"
	"github.com/leaseq/leaseq/internal/human"
)

// listingOf is the listing that has the messages of each state.
var listingOf = map[adminapi.State]leaseq.State{
	adminapi.Ready: leaseq.Active, adminapi.Running: leaseq.Inactive, adminapi.Dead: leaseq.Dead,
	adminapi.Scheduled: leaseq.Delayed, adminapi.Retrying: leaseq.Delayed, adminapi.Blocked: leaseq.Delayed,
}

func parseState(text string) (adminapi.State, error) {
	state := adminapi.State(strings.ToLower(strings.TrimSpace(text)))
	if !slices.Contains(adminapi.States, state) {
		return "", invalid("the state is %.40q; it must be one of %v", text, adminapi.States)
	}
	return state, nil
}

// A listing reads whole bodies, which may be large. So it goes in steps, which grow while they are quick.
const (
	firstStep = 4
	maxStep   = 256
	slowStep  = 4 * time.Millisecond // more than the quickest, which may be mostly a round trip

	// pageTime bounds a page, so that it is quick however many messages there are and however large.
	pageTime = 25 * time.Millisecond
)

var firstCursors = map[adminapi.State]string{adminapi.Retrying: leaseq.OnlyRetrying, adminapi.Blocked: leaseq.OnlyBlocked}

// page returns up to n messages in a state. It returns fewer if its time runs out, and next then says where to go on.
func (q *queue) page(ctx context.Context, state adminapi.State, cursor string, n int, budget time.Duration) (page []message, next string, err error) {
	cursor = cmp.Or(cursor, firstCursors[state])
	for step, quickest := firstStep, time.Duration(math.MaxInt64); ; {
		start := time.Now()
		listed, next, err := q.listUpTo(ctx, state, cursor, step, n-len(page))
		if err != nil {
			return nil, "", err
		}
		for _, m := range listed {
			switch m.State {
			case state:
				page = append(page, m)
			case adminapi.Blocked: // they come after the scheduled ones
				return page, "", nil
			}
		}
		took := time.Since(start)
		if quickest = min(quickest, took); took-quickest < slowStep && step < maxStep {
			step *= 4
			took -= quickest // so that a distant database still fills a page
		}
		if cursor, budget = next, budget-took; next == "" || len(page) >= n || budget <= 0 {
			return page, next, nil
		}
	}
}

// listUpTo lists n messages, or fewer so that no more than wanted are in the state. A cursor is only to be had for the end of a list.
func (q *queue) listUpTo(ctx context.Context, state adminapi.State, cursor string, n, wanted int) ([]message, string, error) {
	if state != adminapi.Scheduled { // which alone shares its listing
		n = min(n, wanted)
	}
	listed, next, err := q.list(ctx, listingOf[state], cursor, n)
	found := 0
	for i := range listed {
		if listed[i].State != state {
			continue
		}
		if found++; found > wanted {
			return q.listUpTo(ctx, state, cursor, i, wanted)
		}
	}
	return listed, next, err
}

// page is queue.page for a queue with known counts, which can save a long search for messages that are not there.
func (s *status) page(ctx context.Context, state adminapi.State, cursor string, n int) (page []message, next string, err error) {
	if s.err != nil || s.count(state) == 0 {
		return nil, "", s.err
	}
	if page, next, err = s.queue.page(ctx, state, cursor, min(n, s.count(state)), pageTime); cursor == "" && len(page) == s.count(state) {
		next = ""
	}
	return page, next, err
}

// lookUp finds the message that a request names. Without a queue's name, it asks every queue.
func (h *Handler) lookUp(r *http.Request) (*queue, message, error) {
	id, errID := parseID(r.URL.Query().Get("id"))
	queues, err := h.namedOrAll(r)
	if err := cmp.Or(errID, err); err != nil {
		return nil, message{}, err
	}
	var failure error
	for _, q := range queues {
		var m message
		if err = q.unavailable; err == nil {
			m, err = q.get(r.Context(), id)
		}
		switch {
		case err == nil:
			return q, m, nil
		case errors.Is(err, leaseq.ErrNotFound):
		case len(queues) == 1 || q.unavailable == nil && !errors.Is(err, leaseq.ErrClosed): // it may be there
			failure = err
		}
	}
	return nil, message{}, cmp.Or(failure, refuse(http.StatusNotFound, "no message has the ID %s; it may have been handled or cancelled, or have expired", id))
}

var nativeID = regexp.MustCompile(`^\s*[[:xdigit:]]{32}\s*$`)

// parseID takes hex digits in either case.
func parseID(text string) (leaseq.ID, error) {
	if nativeID.MatchString(text) {
		text = strings.ToUpper(text)
	}
	id, err := leaseq.ParseID(text)
	if err == nil && id.IsZero() {
		err = invalid("the message's ID is missing")
	}
	return id, err
}

const (
	maxErrorsSampled = 2000 // of each state
	maxErrorsShown   = 10
)

// commonErrors counts the last errors of the dead and the retrying messages, or of as many as there is time for.
func (s *status) commonErrors(ctx context.Context) (adminapi.Errors, error) {
	found := adminapi.Errors{Failed: s.stats.Dead + s.stats.Retrying}
	byPattern := map[string]adminapi.ErrorCount{}
	for _, state := range []adminapi.State{adminapi.Dead, adminapi.Retrying} {
		if s.count(state) == 0 {
			continue
		}
		page, _, err := s.queue.page(ctx, state, "", maxErrorsSampled, pageTime/4)
		if err != nil {
			return found, err
		}
		for i := range page {
			countError(byPattern, &page[i].Message)
		}
		found.Sampled += len(page)
	}
	found.Failed = max(found.Failed, found.Sampled) // more may have failed since the count
	found.Errors = slices.AppendSeq([]adminapi.ErrorCount{}, maps.Values(byPattern))
	slices.SortFunc(found.Errors, func(a, b adminapi.ErrorCount) int { return cmp.Or(b.Count-a.Count, cmp.Compare(a.Error, b.Error)) })
	found.Errors = found.Errors[:min(len(found.Errors), maxErrorsShown)]
	return found, s.err
}

func countError(byPattern map[string]adminapi.ErrorCount, m *adminapi.Message) {
	text, _, _ := strings.Cut(m.LastError, "\n")
	if text = human.Cut(text, 300); text == "" { // it was snoozed
		return
	}
	pattern := withoutIDs(text)
	alike, seen := byPattern[pattern]
	if !seen {
		alike = adminapi.ErrorCount{Error: text, ExampleID: m.ID}
	} else if alike.Error != text {
		alike.Error = pattern
	}
	alike.Count++
	byPattern[pattern] = alike
}

// withoutIDs masks each word that has a digit and four or more characters. So errors that
// differ only in an ID, a time or an address are counted together, but those with different HTTP statuses are not.
func withoutIDs(text string) string {
	words := strings.Split(text, " ")
	for i, word := range words {
		if core := strings.Trim(word, `.,:;()[]"'`); len(core) >= 4 && strings.ContainsAny(core, "0123456789") {
			words[i] = strings.Replace(word, core, "…", 1)
		}
	}
	return strings.Join(words, " ")
}
