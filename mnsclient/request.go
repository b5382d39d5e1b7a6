package mnsclient

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/leaseq/leaseq/internal/mns"
)

// maxReplyBytes holds the largest real reply, 27 MB: a batch with every body and
// property at its limit and every character escaped.
const maxReplyBytes = 32 << 20

var (
	errTooLarge = fmt.Errorf("the reply is longer than the limit of %d bytes", maxReplyBytes)
	errTimeout  = errors.New("no reply within the RequestTimeout")
)

// An effect is what a request does, which decides whether it may be repeated.
type effect uint8

const (
	// reads includes receiving, since a lease that nobody learns of lapses. These
	// are the GETs, which net/http itself replays if a reused connection breaks.
	reads   effect = iota
	settles        // a second one changes nothing more
	adds           // a second one stores the messages again
)

// A fate is what became of an attempt.
type fate uint8

const (
	answered    fate = iota // carried out, or refused for good
	deferred                // not carried out, for a reason that may pass
	interrupted             // perhaps carried out; the reason may pass
	garbled                 // perhaps carried out; the reply makes no sense
)

// A request is one operation of the API.
type request struct {
	operation, queue string // for errors; the queue's name is a checked one, or ""
	effect           effect
	method           string
	resource         string // the path after the queue's
	query            url.Values
	header           map[string]string
	body             []byte
	leases           bool // it is a receive
	poll             int  // seconds; if above 0, the query's waitseconds

	// A reply that succeeds must hold one of accepts, unless that is empty. One
	// that fails may hold partial, which says how each entry of a batch fared.
	accepts   []mns.Document
	partial   mns.Document
	noMessage error // what MessageNotExist means
}

// A reply is the service's answer to a request.
type reply struct {
	*request
	doc      mns.Document // which of the request's documents was filled in, if any
	status   int
	id       string
	keys     Credentials
	repeated bool // an earlier attempt may have been carried out
}

func (r *request) failed(err error) error {
	return fmt.Errorf("mnsclient: %s: %w", strings.TrimSpace(r.operation+" "+r.queue), err)
}

// attempt makes the request once. elapsed is the time spent on earlier attempts.
func (c *Client) attempt(parent context.Context, r *request, elapsed time.Duration) (*reply, fate, error) {
	if r.leases {
		var release func()
		parent, release = withPollGrace(parent)
		defer release()
	}
	poll := max(0, r.poll-int(elapsed/time.Second))
	ctx, cancel := context.WithTimeoutCause(parent, c.requestTimeout+seconds(poll), errTimeout)
	defer cancel()
	keys, err := c.keys(ctx)
	if err != nil {
		return nil, deferred, err
	}

	// A transport that traces nothing leaves this false, which is the safe side.
	var unconnected atomic.Bool
	out, err := c.build(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { unconnected.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { unconnected.Store(false) },
	}), r, poll)
	if err != nil {
		return nil, answered, err
	}
	keys.sign(out)

	result := &reply{request: r, keys: keys}
	body, err := c.exchange(out, result)
	switch {
	case errors.Is(err, errTooLarge):
		return nil, garbled, err
	case err != nil:
		err = cmp.Or(parent.Err(), context.Cause(ctx), err)
		if unconnected.Load() {
			return nil, deferred, err
		}
		return nil, interrupted, err
	}
	fate, err := result.read(body)
	if c.rotated(ctx, keys, err) {
		fate = deferred
	}
	return result, fate, err
}

func (c *Client) build(ctx context.Context, r *request, poll int) (*http.Request, error) {
	target := c.endpoint + "/queues"
	if r.queue != "" {
		target += "/" + url.PathEscape(r.queue) + r.resource
	}
	if r.poll > 0 {
		r.query.Set(mns.ParamWaitSeconds, strconv.Itoa(poll))
	}
	if len(r.query) > 0 {
		target += "?" + r.query.Encode()
	}
	out, err := http.NewRequestWithContext(ctx, r.method, target, bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	out.Header.Set("Date", time.Now().UTC().Format(http.TimeFormat))
	out.Header.Set("Content-Type", mns.ContentType)
	out.Header.Set(mns.HeaderVersion, mns.Version)
	if len(r.body) > 0 {
		out.Header.Set("Content-Md5", mns.ContentMD5(r.body))
	}
	for name, value := range r.header {
		out.Header.Set(name, value)
	}
	return out, nil
}

// exchange sends out, notes the reply's status and ID in result, and returns its body.
func (c *Client) exchange(out *http.Request, result *reply) ([]byte, error) {
	in, err := c.http.Do(out)
	if withURL := new(url.Error); errors.As(err, &withURL) {
		err = withURL.Err // the URL may hold a receipt
	}
	if err != nil {
		return nil, err
	}
	defer in.Body.Close()
	result.status, result.id = in.StatusCode, in.Header.Get(mns.HeaderRequestID)
	if in.ContentLength > maxReplyBytes {
		return nil, errTooLarge
	}
	body, err := io.ReadAll(io.LimitReader(in.Body, maxReplyBytes+1))
	if len(body) > maxReplyBytes {
		return nil, errTooLarge
	}
	return body, err
}

// read decodes the reply's body, and judges the attempt by it.
func (r *reply) read(body []byte) (fate, error) {
	if r.status/100 != 2 {
		return r.readFailure(body)
	}
	if len(r.accepts) == 0 {
		// Any web server can say 200; the service says 201 or 204.
		if r.status != http.StatusCreated && r.status != http.StatusNoContent {
			return garbled, r.nonsense("its status should be 201 or 204")
		}
		return answered, nil
	}
	var err error
	if r.doc, err = mns.Decode(body, r.accepts...); err != nil {
		return garbled, r.nonsense(err.Error())
	}
	return answered, nil
}

func (r *reply) readFailure(body []byte) (fate, error) {
	var whole mns.Error
	docs := []mns.Document{&whole}
	if r.partial != nil {
		docs = append(docs, r.partial)
	}
	doc, err := mns.Decode(body, docs...)
	switch {
	case err == nil && doc == r.partial:
		r.doc = doc
		return answered, nil
	case r.status/100 == 3:
		whole = mns.Error{Message: "redirects are not followed; check the endpoint"}
	case err != nil:
		whole = mns.Error{Message: http.StatusText(r.status) + "; the reply is not an MNS error"}
	}
	r.id = cmp.Or(r.id, strings.TrimSpace(whole.RequestID))
	switch err := r.refusal(whole.Code, whole.Message); {
	case errors.Is(err, ErrThrottled):
		return deferred, err
	case r.status >= http.StatusInternalServerError:
		return interrupted, err
	default:
		return answered, err
	}
}

// refusal returns the *Error for the whole request or for one of its entries.
func (r *reply) refusal(code mns.Code, message string) error {
	code = mns.Code(strings.TrimSpace(string(code)))
	return &Error{
		StatusCode: r.status,
		Code:       string(code),
		Message:    r.keys.redact(strings.TrimSpace(message)),
		RequestID:  r.id,
		sentinel:   sentinelFor(r.status, code, r.noMessage),
	}
}

// entryFailed is the error of one entry of a batch.
func (r *reply) entryFailed(code mns.Code, message string) error {
	err := r.refusal(code, message)
	if r.repeated || mns.Code(strings.TrimSpace(string(code))).Status() >= http.StatusInternalServerError {
		err = unknown(err)
	}
	return r.failed(err)
}

// nonsense returns the *Error for a reply that breaks the protocol.
func (r *reply) nonsense(problem string) error {
	return r.refusal("", "the reply is not that of an MNS server: "+problem)
}

// unusable is the call's error when the decoded reply turns out to be nonsense.
func (r *reply) unusable(problem string) error {
	err := r.nonsense(problem)
	if r.effect != reads {
		err = unknown(err)
	}
	return r.failed(err)
}
