// Package postgres keeps queues in PostgreSQL 14 or later, where any number of processes can share them.
// A [Queue] has the contract of a [leaseq.Queue], so packages worker, jobs and cron run on it unchanged.
// [Queue.SendTx] sends inside a transaction of your own.
//
// Make one [Client] for each process with [New], and then [Open] each queue.
//
// Every time is taken from the database's clock, and a call returns only when its change is committed.
// A lost connection is a transient error: later calls connect again. If it may have cut off the
// reply to a change that was made, the error wraps [ErrOutcomeUnknown].
package postgres
