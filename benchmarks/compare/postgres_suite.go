package main

import (
	"fmt"
	"io"
	"time"
)

// postgresSuite lists the benchmarks of -postgres. It has the soak only if that has a duration.
func postgresSuite(version string, snapshot, soak time.Duration, progress io.Writer) []section {
	sections := []section{
		{"Against River, on PostgreSQL " + version, againstRiver},
		{"Delays and groups, against plain messages", againstPlain},
		{"With an old snapshot open", []*workload{
			snapshotWorkload("snapshot-send", "Sends", "64 callers send", 64, replica.send, snapshot, progress),
			snapshotWorkload("snapshot-tx", "In transactions", "8 callers send, each message in a transaction,", 8, replica.sendInTransaction, snapshot, progress),
		}},
	}
	if soak > 0 {
		sections = append(sections, section{"Soak", []*workload{soakWorkload(soak, progress)}})
	}
	return sections
}

// backlogSize is the number of messages in a timed backlog.
const backlogSize = 96_000

func bothPeers(replicas, messages int) []sizedPeer {
	return []sizedPeer{postgresPeer(replicas).sized(messages), riverPeer(replicas).sized(messages)}
}

func sendingPeers(replicas, leaseqMessages, riverMessages int) []sizedPeer {
	return []sizedPeer{postgresPeer(replicas).sized(leaseqMessages), riverPeer(replicas).sized(riverMessages), riverDefaultPeer(replicas).sized(riverMessages)}
}

var againstRiver = []*workload{
	{
		name: "send-64", description: "64 callers each send one message at a time. In every workload that times sends, the first tenth is a warm-up.",
		measure: singleSends(64), rows: []row{{"Single sends, 64 callers", rate}}, peers: sendingPeers(1, 96_000, 16_000),
	},
	{
		name: "send-1", description: "One caller sends one message at a time.",
		measure: singleSends(1), rows: []row{{"Single sends, 1 caller", rate}}, peers: sendingPeers(1, 6_400, 6_400),
	},
	{
		name: "backlog-100", description: "The peer's own worker drains a backlog with 100 handlers, which do nothing. The time runs from its start until it has stopped, with every message settled.",
		measure: backlog(100), rows: []row{{"Backlog, 100 handlers", rate}}, peers: bothPeers(1, backlogSize),
	},
	{
		name: "backlog-2000", description: "The same as `backlog-100`, with 2,000 handlers.",
		measure: backlog(2000), rows: []row{{"Backlog, 2,000 handlers", rate}}, peers: bothPeers(1, backlogSize),
	},
	{
		name: "latency-one-client", description: "The median time from the start of a send until a handler of an idle worker starts.",
		measure: sendToHandler, rows: []row{{"Send to handler, one client", duration}}, peers: bothPeers(1, 512),
	},
	{
		name: "latency-two-clients", description: "The same as `latency-one-client`, but the sender and the worker each have a client and a pool.",
		measure: sendToHandler, rows: []row{{"Send to handler, between two clients", duration}}, peers: bothPeers(2, 512),
	},
	{
		name: "tx-1", description: "One caller begins a transaction, calls `SendTx` or `InsertTx`, and commits. " +
			"leaseq moves such messages into the queue later, in the next call on it. The second row includes that work.",
		measure: transactionalSends(1), peers: sendingPeers(1, 6_400, 6_400),
		rows: []row{{"Sends in transactions, 1 caller", rate}, {"The same, with deferred work", rate}},
	},
	{
		name: "tx-16", description: "The same as `tx-1`, with 16 callers.",
		measure: transactionalSends(16), peers: sendingPeers(1, 16_000, 16_000),
		rows: []row{{"Sends in transactions, 16 callers", rate}, {"The same, with deferred work", rate}},
	},
	{
		name: "replicas-send", description: "8 clients share the queue, each with its own pool and one caller.",
		measure: singleSends(8), rows: []row{{"Single sends, 8 clients with 1 caller each", rate}}, peers: sendingPeers(8, 12_800, 12_800),
	},
	{
		name: "replicas-backlog", description: "8 clients drain one backlog, each with its own pool and 16 handlers.",
		measure: backlog(16), rows: []row{{"Backlog, 8 clients with 16 handlers each", rate}}, peers: bothPeers(8, backlogSize),
	},
}

var againstPlain = []*workload{
	{
		name: "beside-delayed", description: "Runs `backlog-100`, stores many delayed messages, and runs it again. Each part uses half of the messages. The slowdown is the second time divided by the first.",
		measure: backlogBeside(allDelayed), rows: slowdownRows("Backlog", "beside many delayed"),
		peers: []sizedPeer{postgresPeer(1).sized(2 * backlogSize).withDelayed(million)},
	},
	{
		name: "beside-blocked", description: "The same as `beside-delayed`, but the stored messages are one group, and only its head has a delay.",
		measure: backlogBeside(oneBlockedGroup), rows: slowdownRows("Backlog", "beside a blocked group"),
		peers: []sizedPeer{postgresPeer(1).sized(2 * backlogSize).withDelayed(100_000)},
	},
	{
		name: "groups", description: "Runs `send-64` and drains the result as `backlog-100` does. Then it does both with messages that are spread over 1,000 groups. Each part uses half of the messages.",
		measure: groupedTraffic(1000), rows: append(slowdownRows("Sends", "in 1,000 groups"), slowdownRows("Backlog", "in 1,000 groups")...),
		peers: []sizedPeer{postgresPeer(1).sized(backlogSize)},
	},
}

// slowdownRows describes the figures of withSlowdown.
func slowdownRows(what, how string) []row {
	return []row{{what + ", plain", rate}, {what + " " + how, rate}, {what + " " + how + ": slowdown", factor}}
}

func snapshotWorkload(name, label, senders string, callers int, send sendFunc, d time.Duration, progress io.Writer) *workload {
	t := newTimeline(d, 6, progress)
	return &workload{
		name: name, description: fmt.Sprintf("Runs `backlog-100`. Then %s while 100 handlers work, with at most %d messages in flight. "+
			"After %v, another connection takes a REPEATABLE READ snapshot and holds it for %v.", senders, maxInFlight, t.startOf(1), d),
		measure: t.underSnapshot(callers, send), duration: t.each + d, peers: bothPeers(1, backlogSize),
		rows: t.rows(label, "no snapshot", row{label + ": no snapshot", rate}),
	}
}

func soakWorkload(d time.Duration, progress io.Writer) *workload {
	t := newTimeline(d, max(2, int(d/time.Minute)), progress)
	return &workload{
		name: "soak", description: fmt.Sprintf("Runs `backlog-100`. Then 64 callers send while 100 handlers work for %v, with at most %d messages in flight. "+
			"One message in 100 fails once, and is retried after the default backoff. Only autovacuum cleans up.", d, maxInFlight),
		measure: t.soak, duration: d, peers: []sizedPeer{postgresPeer(1).sized(backlogSize)},
		rows: t.rows("Soak", "the first interval"),
	}
}
