// Package leaseq is an embeddable message queue with the semantics of Alibaba
// Cloud MNS: visibility timeouts, rotating receipts, delays, priorities, batches
// and long polling.
//
// # Leases
//
// [Queue.Receive] does not remove a message. It leases it: the message is hidden until
// [Lease.NextVisibleTime], and the receiver gets a [Receipt]. With that it can [Queue.Delete]
// the message, [Queue.Retry] it later, or extend the lease with [Queue.ChangeVisibility].
// If the lease lapses, the message is delivered again and the old receipt is refused with
// [ErrStaleReceipt]. So delivery is at least once, and only one Delete succeeds.
//
// # States and order
//
// A message is [Active] while it can be received, [Inactive] while it is leased, [Delayed]
// while it waits for a later time or for its group, and [Dead] once it has been given up on.
// Active messages leave by priority and then in send order, and one that comes back takes
// its old position. Priority is strict, so steady urgent traffic starves the rest.
//
// # Errors and contexts
//
// Every error wraps one of this package's sentinels, or is the context's. A call that fails
// has changed nothing, except as [BatchError], [DecodeError], [ErrCancelled], [ErrStorage] and
// [Queue.RedriveAll] describe. Calls that take a receipt go through even if their context is
// done, so that a shutdown cannot drop finished work. If a cancellation and a delivery
// happen together, the delivery wins.
//
// # Time
//
// A queue keeps no goroutine. Every call first catches up to the present, and one timer
// wakes blocked callers. Time is real unless [Config.Clock] is set, and the queue works
// inside [testing/synctest] with no option set.
//
// # Around the queue
//
// Package worker runs a handler over a queue, durable keeps a queue in a file, and leaseqtest
// helps with tests. Package mnsserver serves queues to MNS SDKs, and mnsclient puts the
// hosted service behind the same [Interface].
package leaseq
