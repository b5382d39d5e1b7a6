// Package worker runs a handler over the messages of a queue. It needs only
// [leaseq.Interface], so the same code serves the in-memory queue, the durable
// queue and the hosted service.
//
// # Outcomes
//
// What the handler returns decides what becomes of the message:
//
//   - nil deletes it, even if the handler's context has ended.
//   - An error, a panic or [runtime.Goexit] hides it for [Config.Backoff], and
//     then it is delivered again. The wait occupies no handler.
//   - [RetryAfter] does the same with a delay of the handler's choosing.
//   - [Permanent], or any failure of the last delivery that the queue's
//     MaxDequeueCount allows, makes it Dead at once, with the error as the
//     reason. A queue that is not a [leaseq.DeadLetterer] keeps the message and
//     delivers it again later.
//
// Delivery is at least once: a crash or an outage between the work and its
// Delete repeats the work, so handlers should be idempotent.
//
// # Leases
//
// The worker leases a message only when it can start a handler on it, and
// extends the lease for as long as the handler runs. It times the lease by its
// own clock from the duration it asked for, and never reads a server's
// timestamps. If the queue refuses an extension, or none succeeds before the
// lease runs out, the handler's context ends with a cause that wraps
// [ErrLeaseLost].
//
// The worker's clock is the queue's if the queue is [leaseq.Configured], and
// otherwise real time. ShutdownGrace and the pauses after queue errors end on
// that clock or in real time, whichever is first, so a frozen mock cannot hang
// a test.
//
// # Stopping
//
// When Run's context ends, the worker stops receiving and gives the running
// handlers [Config.ShutdownGrace]. Then it cancels them with the cause
// [ErrShutdown] and hands their messages back, which uses up no attempt on a
// [leaseq.Releaser]. A handler that has not returned 250 ms after that is
// abandoned: its message is handed back and its result is ignored. An
// unresponsive queue can hold Run for 2 s more.
package worker
