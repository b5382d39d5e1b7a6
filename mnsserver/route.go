package mnsserver

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/leaseq/leaseq/internal/mns"
)

// An operation is one call of the API.
type operation struct {
	name    string
	actions []string // for RAM, in lower case
	run     func(*Server, *exchange) error
}

func newOperation(name string, run func(*Server, *exchange) error) *operation {
	op := &operation{name, []string{"mns:" + strings.ToLower(name)}, run}
	if single, isBatch := strings.CutPrefix(name, "Batch"); isBatch { // Alibaba's documentation gives it now one name and now the other
		op.actions = append(op.actions, "mns:"+strings.ToLower(single))
	}
	return op
}

// withBatch returns an operation on a queue's messages, and its batch form.
func withBatch(name string, run func(*Server, *exchange, *servedQueue) error) map[bool]*operation {
	onQueue := func(s *Server, x *exchange) error {
		h, err := s.registry.get(x.queueName)
		if err != nil {
			return err
		}
		return run(s, x, h)
	}
	return map[bool]*operation{false: newOperation(name, onQueue), true: newOperation("Batch"+name, onQueue)}
}

var (
	opListQueue          = newOperation("ListQueue", (*Server).listQueues)
	opCreateQueue        = newOperation("CreateQueue", (*Server).createQueue)
	opSetQueueAttributes = newOperation("SetQueueAttributes", (*Server).setQueue)
	opGetQueueAttributes = newOperation("GetQueueAttributes", (*Server).getQueue)
	opDeleteQueue        = newOperation("DeleteQueue", (*Server).deleteQueue)

	// These are by whether the request is a batch.
	opSend             = withBatch("SendMessage", (*Server).send)
	opReceive          = withBatch("ReceiveMessage", (*Server).receiveMessages)
	opPeek             = withBatch("PeekMessage", (*Server).peekMessages)
	opDelete           = withBatch("DeleteMessage", (*Server).deleteMessages)
	opChangeVisibility = withBatch("ChangeMessageVisibility", (*Server).changeVisibility)[false]
)

// A target is the kind of thing that a request's path names.
type target int

const (
	nothing target = iota
	allQueues
	oneQueue
	queueMessages
)

// readPath sets the exchange's queueName and target.
func (x *exchange) readPath() {
	rest, underQueues := strings.CutPrefix(x.r.URL.EscapedPath(), "/queues/")
	name, below, _ := strings.Cut(rest, "/")
	x.queueName, _ = url.PathUnescape(name) // an escaped path has only valid escapes
	switch {
	case strings.TrimSuffix(x.r.URL.Path, "/") == "/queues" && x.r.Method == http.MethodGet:
		x.target = allQueues
	case underQueues && below == "":
		x.target = oneQueue
	case underQueues && strings.TrimSuffix(below, "/") == "messages":
		x.target = queueMessages
	}
}

// resourcePath returns the path as a policy has it, however the request spelt it.
func (x *exchange) resourcePath() string {
	switch x.target {
	case oneQueue:
		return "/queues/" + x.queueName
	case queueMessages:
		return "/queues/" + x.queueName + "/messages"
	default:
		return "/queues"
	}
}

// operation returns what the request asks for. It looks at no queue, so its errors say nothing of what exists.
func (x *exchange) operation() (*operation, error) {
	type route struct {
		target target
		method string
	}
	switch (route{x.target, x.r.Method}) {
	case route{allQueues, http.MethodGet}:
		return opListQueue, nil
	case route{oneQueue, http.MethodGet}:
		return opGetQueueAttributes, nil
	case route{oneQueue, http.MethodDelete}:
		return opDeleteQueue, nil
	case route{oneQueue, http.MethodPut}:
		if override, err := x.query.get(mns.ParamMetaOverride).flag(); override || err != nil {
			return opSetQueueAttributes, err
		}
		return opCreateQueue, nil
	case route{queueMessages, http.MethodPost}:
		isBatch, err := x.decodeSend()
		return opSend[isBatch], err
	case route{queueMessages, http.MethodGet}:
		isBatch := x.query.get(mns.ParamNumOfMessages).present
		if peekOnly, err := x.query.get(mns.ParamPeekOnly).flag(); peekOnly || err != nil {
			return opPeek[isBatch], err
		}
		return opReceive[isBatch], nil
	case route{queueMessages, http.MethodDelete}:
		return opDelete[x.query.get(mns.ParamReceiptHandle).value == ""], nil
	case route{queueMessages, http.MethodPut}:
		return opChangeVisibility, nil
	}
	return nil, mns.Errorf(mns.InvalidRequestURL, "%.16s %.200q is not an operation of the queue API", x.r.Method, x.r.URL.Path)
}
