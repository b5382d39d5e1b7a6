// Package mnsserver serves the API of Alibaba Cloud MNS, version 2015-06-06, so that the
// official SDKs work with it unmodified. It follows Alibaba's documentation, and has not been
// compared with the live service.
//
// A [Server] is an http.Handler over a set of named [leaseq.Queue] values. It
// has the nine message operations and the five queue operations, and topics that
// deliver to queues and URLs, which docs/topics.md describes.
// Go code reaches the same queues through [Server.CreateQueue] and
// [Server.Queue]. The queues are in memory unless you set [Config.Store].
//
// # Access
//
// With [Config.Keys] or [Config.Users], every request must be signed with one of them and dated
// within 15 minutes of real time. With [Config.Unsigned], anyone who can
// connect has full access, except a web page from another site.
//
// # Long polls
//
// A long poll ends when a message arrives, when its wait is over, when its queue is deleted, or
// when the server stops. The wait is over once it has passed on [Config.Clock] or in real time,
// whichever is first. If the client has disconnected by then, the messages go back to the queue
// and the attempt is not counted.
//
// # Messages between Go and HTTP
//
// A user property becomes the message attribute of the same name. The other metadata of an MNS
// message is kept in attributes whose names start with "mns:". These cannot clash with a
// property, whose name may not contain a colon:
//
//	mns:type:NAME    the type of the property in attribute NAME, unless it is STRING
//	mns:system:NAME  a system property
//	mns:group        the MessageGroupId, which sets the order only on a FIFO queue
//
// Go code can send text that XML cannot carry, such as invalid UTF-8 or a NUL. The server never
// alters such a message. A peek over HTTP skips it. A receive over HTTP logs it, makes it Dead
// with the cause as its reason, and goes on to the next message.
package mnsserver
