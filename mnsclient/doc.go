// Package mnsclient implements [leaseq.Interface] over Alibaba Cloud's hosted MNS, or over any
// other server of its queue API, such as "leaseq serve". It is tested against package mnsserver
// and against the replies in Alibaba's reference. It has not been run against the live service.
//
// The client has only the operations of that interface. It has no Retry, Snooze, Release,
// DeadLetter or WaitEmpty, and is not a [leaseq.Admin]. A send with a dedup key or a coalesce key
// fails with [errors.ErrUnsupported]. So does one with a group, unless the queue is from [NewFIFOQueue].
//
// # Messages
//
// Durations are rounded up to whole seconds, and ChangeVisibility turns 0 into 1 s. A delivery
// time is converted to a delay when the message is sent. Attributes are sent as user properties.
// An encoded body must be text that XML can carry; wrap the codec in codec.Base64 if it might
// not be. A message that cannot be decoded is returned as a [*leaseq.DecodeError].
//
// # Errors and retries
//
// An error reply from the service is an [*Error]. It wraps the sentinel error that a
// [leaseq.Queue] would return in the same case.
//
// A request that was throttled or could not connect had no effect, so the client retries it.
// After a timeout, a broken connection or a 5xx reply, the outcome is unknown. The client then
// retries every request except a send, because a second send could store the message twice.
//
// If a call fails but may have taken effect, its error wraps [ErrUnknownOutcome]. A receive is
// the exception: at worst it has leased messages, and those leases lapse.
//
// # Contexts
//
// A call does nothing if its context is already done, and a call in progress ends when its
// context does. There are two exceptions, so that a shutdown neither drops finished work nor
// leaves a message hidden.
//
// A call that takes a receipt continues for up to 2 s after its context is cancelled. It also
// gets those 2 s if the context is already done.
//
// A cancelled receive continues until its current poll has run for 500 ms, and returns any
// message that arrives by then. If it disconnects while a reply is on its way, that message
// stays hidden until its lease lapses.
package mnsclient
