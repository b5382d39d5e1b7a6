package mnsserver

import (
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/leaseq/leaseq/internal/human"
	"github.com/leaseq/leaseq/internal/mns"
	"github.com/leaseq/leaseq/internal/push"
)

// An exchange is one request and its reply. An operation either replies or
// returns an error, which ServeHTTP turns into the reply.
type exchange struct {
	server           *Server
	caller           *user // nil if it has full access
	hold             hold
	w                http.ResponseWriter
	r                *http.Request
	id               string
	target           target
	queueName        string
	topicName        string
	subscriptionName string
	query            query
	body             []byte
	outgoing         mns.Readable // the body of a send, decoded
	replySize        int          // an upper bound, if the reply may be large
}

// Every reply shares these header values, to avoid allocating them.
var (
	versionValue     = []string{mns.Version}
	contentTypeValue = []string{mns.ContentType}
)

// ServeHTTP implements http.Handler. The paths it answers start with /queues, /topics, /commonbuy
// or /signing-certificates, and the account's attributes are at / itself.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if strings.HasPrefix(r.URL.Path, push.CertificateDir) { // a push's receiver has no key
		push.ServeCertificate(w, r)
		return
	}
	x := &exchange{server: s, w: w, r: r, id: mns.NewRequestID()}
	defer x.unreserve()
	// Header.Set would capitalise the names, and the Python SDK would miss them.
	w.Header()[mns.HeaderRequestID] = []string{x.id}
	w.Header()[mns.HeaderVersion] = versionValue
	if err := s.handle(x); err != nil {
		reply := *s.toWireError(x, err)
		reply.RequestID, reply.HostID = x.id, human.Cut(x.baseURL(), maxHostBytes)
		x.reply(reply.Code.Status(), &reply)
	}
}

func (s *Server) handle(x *exchange) (err error) {
	if x.caller, err = s.authenticate(x.r); err != nil {
		return err
	}
	if x.query, err = parseQuery(x.r.URL.RawQuery); err != nil {
		return err
	}
	if len(x.r.Host) > maxHostBytes {
		return mns.Errorf(mns.InvalidRequestURL, "the host is longer than %d bytes", maxHostBytes)
	}
	x.readPath()

	// Always read the whole body. Until then, net/http does not notice that a client has disconnected.
	if err := x.readBody(); err != nil {
		return err
	}
	if x.r.Method == http.MethodGet {
		x.body = nil // a long poll gives back its share of the budget
	}
	op, err := x.operation()
	if err == nil {
		err = s.authorize(op, x)
	}
	if err != nil {
		return err
	}
	return op.run(s, x)
}

var replyBuffers = sync.Pool{New: func() any { return new([]byte) }}

// maxPooledReply keeps a large buffer from being lent to a reply that has not reserved that much.
const maxPooledReply = 128 << 10

// reply writes doc as the reply. The connection remembers a failed write, and flush reports it.
func (x *exchange) reply(status int, doc mns.Document) {
	buf := replyBuffers.Get().(*[]byte)
	if *buf = mns.Append(slices.Grow((*buf)[:0], x.replySize), doc); cap(*buf) <= maxPooledReply {
		defer replyBuffers.Put(buf)
	}
	x.w.Header()["Content-Type"] = contentTypeValue
	x.w.Header()["Content-Length"] = []string{strconv.Itoa(len(*buf))}
	x.w.WriteHeader(status)
	_, _ = x.w.Write(*buf)
}

// noContent replies 204 if err is nil, and returns err.
func (x *exchange) noContent(err error) error {
	if err == nil {
		x.w.WriteHeader(http.StatusNoContent)
	}
	return err
}

// created replies to a request that has made a resource or has found it there, unless there is an error, which it returns.
func (x *exchange) created(isNew bool, err error) error {
	if err != nil {
		return err
	}
	x.w.Header().Set("Location", x.baseURL()+x.resourcePath())
	if !isNew {
		return x.noContent(nil)
	}
	x.w.WriteHeader(http.StatusCreated)
	return nil
}

// flush sends the buffered reply, and reports whether all of it was written to the connection.
func (x *exchange) flush() bool {
	err := http.NewResponseController(x.w).Flush()
	return err == nil || errors.Is(err, http.ErrNotSupported)
}

// baseURL returns the scheme and host by which the client reached the server.
func (x *exchange) baseURL() string {
	if x.r.TLS != nil {
		return "https://" + x.r.Host
	}
	return "http://" + x.r.Host
}
