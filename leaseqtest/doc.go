// Package leaseqtest helps to test code that uses a queue.
//
//   - [New] gives a queue on a mock clock, and [NewServer] a loopback MNS
//     endpoint for any SDK.
//   - [WaitForReceivers], [WaitForCounts], [AssertCounts] and [AssertBodies]
//     check a queue's state, and print what it holds when they fail.
//   - [NewFaulty] injects, from a seed, what a real service does and a perfect
//     double hides.
//   - [Conformance] states the contract of [leaseq.Interface], and holds an
//     implementation to it.
//
// The package has no global state, so all of it is safe under t.Parallel.
package leaseqtest
