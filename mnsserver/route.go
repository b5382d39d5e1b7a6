package mnsserver

import (
	"net/http"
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

func onQueue(run func(*Server, *exchange, *servedQueue) error) func(*Server, *exchange) error {
	return func(s *Server, x *exchange) error {
		h, err := s.registry.get(x.queueName)
		if err != nil {
			return err
		}
		if x.r.Method == http.MethodGet {
			h.collectDeadLetters(x.r.Context())
		}
		return run(s, x, h)
	}
}

func onTopic(run func(*Server, *exchange, *topic) error) func(*Server, *exchange) error {
	return func(s *Server, x *exchange) error {
		t, err := s.topics.get(x.topicName)
		if err != nil {
			return err
		}
		return run(s, x, t)
	}
}

// withBatch returns an operation on a queue's messages, and its batch form.
func withBatch(name string, run func(*Server, *exchange, *servedQueue) error) map[bool]*operation {
	return map[bool]*operation{false: newOperation(name, onQueue(run)), true: newOperation("Batch"+name, onQueue(run))}
}

// These are by whether the request is a batch.
var (
	opSend    = withBatch("SendMessage", (*Server).send)
	opReceive = withBatch("ReceiveMessage", (*Server).receiveMessages)
	opPeek    = withBatch("PeekMessage", (*Server).peekMessages)
	opDelete  = withBatch("DeleteMessage", (*Server).deleteMessages)
)

type route struct {
	target target
	method string
}

// putOverride is the method of a route for a PUT with metaoverride=true.
const putOverride = "PUT override"

// routes has the operations that have no batch form.
var routes = map[route]*operation{
	{allQueues, http.MethodGet}:     newOperation("ListQueue", (*Server).listQueues),
	{oneQueue, http.MethodPut}:      newOperation("CreateQueue", (*Server).createQueue),
	{oneQueue, putOverride}:         newOperation("SetQueueAttributes", (*Server).setQueue),
	{oneQueue, http.MethodGet}:      newOperation("GetQueueAttributes", onQueue((*Server).getQueue)),
	{oneQueue, http.MethodDelete}:   newOperation("DeleteQueue", (*Server).deleteQueue),
	{queueMessages, http.MethodPut}: newOperation("ChangeMessageVisibility", onQueue((*Server).changeVisibility)),

	{allTopics, http.MethodGet}:      newOperation("ListTopic", (*Server).listTopics),
	{oneTopic, http.MethodPut}:       newOperation("CreateTopic", (*Server).createTopic),
	{oneTopic, putOverride}:          newOperation("SetTopicAttributes", (*Server).setTopic),
	{oneTopic, http.MethodGet}:       newOperation("GetTopicAttributes", onTopic((*Server).getTopic)),
	{oneTopic, http.MethodDelete}:    newOperation("DeleteTopic", (*Server).deleteTopic),
	{topicMessages, http.MethodPost}: newOperation("PublishMessage", onTopic((*Server).publish)),

	{allSubscriptions, http.MethodGet}:   newOperation("ListSubscriptionByTopic", onTopic((*Server).listSubscriptions)),
	{oneSubscription, http.MethodPut}:    newOperation("Subscribe", onTopic((*Server).subscribe)),
	{oneSubscription, putOverride}:       newOperation("SetSubscriptionAttributes", (*Server).setSubscription),
	{oneSubscription, http.MethodGet}:    newOperation("GetSubscriptionAttributes", onTopic((*Server).getSubscription)),
	{oneSubscription, http.MethodDelete}: newOperation("Unsubscribe", (*Server).unsubscribe),

	{theAccount, http.MethodGet}:  newOperation("GetAccountAttributes", (*Server).getAccount),
	{theAccount, http.MethodPut}:  newOperation("SetAccountAttributes", (*Server).setAccount),
	{theService, http.MethodPost}: newOperation("OpenService", (*Server).openService),
}

// operation returns what the request asks for. It looks at no queue or topic, so its errors say nothing of what exists.
func (x *exchange) operation() (*operation, error) {
	r := route{x.target, x.r.Method}
	switch r {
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
	case route{oneQueue, http.MethodPut}, route{oneTopic, http.MethodPut}, route{oneSubscription, http.MethodPut}:
		if override, err := x.query.get(mns.ParamMetaOverride).flag(); override || err != nil {
			return routes[route{r.target, putOverride}], err
		}
	}
	if op := routes[r]; op != nil {
		return op, nil
	}
	return nil, mns.Errorf(mns.InvalidRequestURL, "%.16s %.200q is not an operation of the MNS API", x.r.Method, x.r.URL.Path)
}
