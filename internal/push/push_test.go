package push

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

func TestAPushGoesOnlyToAnAddressThatIsAllowedWhenItIsDialled(t *testing.T) {
	var arrived atomic.Int64
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { arrived.Add(1) }))
	defer receiver.Close()
	for entries, want := range map[string]bool{"": false, "127.0.0.2 127.1.0.0/16": false, "127.0.0.1": true, "[::ffff:127.0.0.1]": true, "LocalHost.": true} {
		hosts, err := ParseHosts(strings.Fields(entries))
		if err != nil {
			t.Fatal(err)
		}
		p := New(hosts)
		for _, host := range []string{"127.0.0.1", "localhost", "[::ffff:127.0.0.1]"} {
			err := p.Post(t.Context(), Request{Endpoint: strings.Replace(receiver.URL, "127.0.0.1", host, 1) + "?token=secret"})
			if got := arrived.Swap(0) == 1; got != want || (err == nil) != want || !want && (!strings.Contains(err.Error(), "allowPush") || strings.Contains(err.Error(), "secret")) {
				t.Errorf("with %q allowed, a push to %s: arrived = %v, error %v", entries, host, got, err)
			}
		}
		p.Close()
	}
}

func TestAnEntryThatIsNoHostIsRefused(t *testing.T) {
	for _, entry := range []string{"", "*", "*.example", "http://localhost", "localhost:80", "127.0.0.1:80", "127.0.0.256", "127.0.0.1/33"} {
		if _, err := ParseHosts([]string{entry}); err == nil {
			t.Errorf("%q is accepted", entry)
		}
	}
}

func TestHeadersAreSpeltAsTheSampleReceiversExpect(t *testing.T) {
	r, err := newRequest(Request{Endpoint: "http://localhost", Header: map[string]string{"x-mns-message-id": "1"}})
	var wire strings.Builder
	if err != nil || r.Write(&wire) != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"Content-md5", "x-mns-message-id", "x-mns-request-id", "x-mns-signing-cert-url", "x-mns-version", "Authorization", "Date"} {
		if !strings.Contains(wire.String(), "\n"+name+": ") {
			t.Errorf("%s is not in %s", name, &wire)
		}
	}
}
