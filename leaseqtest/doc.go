// Package leaseqtest helps to test code that uses a queue, and code that implements one.
//
//   - [New] returns a queue on a mock clock. [NewServer] starts an MNS endpoint
//     on loopback, for any SDK.
//   - [WaitForReceivers], [WaitForCounts], [AssertCounts] and [AssertBodies]
//     check a queue's state, and print what it holds when they fail.
//   - [NewFaulty] injects duplicates, lost leases and transient errors, from a seed.
//   - [Conformance] tests an implementation or a wrapper of [leaseq.Interface].
//     [WorkQueueConformance] adds retries, dead letters, keys, groups, capacity,
//     retention and [leaseq.Admin].
//
// The package has no global state, so all of it is safe under t.Parallel.
package leaseqtest
