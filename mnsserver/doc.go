// Package mnsserver serves the queue API of Alibaba Cloud MNS, version
// 2015-06-06, so that the official SDKs work with it unmodified.
//
// A [Server] is an http.Handler over a set of named [leaseq.Queue] values. It
// has the nine message operations and the five queue operations, and no topics.
// Go code reaches the same queues through [Server.CreateQueue] and
// [Server.Queue]. They live in memory unless [Config.Store] says otherwise.
//
// # Access
//
// With [Config.Keys], every request must be signed with one of them and dated
// within 15 minutes of real time. With [Config.Unsigned], anyone who can
// connect has full access, except a web page from another site.
//
// # Long polls
//
// A long poll ends when a message arrives, when its wait has passed on
// [Config.Clock] or in real time, whichever is first, when its queue is
// deleted, and when the server stops. If the client has left by then, the
// messages go back to the queue and the attempt is not counted.
//
// # Messages between Go and HTTP
//
// A user property is the attribute of the same name. The rest of what MNS
// carries is kept in attributes whose names start with "mns:", which no
// property's name can:
//
//	mns:type:NAME    the type of the property in attribute NAME, unless it is STRING
//	mns:system:NAME  a system property
//	mns:group        the MessageGroupId, which has no effect on order
//
// Go code can send text that XML cannot carry, such as invalid UTF-8 or a NUL.
// Such a message is never altered. A peek over HTTP passes over it. A receive
// over HTTP logs it, makes it Dead with the cause as its reason, and goes on to
// the next message.
package mnsserver
