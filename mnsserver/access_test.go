package mnsserver_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/leaseq/leaseq/internal/mns"
	"github.com/leaseq/leaseq/mnsserver"
)

var keys = map[string]string{"id": "secret"}

func TestWithKeysARequestNeedsAValidSignatureAndACurrentDate(t *testing.T) {
	f := start(t, mnsserver.Config{Keys: keys, Clock: clock.NewMock()})
	signed := func(id, secret string, date time.Time) reply {
		r := request(t.Context(), "POST "+messages, message("a"), "Date: "+date.UTC().Format(http.TimeFormat))
		mns.Sign(r, id, secret)
		return f.serve(r)
	}
	f.do("POST "+messages, message("a")).fails(400, "MissingAuthorizationHeader")
	f.do("GET /queues/missing", "").fails(400, "MissingAuthorizationHeader")
	signed("other", "", time.Now()).fails(403, "InvalidAccessKeyId")
	signed("id", "wrong", time.Now()).fails(403, "SignatureDoesNotMatch")
	signed("id", "secret", time.Unix(0, 0)).fails(408, "TimeExpired") // the mock's time
	signed("id", "secret", time.Now()).is(201)
	equal(t, "sent", f.q.Stats().Totals.Sent, 1)
}

func TestWithoutKeysAWebPageIsRefusedAndCannotReceive(t *testing.T) {
	f := start(t, mnsserver.Config{})
	f.send("private")
	for name, headers := range map[string][]string{
		"an image on another site":       {"Sec-Fetch-Site: cross-site"},
		"a page on another local port":   {"Sec-Fetch-Site: same-site"},
		"a form in an old browser":       {"Origin: https://example.com"},
		"a sandboxed frame":              {"Origin: null"},
		"an image in an old browser":     {"Referer: https://example.com/"},
		"an image from 0.0.0.0":          {"Host: 0.0.0.0:8080"},
		"a rebound name":                 {"Host: example.com:8080", "Origin: http://example.com:8080"},
		"a rebound name posing as local": {"Host: localhost.example.com", "Authorization: MNS a:b", "x-mns-date: now"},
	} {
		t.Run(name, func(t *testing.T) {
			f := fixture{f.Server, t, f.q}
			f.do("GET "+messages, "", headers...).fails(403, "AccessDenied")
			f.do("POST "+messages, message("a"), headers...).fails(403, "AccessDenied")
		})
	}
	equal(t, "Active", f.q.Stats().Active, 1)
}

func TestWithoutKeysCurlAndEverySDKAreServed(t *testing.T) {
	f := start(t, mnsserver.Config{})
	for _, headers := range [][]string{
		{},
		{"Host: localhost:8080"},
		{"Host: [::1]:8080"},
		{"Sec-Fetch-Mode: cors"}, // Node's fetch
		{"Sec-Fetch-Site: none"}, // typed into the address bar
		{"Host: leaseq:8080", "Date: Mon, 02 Mar 2026 10:00:00 GMT", "Authorization: MNS4-HMAC-SHA256 anything"},
	} {
		f.do("GET /queues/q", "", headers...).is(200)
	}
}
