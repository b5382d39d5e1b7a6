package main

import (
	"fmt"
	"time"
)

// A section is one table of the report.
type section struct {
	title     string
	workloads []*workload
}

// A workload is one pattern of calls, which each of its peers runs in turn.
type workload struct {
	name        string // for the -workloads flag
	description string
	measure     func(*run) []float64
	rows        []row // one for each figure that measure returns
	peers       []sizedPeer
	duration    time.Duration // set if a run lasts for a fixed time
}

// A row is one figure that a workload measures, and one line of the table.
type row struct {
	label string
	unit  unit
}

// A sizedPeer is a peer and the amount of work that it gets. Slow peers get fewer messages, so
// that the comparison stays short.
type sizedPeer struct {
	*peer
	size
}

func (p *peer) sized(messages int) sizedPeer { return sizedPeer{p, size{messages: messages}} }

func (p sizedPeer) withDelayed(delayed int) sizedPeer {
	p.delayed = delayed
	return p
}

func (p sizedPeer) withWaiters(waiters int) sizedPeer {
	p.waiters = waiters
	return p
}

const million = 1_000_000

// suite lists the comparison benchmarks that need no PostgreSQL.
var suite = []section{
	{"In memory", inMemory},
	{"Running handlers", withHandlers},
	{"Over loopback HTTP", overHTTP},
	{"A server in a second process", inASecondProcess},
	{"Durable, synced before each call returns", onDisk},
}

var backlogPeers = []sizedPeer{
	leaseqPeer.sized(million), channelPeer.sized(million), workqueuePeer.sized(million), priorityqueuePeer.sized(million),
	mempubsubPeer.sized(32_000), natsPeer.sized(32_000), goqitePeer.sized(8_000),
}

var inMemory = []*workload{
	{
		name: "cycle", description: "One goroutine sends a message, receives it and deletes it.",
		measure: cyclesAndAllocations, rows: []row{{"Cycle", duration}, {"Allocations per cycle", count}},
		peers: []sizedPeer{
			leaseqPeer.sized(2 * million), channelPeer.sized(2 * million), workqueuePeer.sized(2 * million),
			priorityqueuePeer.sized(200_000), natsPeer.sized(8_000), goqitePeer.sized(8_000),
		},
	},
	{
		name: "fill", description: "One goroutine sends all the messages, then receives and deletes them.",
		measure: fillThenDrain, rows: []row{{"Fill, then drain", duration}}, peers: backlogPeers,
	},
	{
		name: "parallel", description: "Four goroutines send while four receive and delete.",
		measure: producersAndConsumers, rows: []row{{"4 producers, 4 consumers", rate}},
		peers: []sizedPeer{
			leaseqPeer.sized(million), channelPeer.sized(million), workqueuePeer.sized(million), priorityqueuePeer.sized(million),
			mempubsubPeer.sized(128_000), natsPeer.sized(32_000), goqitePeer.sized(8_000),
		},
	},
	{
		name: "busy", description: "100 goroutines each make one cycle after another, and read the clock once for each.",
		measure: slowestCycle, rows: []row{{"100 busy goroutines, the slowest cycle", duration}, {"100 busy goroutines, cycles", rate}},
		peers: []sizedPeer{leaseqPeer.sized(million), channelPeer.sized(million), workqueuePeer.sized(million), priorityqueuePeer.sized(200_000)},
	},
	{
		name: "random", description: "The same as `fill`, with random delays of up to 1 s and 16 priorities. The figure is CPU time.",
		measure: randomDelays, rows: []row{{"Random delays and priorities, CPU", duration}},
		peers: []sizedPeer{
			leaseqPeer.sized(million), delayingWorkqueuePeer.sized(million), priorityqueuePeer.sized(million),
			natsSchedulingPeer.sized(16_000), goqitePeer.sized(20_000),
		},
	},
	{
		name: "wake-1", description: "The median time from the start of a send until a blocked receiver has received and deleted the message. " +
			"Idle CPU is the share of one core that the process uses while nothing is sent.",
		measure: wakeUps, rows: []row{{"Wake-up, 1 waiting", duration}, {"Idle CPU, 1 waiting", percent}},
		peers: waitingPeers(1, 128),
	},
	{
		name: "wake-many", description: "The same as `wake-1`, with many receivers blocked.",
		measure: wakeUps, rows: []row{{"Wake-up, many waiting", duration}, {"Idle CPU, many waiting", percent}},
		peers: waitingPeers(10_000, 3),
	},
	{
		name: "delayed", description: "Runs `cycle` on an empty queue, stores many delayed messages, and runs it again. Each part uses half of the messages. The slowdown is the second time divided by the first.",
		measure: cyclesWithDelayed, rows: []row{{"Cycle with many delayed", duration}, {"Slowdown from delayed messages", factor}},
		peers: []sizedPeer{
			leaseqPeer.sized(2 * million).withDelayed(million), delayingWorkqueuePeer.sized(2 * million).withDelayed(million),
			priorityqueuePeer.sized(200_000).withDelayed(million), natsSchedulingPeer.sized(8_000).withDelayed(16_000), goqitePeer.sized(256).withDelayed(8_000),
		},
	},
	{
		name: "memory", description: "The live heap per stored message, not counting the body's bytes, and the share of it that is freed when the queue is drained.",
		measure: memory, rows: []row{{"Memory per message", byteCount}, {"Memory freed by draining", percent}}, peers: backlogPeers,
	},
}

// waitingPeers lists the peers whose receivers can block. goqite's receivers all poll, which
// makes each sample slow, so it has its own number of samples.
func waitingPeers(waiters, goqiteSamples int) []sizedPeer {
	var peers []sizedPeer
	for _, p := range []*peer{leaseqPeer, channelPeer, workqueuePeer, priorityqueuePeer, natsPeer} {
		peers = append(peers, p.sized(256).withWaiters(waiters))
	}
	return append(peers, goqitePeer.sized(goqiteSamples).withWaiters(waiters))
}

var withHandlers = []*workload{
	{
		name: "worker-1", description: "The peer's own worker drains a backlog with one handler, which does nothing.",
		measure: workerThroughput(1), rows: []row{{"Worker, 1 handler", duration}},
		peers: []sizedPeer{workerPeer.sized(400_000), goqiteJobsPeer.sized(512)},
	},
	{
		name: "worker-16", description: "The same as `worker-1`, with 16 handlers at once.",
		measure: workerThroughput(16), rows: []row{{"Worker, 16 handlers", duration}},
		peers: []sizedPeer{workerPeer.sized(400_000), goqiteJobsPeer.sized(3_200)},
	},
	pipeline(1, "1 handler"), pipeline(16, "16 handlers"), pipeline(256, "256 handlers"),
}

func pipeline(handlers int, label string) *workload {
	return &workload{
		name: fmt.Sprint("send-and-handle-", handlers), description: "One goroutine sends while the worker runs, with " + label + ".",
		measure: sendAndHandle(handlers), rows: []row{{"Send and handle, " + label, duration}},
		peers: []sizedPeer{workerPeer.sized(400_000), pondPeer.sized(400_000), antsPeer.sized(400_000)},
	}
}

var inASecondProcess = []*workload{
	served("serve-1", "1 client", 1, false, 9_600), served("serve-16", "16 clients", maxClients, false, 19_200),
	served("serve-disk-1", "1 client, on disk", 1, true, 1_920), served("serve-disk-16", "16 clients, on disk", maxClients, true, 6_400),
}

func served(name, label string, clients int, onDisk bool, messages int) *workload {
	return &workload{
		name: name, description: "Cycles of three requests each, from " + label + ". The server's CPU time includes its start.",
		measure: serverCycles(clients), rows: []row{{"Served cycles, " + label, rate}, {"Server's CPU for a request, " + label, duration}},
		peers: []sizedPeer{servePeer(onDisk).sized(messages), beanstalkdPeer(onDisk).sized(messages)},
	}
}

var overHTTP = []*workload{
	{
		name: "http-1", description: "One client sends a message, receives it and deletes it, in three requests on a keep-alive connection. The client and the server are in one process.",
		measure: cycles(1), rows: []row{{"HTTP cycle, 1 client", duration}},
		peers: []sizedPeer{serverPeer.sized(3_200), emptyHandlerPeer.sized(3_200), goawsPeer.sized(3_200)},
	},
	{
		name: "http-16", description: "The same as `http-1`, with 16 clients on one queue.",
		measure: cycles(maxClients), rows: []row{{"HTTP cycles, 16 clients", rate}},
		peers: []sizedPeer{serverPeer.sized(6_400), emptyHandlerPeer.sized(6_400), goawsPeer.sized(6_400)},
	},
	{
		name: "http-delayed", description: "The same as `delayed`, with the cycle of `http-1`.",
		measure: cyclesWithDelayed, rows: []row{{"HTTP cycle with many delayed", duration}, {"Slowdown from delayed messages", factor}},
		peers: []sizedPeer{serverPeer.sized(4_480).withDelayed(100_000), goawsPeer.sized(192).withDelayed(10_000)},
	},
}

var onDisk = []*workload{
	{
		name: "durable-send-1", description: "One caller sends one message at a time.",
		measure: sends(1), rows: []row{{"Durable sends, 1 caller", rate}}, peers: append(durablePeers(2_560, 2_560), riverSQLitePeer.sized(1_280)),
	},
	{
		name: "durable-send-64", description: "64 callers each send one message at a time.",
		measure: sends(64), rows: []row{{"Durable sends, 64 callers", rate}}, peers: append(durablePeers(16_000, 1_280), riverSQLitePeer.sized(1_280)),
	},
	{
		name: "durable-send-batch", description: "One caller sends 16 messages at a time.",
		measure: batchSends, rows: []row{{"Durable sends, batches of 16", rate}}, peers: append(durablePeers(6_400, 3_200), riverSQLitePeer.sized(3_200)),
	},
	{
		name: "durable-cycle-1", description: "One caller sends a message, receives it and deletes it.",
		measure: cycles(1), rows: []row{{"Durable cycles, 1 caller", rate}}, peers: durablePeers(768, 768),
	},
	{
		name: "durable-cycle-64", description: "64 callers each send a message, receive one and delete it.",
		measure: cycles(64), rows: []row{{"Durable cycles, 64 callers", rate}}, peers: durablePeers(16_000, 640),
	},
	{
		name: "durable-cycle-batch", description: "One caller sends 16 messages, receives them and deletes them.",
		measure: batchCycles, rows: []row{{"Durable cycles, batches of 16", rate}}, peers: durablePeers(6_400, 3_200),
	},
	{
		name: "durable-worker-100", description: "The peer's own worker drains a backlog with 100 handlers, which do nothing.",
		measure: workerThroughput(100), rows: []row{{"Durable worker, 100 handlers", rate}},
		peers: []sizedPeer{durablePeer.sized(6_400), goqiteFileJobsPeer.sized(1_280), riverSQLitePeer.sized(3_200)},
	},
}

func durablePeers(leaseqMessages, peerMessages int) []sizedPeer {
	return []sizedPeer{durablePeer.sized(leaseqMessages), bboltPeer.sized(peerMessages), natsFilePeer.sized(peerMessages), goqiteFilePeer.sized(peerMessages)}
}
