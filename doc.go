// Package leaseq is an embeddable message queue with the semantics of Alibaba
// Cloud MNS: visibility timeouts, rotating receipts, delays, priorities, batches
// and long polling.
//
// # Leases
//
// [Queue.Receive] does not remove a message. It leases it: the message is hidden
// until [Lease.NextVisibleTime], and the holder has a [Receipt] with which to
// [Queue.Delete] it or to move that deadline with [Queue.ChangeVisibility]. If the
// lease lapses, the message is delivered again and the old receipt is refused with
// [ErrStaleReceipt]. So delivery is at least once, and one Delete succeeds.
//
// # States and order
//
// A message is [Delayed] until it can first be received, [Active] while it can be,
// [Inactive] while leased, and [Dead] once it has been given up on. Active messages
// leave by priority and then in send order, and one that comes back takes its old
// place. Priority is strict: steady urgent traffic starves the rest.
//
// # Errors and contexts
//
// Every error wraps one of this package's sentinels or is the context's, and a call
// that fails changed nothing. The exceptions are [BatchError] and [ErrStorage].
// Calls that take a receipt go through even if their context is done, so that a
// shutdown cannot drop finished work. If a cancellation races a delivery, the
// delivery wins.
//
// # Time
//
// A queue does not poll and keeps no goroutine. Every call first catches up to the
// present, and one timer wakes blocked callers. Time is real unless [Config.Clock]
// is set, and the queue works inside [testing/synctest] as it is.
//
// # Around the queue
//
// Package worker runs a handler over a queue, durable keeps one in a file,
// leaseqtest helps with tests, mnsserver serves queues to MNS SDKs, and mnsclient
// puts the hosted service behind the same [Interface].
package leaseq
