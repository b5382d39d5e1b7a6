package admin

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/leaseq/leaseq/internal/adminapi"
	"github.com/leaseq/leaseq/internal/human"
)

// postForm makes a change for a page. A form's query has the action and the queue, and says where to go back to:
// the state and the cursor of a list, or else the ID of a message.
func (h *Handler) postForm(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	action := query.Get("action")
	q, err := h.findOpen(r)
	if err != nil {
		return err
	}
	if actions[action] == nil {
		return invalid("there is no action %.40q", action)
	}
	if err := r.ParseForm(); err != nil {
		return invalid("the form cannot be read: %w", err)
	}
	if action == "send" {
		return h.postSend(w, r, q)
	}
	o := order{Selection: adminapi.Selection{IDs: r.PostForm["id"], All: adminapi.State(r.PostForm.Get("all"))}}
	list := link("queue", "queue", q.name, "state", query.Get("state"), "cursor", query.Get("cursor"))
	back := list
	if query.Has("message") {
		back = link("details", "queue", q.name, "id", query.Get("message"))
	}
	if destroys := action == "purge" || action == "cancel" && (o.All != "" || len(o.IDs) > 0); destroys {
		if !r.PostForm.Has("confirmed") {
			return h.confirmPage(w, r, q, confirmation{Action: action, Selection: o.Selection, Back: back})
		}
		back = list
	}
	result, err := actions[action](q, r.Context(), o)
	switch {
	case err != nil:
		setNotice(w, notice{Failed: true, Text: "That did not work: " + err.Error()})
	case result.Changed == 0 && result.Skipped > 0:
		setNotice(w, notice{Failed: true, Text: "Nothing has changed: " + result.Reasons[0]})
		back = list
	default:
		setNotice(w, notice{Text: result.Summary})
	}
	redirect(w, back)
	return nil
}

type confirmation struct {
	adminapi.Selection
	Action       string
	Count        int
	Target, Back string // links
}

func (h *Handler) confirmPage(w http.ResponseWriter, r *http.Request, q *queue, c confirmation) error {
	s := q.read(r.Context())
	c.Count, c.Target = len(c.IDs), formRoute+"?"+r.URL.Query().Encode()
	if c.Action == "purge" {
		c.Count = s.stored()
	} else if c.All != "" {
		c.Count = s.count(c.All)
	}
	if s.err != nil {
		return s.err
	}
	return render(h, w, r, http.StatusOK, "confirm", frame{Title: "Confirm", Queue: q.name}, c)
}

type sendForm struct {
	Body, Delay, Priority, Group string
	IsJSON                       bool
	Error                        string
}

func (h *Handler) sendPage(w http.ResponseWriter, r *http.Request) error {
	q, err := h.findOpen(r)
	switch {
	case err != nil:
		return err
	case h.cfg.ReadOnly:
		return errReadOnly
	case q.send == nil:
		return errNoSend
	}
	return h.renderSend(w, r, http.StatusOK, q, sendForm{Body: adminapi.NewBody([]byte(q.exampleBody), maxBodyShown).LaidOut()})
}

func (h *Handler) renderSend(w http.ResponseWriter, r *http.Request, status int, q *queue, f sendForm) error {
	f.IsJSON = q.exampleBody != ""
	return render(h, w, r, status, "send", frame{Title: "Send a message", Queue: q.name}, f)
}

// postSend shows the form again if the send fails, so that nothing has to be typed twice.
func (h *Handler) postSend(w http.ResponseWriter, r *http.Request, q *queue) error {
	field := func(name string) string { return strings.TrimSpace(r.PostForm.Get(name)) }
	f := sendForm{Delay: field("delay"), Priority: field("priority"), Group: field("group")}
	f.Body = strings.ReplaceAll(r.PostForm.Get("body"), "\r\n", "\n") // a browser sends every line break as CR LF
	var result adminapi.Result
	priority, err := strconv.Atoi(cmp.Or(f.Priority, "0"))
	if err != nil {
		err = invalid("the priority is %.40q; it must be a whole number", f.Priority)
	} else {
		result, err = q.sendMessage(r.Context(), order{Send: adminapi.Send{BodyBase64: append([]byte{}, f.Body...), Delay: f.Delay, Priority: priority, Group: f.Group}})
	}
	if err != nil {
		f.Error = err.Error()
		return h.renderSend(w, r, statusOf(err), q, f)
	}
	setNotice(w, notice{Text: result.Summary})
	redirect(w, link("queue", "queue", q.name))
	return nil
}

// link returns a relative URL. Its parameters are names and values in turn, and it leaves out the empty ones.
func link(page string, parameters ...string) string {
	query := url.Values{}
	for i := 0; i+1 < len(parameters); i += 2 {
		if parameters[i+1] != "" {
			query.Set(parameters[i], parameters[i+1])
		}
	}
	return page + "?" + query.Encode()
}

// A notice tells the next page what an action did. It goes in a cookie, so that any replica can show it and no link can forge it.
type notice struct {
	Text   string
	Failed bool
}

const (
	noticeCookie = "leaseq-notice"
	failedMark   = "!"
)

func setNotice(w http.ResponseWriter, n notice) {
	value := base64.RawURLEncoding.EncodeToString([]byte(human.Cut(n.Text, 1000)))
	if n.Failed {
		value = failedMark + value
	}
	http.SetCookie(w, &http.Cookie{Name: noticeCookie, Value: value, MaxAge: 60, HttpOnly: true, SameSite: http.SameSiteStrictMode})
}

// takeNotice returns the notice once. It leaves it to the page that is being opened, and not to one that refreshes itself.
func takeNotice(w http.ResponseWriter, r *http.Request) notice {
	cookie, err := r.Cookie(noticeCookie)
	if err != nil || r.Header.Get("Leaseq-Refresh") != "" {
		return notice{}
	}
	http.SetCookie(w, &http.Cookie{Name: noticeCookie, MaxAge: -1})
	value, failed := strings.CutPrefix(cookie.Value, failedMark)
	text, _ := base64.RawURLEncoding.DecodeString(value) // a value that is not ours gives little or no text
	return notice{string(text), failed}
}
