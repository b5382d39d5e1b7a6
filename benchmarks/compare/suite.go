package main

// A section is one table of the report.
type section struct {
	title     string
	workloads []*workload
}

// A workload is a job that each of its entrants does in turn.
type workload struct {
	name     string // for the -workloads flag
	about    string
	run      func(*trial) []float64
	rows     []row // one for each figure that run returns
	entrants []entrant
}

// A row is one figure of a workload.
type row struct {
	label string
	unit  unit
}

// An entrant is a peer and its share of work. Slow peers get fewer messages, to keep the race short.
type entrant struct {
	*peer
	size
}

func (p *peer) does(messages int) entrant { return entrant{p, size{messages: messages}} }

func (e entrant) past(parked int) entrant {
	e.parked = parked
	return e
}

func (e entrant) waking(waiters int) entrant {
	e.waiters = waiters
	return e
}

const million = 1_000_000

// course is the whole race.
var course = []section{
	{"In memory", inMemory},
	{"Running handlers", withHandlers},
	{"Over loopback HTTP", overHTTP},
	{"Durable, synced before each call returns", onDisk},
}

var backlogs = []entrant{
	leaseqPeer.does(million), channelPeer.does(million), workqueuePeer.does(million), priorityqueuePeer.does(million),
	mempubsubPeer.does(32_000), natsPeer.does(32_000), goqitePeer.does(8_000),
}

var inMemory = []*workload{
	{
		name: "cycle", about: "One goroutine sends a message, receives it and deletes it.",
		run: cyclesAndAllocations, rows: []row{{"Cycle", duration}, {"Allocations in a cycle", count}},
		entrants: []entrant{
			leaseqPeer.does(2 * million), channelPeer.does(2 * million), workqueuePeer.does(2 * million),
			priorityqueuePeer.does(200_000), natsPeer.does(8_000), goqitePeer.does(8_000),
		},
	},
	{
		name: "fill", about: "One goroutine sends all the messages, then receives and deletes them.",
		run: fillThenDrain, rows: []row{{"Fill, then drain", duration}}, entrants: backlogs,
	},
	{
		name: "parallel", about: "Four goroutines send while four receive and delete.",
		run: fourAndFour, rows: []row{{"4 producers, 4 consumers", rate}},
		entrants: []entrant{
			leaseqPeer.does(million), channelPeer.does(million), workqueuePeer.does(million), priorityqueuePeer.does(million),
			mempubsubPeer.does(128_000), natsPeer.does(32_000), goqitePeer.does(8_000),
		},
	},
	{
		name: "random", about: "As `fill`, with delays of up to 1 s and 16 priorities, in CPU time.",
		run: randomDelays, rows: []row{{"Random delays and priorities, CPU", duration}},
		entrants: []entrant{
			leaseqPeer.does(million), delayingWorkqueuePeer.does(million), priorityqueuePeer.does(million),
			natsSchedulingPeer.does(16_000), goqitePeer.does(20_000),
		},
	},
	{
		name: "wake-1", about: "The median time from the start of a send until a blocked receiver has received and deleted the message. " +
			"Idle CPU is the share of one core that the process uses while nothing is sent.",
		run: wakeUps, rows: []row{{"Wake-up, 1 waiting", duration}, {"Idle CPU, 1 waiting", share}},
		entrants: wakers(1, 128),
	},
	{
		name: "wake-many", about: "As `wake-1`, with many receivers blocked.",
		run: wakeUps, rows: []row{{"Wake-up, many waiting", duration}, {"Idle CPU, many waiting", share}},
		entrants: wakers(10_000, 3),
	},
	{
		name: "delayed", about: "As `cycle`: half of the messages before many delayed ones are stored, and half after.",
		run: cyclesPastParked, rows: []row{{"Cycle with many delayed", duration}, {"Slowdown from the delayed", factor}},
		entrants: []entrant{
			leaseqPeer.does(2 * million).past(million), delayingWorkqueuePeer.does(2 * million).past(million),
			priorityqueuePeer.does(200_000).past(million), natsSchedulingPeer.does(8_000).past(16_000), goqitePeer.does(256).past(8_000),
		},
	},
	{
		name: "memory", about: "Live heap for each stored message, beyond the body's bytes, and the share of it that is freed by draining the queue.",
		run: memory, rows: []row{{"Memory for a message", byteCount}, {"Memory returned", share}}, entrants: backlogs,
	},
}

// wakers lists the peers that can wait. goqite's receivers all poll, which makes each of its samples slow.
func wakers(waiters, goqiteSamples int) []entrant {
	var entrants []entrant
	for _, p := range []*peer{leaseqPeer, channelPeer, workqueuePeer, priorityqueuePeer, natsPeer} {
		entrants = append(entrants, p.does(256).waking(waiters))
	}
	return append(entrants, goqitePeer.does(goqiteSamples).waking(waiters))
}

var withHandlers = []*workload{
	{
		name: "worker-1", about: "The peer's own loop works off a backlog with one empty handler.",
		run: handling(1), rows: []row{{"Worker, 1 handler", duration}},
		entrants: []entrant{workerPeer.does(400_000), goqiteJobsPeer.does(512)},
	},
	{
		name: "worker-16", about: "As `worker-1`, with 16 handlers at once.",
		run: handling(16), rows: []row{{"Worker, 16 handlers", duration}},
		entrants: []entrant{workerPeer.does(400_000), goqiteJobsPeer.does(3_200)},
	},
}

var overHTTP = []*workload{
	{
		name: "http-1", about: "One client sends, receives and deletes: three requests on a kept connection. Client and server share the process.",
		run: cycles(1), rows: []row{{"HTTP cycle, 1 client", duration}},
		entrants: []entrant{serverPeer.does(3_200), emptyHandlerPeer.does(3_200), goawsPeer.does(3_200)},
	},
	{
		name: "http-16", about: "As `http-1`, with 16 clients on one queue.",
		run: cycles(mostClients), rows: []row{{"HTTP cycles, 16 clients", rate}},
		entrants: []entrant{serverPeer.does(6_400), emptyHandlerPeer.does(6_400), goawsPeer.does(6_400)},
	},
	{
		name: "http-delayed", about: "As `http-1`: half of the messages before many delayed ones are stored, and half after.",
		run: cyclesPastParked, rows: []row{{"HTTP cycle with many delayed", duration}, {"Slowdown from the delayed", factor}},
		entrants: []entrant{serverPeer.does(4_480).past(100_000), goawsPeer.does(192).past(10_000)},
	},
}

var onDisk = []*workload{
	{
		name: "durable-send-1", about: "One caller sends, a message at a time.",
		run: sends(1), rows: []row{{"Durable sends, 1 caller", rate}}, entrants: stores(2_560, 2_560),
	},
	{
		name: "durable-send-64", about: "64 callers send, each a message at a time.",
		run: sends(64), rows: []row{{"Durable sends, 64 callers", rate}}, entrants: stores(16_000, 1_280),
	},
	{
		name: "durable-send-batch", about: "One caller sends 16 messages at a time.",
		run: batchSends, rows: []row{{"Durable sends, batches of 16", rate}}, entrants: stores(6_400, 3_200),
	},
	{
		name: "durable-cycle-1", about: "One caller sends a message, receives it and deletes it.",
		run: cycles(1), rows: []row{{"Durable cycles, 1 caller", rate}}, entrants: stores(768, 768),
	},
	{
		name: "durable-cycle-64", about: "64 callers each send a message, receive one and delete it.",
		run: cycles(64), rows: []row{{"Durable cycles, 64 callers", rate}}, entrants: stores(16_000, 640),
	},
	{
		name: "durable-cycle-batch", about: "One caller sends 16 messages, receives them and deletes them.",
		run: batchCycles, rows: []row{{"Durable cycles, batches of 16", rate}}, entrants: stores(6_400, 3_200),
	},
}

func stores(ours, theirs int) []entrant {
	return []entrant{durablePeer.does(ours), bboltPeer.does(theirs), natsFilePeer.does(theirs), goqiteFilePeer.does(theirs)}
}
