package admin_test

import (
	"encoding/json"
	"html"
	"net/http"
	"strings"
	"testing"

	"github.com/leaseq/leaseq/admin"
	"github.com/leaseq/leaseq/internal/adminapi"
)

// shown returns the page of a message with that body, as a browser would read it.
func shown[T any](t *testing.T, body T) string {
	s, q := withQueue[T](t, admin.Config{})
	sent, err := q.Send(t.Context(), body)
	check(t, err)
	s.text("queue")
	return html.UnescapeString(s.text("details?id=" + sent.ID.String()))
}

type panicky struct{}

func (panicky) MarshalJSON() ([]byte, error) { panic("no") }

func TestABodyIsShownInTheFormThatSuitsIt(t *testing.T) {
	type name string
	contains(t, shown(t, struct{ A []string }{[]string{"<b>"}}), "{\n  \"A\": [\n    \"<b>\"\n  ]\n}")
	contains(t, shown(t, `{"big":12345678901234567890}`), "{\n  \"big\": 12345678901234567890\n}")
	contains(t, shown(t, json.RawMessage(`[1]`)), "[\n  1\n]")
	contains(t, shown(t, name("two\nlines \x1b[2J \u202e")), "two\nlines \\x1b[2J \\u202e")
	contains(t, shown(t, []byte("\x89PNG")), "00000000  89 50 4e 47")
	contains(t, shown(t, ""), "The body is empty")
	contains(t, shown(t, func() {}), "cannot be shown")
	contains(t, shown(t, panicky{}), "panicked")
	contains(t, shown(t, "x"+strings.Repeat("é", 30_000)), "60,001 bytes", "only the start", "éé</pre>")
	if nested := strings.Repeat("[", 9000) + strings.Repeat("]", 9000); len(shown(t, nested)) > 2*len(nested) {
		t.Error("deeply nested JSON was indented")
	}
}

func TestABodyThatItsHandlerMayBeChangingIsNotRead(t *testing.T) {
	s, q := withQueue[struct{ Args map[string]int }](t, admin.Config{})
	id := call[adminapi.Result](s, "POST api/send", `{"body":{"Args":{"n":1}}}`).ID
	equal(t, s.text("api/body?id="+id), `{"Args":{"n":1}}`)
	check(t, errOf(q.Receive(t.Context())))
	equal(t, call[adminapi.Message](s, "GET api/message?id="+id, "").Body.Format, adminapi.Hidden)
}

func TestATestMessageMustFitTheQueuesType(t *testing.T) {
	type email struct{ To string }
	s, q := withQueue[email](t, admin.Config{})
	contains(t, html.UnescapeString(s.text("compose")), `"To": ""`)
	for body, cause := range map[string]string{`{"Too":"a"}`: "unknown field", `hello`: "invalid character", ``: "empty", `{}{}`: "more after"} {
		page := html.UnescapeString(s.do(http.StatusBadRequest, "POST change?action=send", "group=kept&body="+body).Body.String())
		contains(t, page, cause, `value="kept"`, body+"</textarea>")
	}
	s.do(http.StatusSeeOther, "POST change?action=send", `body={"To":"a"}&priority=2&group=g`)
	m, err := q.Peek(t.Context())
	check(t, err)
	equal(t, m.Body.To+m.Group, "ag")
	equal(t, m.Priority, 2)
	equal(t, q.Stats().Totals.Sent, 1)
}
