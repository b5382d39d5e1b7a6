package admin

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/leaseq/leaseq/internal/adminapi"
)

func replyJSON[V any](get func(*Handler, *http.Request) (V, error)) endpoint {
	return func(h *Handler, w http.ResponseWriter, r *http.Request) error {
		reply, err := get(h, r)
		if err == nil {
			writeJSON(w, http.StatusOK, reply)
		}
		return err
	}
}

func writeJSON[V any](w http.ResponseWriter, status int, reply V) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(reply) // it fails only if the client has gone
}

func (h *Handler) getQueues(r *http.Request) (adminapi.Queues, error) {
	reply := adminapi.Queues{Queues: []adminapi.Queue{}}
	queues, err := h.namedOrAll(r)
	for _, s := range readAll(r.Context(), queues) {
		reply.Queues = append(reply.Queues, s.describe())
	}
	return reply, err
}

// status returns that of the queue which a request names. The error is only about the name.
func (h *Handler) status(r *http.Request) (status, error) {
	q, err := h.find(r)
	if err != nil {
		return status{}, err
	}
	return q.read(r.Context()), nil
}

func (h *Handler) getErrors(r *http.Request) (adminapi.Errors, error) {
	s, err := h.status(r)
	if err != nil {
		return adminapi.Errors{}, err
	}
	return s.commonErrors(r.Context())
}

const (
	pageSize    = 50
	maxPageSize = 1000
	previewSize = 256 // bytes of each body in a list
)

func (h *Handler) getMessages(r *http.Request) (reply adminapi.Page, err error) {
	query := r.URL.Query()
	state, errState := parseState(cmp.Or(query.Get("state"), string(adminapi.Ready)))
	n, err := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(pageSize)))
	if err != nil || n < 1 || n > maxPageSize {
		return reply, invalid("the limit is %.40q; it must be from 1 to %d", query.Get("limit"), maxPageSize)
	}
	s, err := h.status(r)
	if err := cmp.Or(err, errState); err != nil {
		return reply, err
	}
	page, next, err := s.page(r.Context(), state, query.Get("cursor"), n)
	return adminapi.Page{Messages: previews(page), Next: next}, err
}

func previews(page []message) []adminapi.Message {
	shown := make([]adminapi.Message, len(page))
	for i := range page {
		shown[i] = page[i].withBody(previewSize)
	}
	return shown
}

func (h *Handler) getMessage(r *http.Request) (adminapi.Message, error) {
	_, m, err := h.lookUp(r)
	if err != nil {
		return adminapi.Message{}, err
	}
	return m.withBody(math.MaxInt), nil
}

func (h *Handler) downloadBody(w http.ResponseWriter, r *http.Request) error {
	_, m, err := h.lookUp(r)
	if err != nil {
		return err
	}
	c := m.body()
	if c.hidden {
		return refuse(http.StatusForbidden, "%s", c.note)
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", "attachment")
	_, _ = w.Write(c.data)
	return nil
}

func (h *Handler) postAPI(w http.ResponseWriter, r *http.Request, action string) error {
	q, err := h.findOpen(r)
	if err != nil {
		return err
	}
	o, err := readOrder(r, action)
	if err != nil {
		return err
	}
	result, err := actions[action](q, r.Context(), o)
	if err == nil {
		writeJSON(w, http.StatusOK, result)
	}
	return err
}

// readOrder refuses whatever the action does not take. A filter that was ignored could cost every message.
func readOrder(r *http.Request, action string) (o order, err error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if delete(query, "queue"); err != nil || len(query) > 0 {
		return o, invalid("the query of a POST can name only the queue; the rest goes in its body")
	}
	switch action {
	case "send":
		err = decodeStrictly(r.Body, &o.Send)
	case "run-now", "redrive", "cancel":
		err = decodeStrictly(r.Body, &o.Selection)
	default:
		err = decodeStrictly(r.Body, new(struct{}))
	}
	if err != nil && !errors.Is(err, errEmptyJSON) {
		return o, invalid("the request's body is not a JSON object that %s takes: %w", action, err)
	}
	return o, nil
}

func (h *Handler) backUp(w http.ResponseWriter, r *http.Request) error {
	q, err := h.findOpen(r)
	switch {
	case err != nil:
		return err
	case h.cfg.HideBodies:
		return refuse(http.StatusForbidden, "this dashboard hides bodies, and a backup would have them")
	case q.exporter == nil:
		return refuse(http.StatusNotImplemented, "only a queue in a file or in PostgreSQL can be backed up")
	}
	if _, err := q.Counts(r.Context()); err != nil {
		return err
	}
	w.Header().Set("Content-Type", adminapi.BackupType)
	out := bufio.NewWriterSize(impatientWriter{w}, 64<<10)
	if adminapi.WriteBackup(r.Context(), out, q.exporter) == nil {
		_ = out.Flush() // the client can tell a stream that is cut short
	}
	return nil
}

// An impatientWriter gives each write a minute, in place of the server's limit on the whole
// reply. A backup may be long, but a client that has stalled must not keep its snapshot.
type impatientWriter struct{ http.ResponseWriter }

func (w impatientWriter) Write(data []byte) (int, error) {
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(time.Minute)) // not every writer has deadlines
	return w.ResponseWriter.Write(data)
}
