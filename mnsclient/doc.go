// Package mnsclient puts Alibaba Cloud's hosted MNS, or any server of its queue
// API such as "leaseq serve", behind [leaseq.Interface]. It is tested against
// package mnsserver and the replies in Alibaba's reference. It has not been run
// against the live service.
//
// # Messages
//
// Durations round up to whole seconds, and a visibility of 0 becomes 1 s. A group
// or a dedup key gives [errors.ErrUnsupported]. Attributes travel as user
// properties. An encoded body must be text that XML can carry; codec.Base64 makes
// it so. A message that cannot be decoded comes as a [*leaseq.DecodeError].
//
// # Errors and repeats
//
// A refusal by the service is an [*Error], which wraps the sentinel that a
// [leaseq.Queue] would give. A request that was throttled, or got no connection,
// did nothing and is repeated. After a timeout, a broken connection or a 5xx
// reply nobody knows what it did: a send is then not repeated, and every other
// request is. A call that fails after it may have changed something wraps
// [ErrUnknownOutcome], except that a failed receive only ever leaves leases to lapse.
//
// # Contexts
//
// A call whose context is done at entry does nothing, and one in flight ends with
// its context. There are two exceptions, so that a shutdown neither drops finished
// work nor strands a message. A call that takes a receipt goes on for up to 2 s after
// a cancellation, or if its context is done at entry. A cancelled receive waits until
// its poll is 500 ms old, and returns the message if one comes. If it hangs up on a
// reply all the same, the message stays hidden until its lease lapses.
package mnsclient
