package mnsserver

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/leaseq/leaseq/internal/mns"
)

// A target is the kind of thing that a request's path names.
type target int

const (
	nothing target = iota
	allQueues
	oneQueue
	queueMessages
	allTopics
	oneTopic
	topicMessages
	allSubscriptions
	oneSubscription
	theAccount
	theService
)

const servicePath = "/commonbuy/openservice"

// These are by what follows the name in a path.
var (
	belowQueue = map[string]target{"": oneQueue, "messages": queueMessages}
	belowTopic = map[string]target{"": oneTopic, "messages": topicMessages, "subscriptions": allSubscriptions}
)

// readPath sets the exchange's target, and the names that its path has. A final slash makes no difference.
func (x *exchange) readPath() {
	path := strings.TrimSuffix(x.r.URL.EscapedPath(), "/")
	kind, rest, hasName := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	name, below, _ := strings.Cut(rest, "/")
	hasName = hasName || x.r.Method != http.MethodGet && len(path) < len(x.r.URL.Path) // an empty name, which gets its own error
	switch {
	case kind == "queues" && !hasName:
		x.target = allQueues
	case kind == "queues":
		x.queueName = unescape(name)
		x.target = belowQueue[below]
	case kind == "topics" && !hasName:
		x.target = allTopics
	case kind == "topics":
		x.topicName = unescape(name)
		x.target = belowTopic[below]
		if name, isSubscription := strings.CutPrefix(below, "subscriptions/"); isSubscription {
			x.target, x.subscriptionName = oneSubscription, unescape(name)
		}
	case path == "" && x.query.get(mns.ParamAccountMeta).present:
		x.target = theAccount
	case path == servicePath:
		x.target = theService
	}
}

func unescape(segment string) string {
	name, _ := url.PathUnescape(segment) // an escaped path has only valid escapes
	return name
}

// resourcePath returns the path as a policy has it, however the request spelt it.
func (x *exchange) resourcePath() string {
	switch x.target {
	case allQueues:
		return "/queues"
	case oneQueue:
		return "/queues/" + x.queueName
	case queueMessages:
		return "/queues/" + x.queueName + "/messages"
	case allTopics:
		return "/topics"
	case oneTopic:
		return "/topics/" + x.topicName
	case topicMessages:
		return "/topics/" + x.topicName + "/messages"
	case allSubscriptions:
		return "/topics/" + x.topicName + "/subscriptions"
	case oneSubscription:
		return "/topics/" + x.topicName + "/subscriptions/" + x.subscriptionName
	case theService:
		return servicePath
	default:
		return "/"
	}
}
