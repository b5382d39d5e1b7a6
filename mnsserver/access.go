package mnsserver

import (
	"net/http"
	"net/url"
	"time"

	"github.com/leaseq/leaseq/internal/loopback"
	"github.com/leaseq/leaseq/internal/mns"
	"github.com/leaseq/leaseq/internal/ram"
)

// authenticate returns the user who has signed r, or nil if its sender has full access. It does not read the body.
func (s *Server) authenticate(r *http.Request) (*user, error) {
	if s.cfg.Unsigned {
		return nil, refuseWebPages(r)
	}
	keyID, err := mns.Verify(r, s.cfg.Keys, time.Now())
	if u := s.users[keyID]; err == nil && u != nil {
		return u, u.checkToken(r)
	}
	return nil, err
}

// authorize returns an error unless the caller's policies allow the operation.
func (s *Server) authorize(op *operation, x *exchange) error {
	if x.caller == nil {
		return nil
	}
	resource := s.cfg.account().Resource(x.resourcePath())
	if x.caller.policy.Allows(ram.Request{Actions: op.actions, Resource: resource, OverTLS: x.r.TLS != nil}) {
		return nil
	}
	return mns.Errorf(mns.AccessDenied, "the key's policies do not allow mns:%s on %.300q", op.name, resource)
}

// isDeniedSending reports whether a statement denies the caller sends to a queue, which a subscription must not get around.
func (s *Server) isDeniedSending(x *exchange, queueName string) bool {
	resource := s.cfg.account().Resource("/queues/" + queueName + "/messages")
	return x.caller != nil && x.caller.policy.Denies(ram.Request{Actions: []string{"mns:sendmessage"}, Resource: resource, OverTLS: x.r.TLS != nil})
}

var crossOrigin http.CrossOriginProtection

// refuseWebPages rejects requests that come from a web page. Without it, any page open in the
// user's browser could call a server that checks no signatures.
func refuseWebPages(r *http.Request) error {
	// Check allows every GET, but in this API a GET leases messages. So check the request as if
	// it were a POST.
	asPost := http.Request{Method: http.MethodPost, Host: r.Host, URL: r.URL, Header: r.Header}
	if crossOrigin.Check(&asPost) != nil || referredByAnotherHost(r) {
		return mns.Errorf(mns.AccessDenied, "a server without keys refuses a browser's cross-site requests")
	}
	// The check above is reliable only for a loopback host. A browser sends no Sec-Fetch-Site to
	// other hosts over plain HTTP, and after DNS rebinding a page's requests are not cross-site
	// at all. So for any other host, require something that a page cannot send: a Date header,
	// which every SDK sets, or an absolute URL, which a client sends to a proxy.
	if loopback.IsHost(r.Host) || r.Header.Get("Date") != "" || r.URL.IsAbs() {
		return nil
	}
	return mns.Errorf(mns.AccessDenied,
		"a server without keys cannot tell this request to %.128q from a web page's; use a loopback host, or send a Date header", r.Host)
}

// referredByAnotherHost detects a cross-site GET from a browser that is too old to send
// Sec-Fetch-Site.
func referredByAnotherHost(r *http.Request) bool {
	if r.Referer() == "" {
		return false
	}
	page, err := url.Parse(r.Referer())
	return err != nil || page.Host != r.Host
}
