package mnsserver

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/leaseq/leaseq/internal/mns"
)

// admit decides from the headers alone whether r may be served.
func (s *Server) admit(r *http.Request) error {
	if s.cfg.Unsigned {
		return refuseWebPages(r)
	}
	return mns.Verify(r, s.cfg.Keys, time.Now())
}

var crossOrigin http.CrossOriginProtection

// refuseWebPages keeps the pages open in a user's browser away from a server
// that checks no signatures.
func refuseWebPages(r *http.Request) error {
	// Check lets every GET pass, but here a GET receives messages.
	asPost := http.Request{Method: http.MethodPost, Host: r.Host, URL: r.URL, Header: r.Header}
	if crossOrigin.Check(&asPost) != nil || referredByAnotherHost(r) {
		return mns.Errorf(mns.AccessDenied, "a server without keys refuses a browser's cross-site requests")
	}
	// Only for a loopback host do those headers tell. To others, over plain HTTP,
	// a browser sends no Sec-Fetch-Site, and a page that has rebound its own name
	// to this address is not cross-site at all. But no page can set Date, which
	// every SDK sends, or send the absolute URL that a proxy gets.
	if isLoopback((&url.URL{Host: r.Host}).Hostname()) || r.Header.Get("Date") != "" || r.URL.IsAbs() {
		return nil
	}
	return mns.Errorf(mns.AccessDenied,
		"a server without keys cannot tell this request to %.128q from a web page's; use a loopback host, or send a Date header", r.Host)
}

// referredByAnotherHost catches the GETs of browsers too old to send Sec-Fetch-Site.
func referredByAnotherHost(r *http.Request) bool {
	if r.Referer() == "" {
		return false
	}
	page, err := url.Parse(r.Referer())
	return err != nil || page.Host != r.Host
}

func isLoopback(host string) bool {
	if strings.EqualFold(host, "localhost") {
		return true
	}
	addr, err := netip.ParseAddr(host)
	return err == nil && addr.IsLoopback()
}
