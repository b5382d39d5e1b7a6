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

// maxReplyBytes is above the size of the largest valid reply, which is 27 MB: a batch with every
// body and property at its limit and every character escaped.
const maxReplyBytes = 32 << 20

var (
	errTooLarge = fmt.Errorf("the reply is longer than the limit of %d bytes", maxReplyBytes)
	errTimeout  = errors.New("no reply within the RequestTimeout")
)

// A requestKind says what a request changes, which decides whether it is safe to retry.
type requestKind uint8

const (
	// A readRequest is a GET. A receive counts as one, because a lease that nobody learns of
	// just lapses.
	readRequest       requestKind = iota
	idempotentRequest             // a retry has no further effect
	sendRequest                   // a retry could store the messages twice
)

// An attemptOutcome says whether one attempt took effect, and whether a retry could help.
type attemptOutcome uint8

const (
	outcomeFinal      attemptOutcome = iota // it succeeded, or failed with an error that is not transient
	outcomeNotApplied                       // it had no effect, and the error is transient
	outcomeUnknown                          // it may have taken effect, and the error is transient
	outcomeBadReply                         // it may have taken effect, but the reply is invalid
)

// A request is one operation of the API.
type request struct {
	operation, queue string // queue is a validated name, or "" for ListQueue
	kind             requestKind
	method           string
	resource         string // the path after the queue's
	query            url.Values
	header           map[string]string
	body             []byte
	isReceive        bool
	poll             int // seconds; if above 0, the query's waitseconds

	// A successful reply must be one of the documents in accepts, unless that is empty. An error
	// reply may be the document partial, which has a result for each entry of a batch.
	accepts      []mns.Document
	partial      mns.Document
	noMessageErr error // the sentinel error for MessageNotExist
}

// A reply is the service's answer to a request.
type reply struct {
	*request
	doc            mns.Document // which of the request's documents was filled in, if any
	status         int
	id             string
	credentials    Credentials
	mayHaveApplied bool // an earlier attempt may have taken effect
}

func (r *request) wrapError(err error) error {
	return fmt.Errorf("mnsclient: %s: %w", strings.TrimSpace(r.operation+" "+r.queue), err)
}

// attempt makes the request once. elapsed is the time spent on earlier attempts.
func (c *Client) attempt(parent context.Context, r *request, elapsed time.Duration) (*reply, attemptOutcome, error) {
	if r.isReceive {
		var release func()
		parent, release = withPollGrace(parent)
		defer release()
	}
	poll := max(0, r.poll-int(elapsed/time.Second))
	ctx, cancel := context.WithTimeoutCause(parent, c.requestTimeout+seconds(poll), errTimeout)
	defer cancel()
	credentials, err := c.credentials(ctx)
	if err != nil {
		return nil, outcomeNotApplied, err
	}

	// A request that never got a connection had no effect. A transport that does not support
	// tracing leaves this false, so its failures count as unknown outcomes, which is safe.
	var unconnected atomic.Bool
	out, err := c.build(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { unconnected.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { unconnected.Store(false) },
	}), r, poll)
	if err != nil {
		return nil, outcomeFinal, err
	}
	credentials.sign(out)

	result := &reply{request: r, credentials: credentials}
	body, err := c.roundTrip(out, result)
	switch {
	case errors.Is(err, errTooLarge):
		return nil, outcomeBadReply, err
	case err != nil:
		err = cmp.Or(parent.Err(), context.Cause(ctx), err)
		if unconnected.Load() {
			return nil, outcomeNotApplied, err
		}
		return nil, outcomeUnknown, err
	}
	outcome, err := result.read(body)
	if c.credentialsRotated(ctx, credentials, err) {
		outcome = outcomeNotApplied
	}
	return result, outcome, err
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
	if r.method == http.MethodGet {
		// If a connection drops before the reply, net/http repeats a GET on each idle connection in turn, and
		// each repeat of a receive would lease more messages. It does not if there is a body that it cannot get again.
		out.Body, out.GetBody = io.NopCloser(strings.NewReader("")), nil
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

// roundTrip sends out, records the reply's status and ID in result, and returns its body.
func (c *Client) roundTrip(out *http.Request, result *reply) ([]byte, error) {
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
	var body bytes.Buffer
	body.Grow(int(min(max(in.ContentLength, 0), 1<<20)) + bytes.MinRead)
	_, err = body.ReadFrom(io.LimitReader(in.Body, maxReplyBytes+1))
	if body.Len() > maxReplyBytes {
		return nil, errTooLarge
	}
	return body.Bytes(), err
}

// read decodes the reply's body, and returns the outcome of the attempt.
func (r *reply) read(body []byte) (attemptOutcome, error) {
	if r.status/100 != 2 {
		return r.readFailure(body)
	}
	if len(r.accepts) == 0 {
		// The service replies with 201 or 204 here. A 200 could come from any web server.
		if r.status != http.StatusCreated && r.status != http.StatusNoContent {
			return outcomeBadReply, r.protocolError("its status should be 201 or 204")
		}
		return outcomeFinal, nil
	}
	var err error
	if r.doc, err = mns.Decode(body, r.accepts...); err != nil {
		return outcomeBadReply, r.protocolError(err.Error())
	}
	return outcomeFinal, nil
}

func (r *reply) readFailure(body []byte) (attemptOutcome, error) {
	var whole mns.Error
	docs := []mns.Document{&whole}
	if r.partial != nil {
		docs = append(docs, r.partial)
	}
	doc, err := mns.Decode(body, docs...)
	switch {
	case err == nil && doc == r.partial:
		r.doc = doc
		return outcomeFinal, nil
	case r.status/100 == 3:
		whole = mns.Error{Message: "redirects are not followed; check the endpoint"}
	case err != nil:
		whole = mns.Error{Message: http.StatusText(r.status) + "; the reply is not an MNS error"}
	}
	r.id = cmp.Or(r.id, strings.TrimSpace(whole.RequestID))
	switch err := r.serviceError(whole.Code, whole.Message); {
	case errors.Is(err, ErrThrottled):
		return outcomeNotApplied, err
	case r.status >= http.StatusInternalServerError:
		return outcomeUnknown, err
	default:
		return outcomeFinal, err
	}
}

// serviceError returns the *Error for the whole request or for one of its entries.
func (r *reply) serviceError(code mns.Code, message string) error {
	code = mns.Code(strings.TrimSpace(string(code)))
	return &Error{
		StatusCode: r.status,
		Code:       string(code),
		Message:    r.credentials.redact(strings.TrimSpace(message)),
		RequestID:  r.id,
		sentinel:   sentinelFor(r.status, code, r.noMessageErr),
	}
}

// entryError returns the error for one entry of a batch.
func (r *reply) entryError(code mns.Code, message string) error {
	err := r.serviceError(code, message)
	if r.mayHaveApplied || mns.Code(strings.TrimSpace(string(code))).Status() >= http.StatusInternalServerError {
		err = withUnknownOutcome(err)
	}
	return r.wrapError(err)
}

// protocolError returns the *Error for a reply that breaks the protocol.
func (r *reply) protocolError(problem string) error {
	return r.serviceError("", "the reply is not that of an MNS server: "+problem)
}

// badReply returns the call's error for a reply that could be decoded but has invalid content.
func (r *reply) badReply(problem string) error {
	err := r.protocolError(problem)
	if r.kind != readRequest {
		err = withUnknownOutcome(err)
	}
	return r.wrapError(err)
}
