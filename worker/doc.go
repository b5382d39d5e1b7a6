// Package worker runs a handler over the messages of a queue. It needs only
// [leaseq.Interface], so the same code serves the in-memory queue, the durable
// queue and the hosted service.
//
// [Run] passes one message to each call of the handler, and [RunBatch] several.
//
// # Outcomes
//
// What the handler returns decides what becomes of the message:
//
//   - nil deletes it, even if the handler's context has ended.
//   - An error, a panic or [runtime.Goexit] is a failed attempt. The message is Delayed
//     for [Config.Backoff], with the error as its LastError, and then delivered again.
//     So is a body that cannot be decoded, for which no handler runs.
//   - [RetryAfter] does the same, with a delay of the handler's choosing.
//   - [Snooze] delays the message too, but does not count the attempt. Nor does an error
//     that wraps [leaseq.ErrDiskFull], as from a follow-up that could not be stored.
//   - [Defer] leaves it for another release of the program, and never makes it Dead.
//   - [Permanent], or any failure of the last attempt that the queue's MaxDequeueCount
//     allows, makes it Dead at once, with the error as the reason.
//
// Delivery is at least once: a crash or an outage between the work and its Delete
// repeats the work, so handlers must be idempotent.
//
// On a queue that is not a [leaseq.Retrier], a message waits for its next attempt under a
// lease. The delay is then cut to the longest lease, and a snooze counts as an attempt.
// A queue that is not a [leaseq.DeadLetterer] keeps the message and delivers it again later.
//
// # Leases
//
// The worker leases a message only when it can start a handler on it. A heartbeat then
// extends the lease for as long as the handler runs. The worker times the lease on its own
// clock, and never reads a server's timestamps. If the queue refuses an extension, or none
// succeeds before the lease runs out, the handler's context ends with a cause that wraps
// [ErrLeaseLost]. If the message was cancelled, the cause wraps [leaseq.ErrCancelled] too.
//
// A handler is logged after each hour that it has run. To limit its time, set [Config.Timeout].
//
// The worker's clock is the queue's if the queue is [leaseq.Configured], and otherwise
// real time. ShutdownGrace and the pauses after queue errors end on that clock or in real
// time, whichever is first, so a frozen mock cannot hang a test.
//
// # Crashes
//
// A job that kills the process also ends the leases of the jobs that run beside it. So a
// message whose lease has lapsed is a suspect, and gets its last attempt alone: the worker
// stops receiving, gives the running handlers [Config.ShutdownGrace], and then cancels them
// and hands their messages back. The job that is at fault then dies alone.
//
// # Stopping
//
// When Run's context ends, the worker stops receiving and gives the running handlers
// [Config.ShutdownGrace]. Then it cancels them with the cause [ErrShutdown] and hands their
// messages back, which uses up no attempt on a [leaseq.Releaser]. A handler that has not
// returned 250 ms after that is abandoned: its message is handed back and its result is
// ignored. A queue that does not respond can hold Run up for 2 s more.
package worker
