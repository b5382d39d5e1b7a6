package main

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
)

const (
	million   = 1_000_000
	batchSize = 16
	leaseTime = time.Hour
)

var payload = strings.Repeat("x", 64)

// A benchCase is one family of measurements, on one back end, with one input.
type benchCase struct {
	name    string
	backEnd backEnd
	measure func(*run)
}

// A backlog is what a queue holds when the timing starts.
type backlog struct {
	name     string
	messages int
	cfg      leaseq.Config
	body     string                            // for burst only; "" means payload
	option   func(i int) leaseq.SendOption     // nil for plain messages
	prepare  func(*run, *leaseq.Queue[string]) // if not nil, runs after the messages are sent
}

func (b backlog) options(i int) []leaseq.SendOption {
	if b.option == nil {
		return nil
	}
	return []leaseq.SendOption{b.option(i)}
}

func oneGroup(int) leaseq.SendOption     { return leaseq.WithGroup("all") }
func ownGroup(i int) leaseq.SendOption   { return leaseq.WithGroup(strconv.Itoa(i)) }
func ownKey(i int) leaseq.SendOption     { return leaseq.WithDedupKey(strconv.Itoa(i)) }
func priorities(i int) leaseq.SendOption { return leaseq.WithPriority(1 + scatter(i)%16) }
func sameDelay(int) leaseq.SendOption    { return leaseq.WithDelay(leaseTime) }
func attributes(i int) leaseq.SendOption {
	return leaseq.WithAttributes(map[string]string{"number": strconv.Itoa(i), "tenant": "a"})
}
func scatteredDelay(i int) leaseq.SendOption {
	return leaseq.WithDelay(leaseTime + time.Duration(scatter(i))*time.Millisecond)
}

// scatter maps consecutive numbers to numbers that are far apart, all below 2^20.
func scatter(i int) int { return int(uint32(i) * 2654435761 >> 12) }

var (
	withRetention   = leaseq.Config{Retention: 2 * leaseTime}
	withDedupWindow = leaseq.Config{DedupWindow: 2 * leaseTime}
	withOnEvent     = leaseq.Config{OnEvent: func(leaseq.Event) {}}

	depths = []backlog{
		{name: "depth-0"},
		{name: "depth-1k", messages: 1000},
		{name: "depth-1M", messages: million},
		{name: "depth-10M", messages: 10 * million},
	}
	plain           = backlog{name: "plain-1M", messages: million}
	leased          = backlog{name: "leased-100k", messages: 100_000, prepare: leaseAll}
	delayed         = backlog{name: "delayed-1M", messages: million, option: scatteredDelay}
	observed        = backlog{name: "OnEvent-1M", messages: million, cfg: withOnEvent}
	grouped         = backlog{name: "groups-1M", messages: million, option: ownGroup}
	keyed           = backlog{name: "dedup-1M", messages: million, cfg: withDedupWindow, option: ownKey}
	featureBacklogs = []backlog{
		plain, observed, grouped, keyed,
		{name: "one-group-1M", messages: million, option: oneGroup},
		{name: "priorities-1M", messages: million, option: priorities},
		{name: "retention-1M", messages: million, cfg: withRetention},
		{name: "attributes-100k", messages: 100_000, option: attributes},
	}
	catchUpCases = []struct {
		backlog
		backEnds []backEnd
		active   bool // the messages are Active afterwards
	}{
		{backlog{name: "due-1M", messages: million, option: sameDelay}, exceptClient, true},
		{backlog{name: "due-scattered-1M", messages: million, option: scatteredDelay}, localBackEnds, true},
		{backlog{name: "due-OnEvent-1M", messages: million, cfg: withOnEvent, option: sameDelay}, memoryOnly, true},
		{backlog{name: "lapse-1M", messages: million, prepare: leaseAll}, exceptClient, true},
		{backlog{name: "dead-1M", messages: million, cfg: leaseq.Config{MaxDequeueCount: 1}, prepare: leaseAll}, localBackEnds, false},
		{backlog{name: "expire-1M", messages: million, cfg: withRetention}, exceptClient, false},
		{backlog{name: "expire-groups-1M", messages: million, cfg: withRetention, option: ownGroup}, localBackEnds, false},
		{backlog{name: "dedup-window-1M", messages: million, cfg: withDedupWindow, option: ownKey, prepare: deleteAll}, localBackEnds, false},
	}
)

type structBody struct {
	Number int
	Text   string
}

func allCases() (cases []benchCase) {
	add := func(family string, be backEnd, input string, measure func(*run)) {
		cases = append(cases, benchCase{family + "/" + be.name + "/" + input, be, measure})
	}
	addEach := func(family string, backEnds []backEnd, backlogs []backlog, measure func(*run, backlog)) {
		for _, be := range backEnds {
			for _, b := range backlogs {
				if b.messages <= be.maxDepth {
					add(family, be, b.name, func(r *run) { measure(r, b) })
				}
			}
		}
	}
	add("baseline", inMemory, "nothing", func(r *run) { r.timeSerial("no call", r.scaled(10*million), func(int) error { return nil }) })
	for _, be := range allBackEnds {
		for _, size := range []int{0, 64, 4 << 10, 64 << 10} {
			text := strings.Repeat("x", size)
			add("bodies", be, fmt.Sprint("string-", size), func(r *run) { bodies(r, codec.String(), text, equal) })
			if be == overHTTP {
				continue // plainHTTP supports only string bodies
			}
			add("bodies", be, fmt.Sprint("bytes-", size), func(r *run) { bodies(r, codec.Bytes(), []byte(text), bytes.Equal) })
			sized := structBody{1, text[:max(size-len(`{"Number":1,"Text":""}`), 0)]}
			add("bodies", be, fmt.Sprint("struct-", size), func(r *run) { bodies(r, codec.JSON[structBody](), sized, equal) })
		}
	}
	add("bodies", viaClient, "markup-65536", func(r *run) { bodies(r, codec.String(), strings.Repeat(`<é&">x `, 8<<10), equal) })
	addEach("operations", allBackEnds, slices.Concat(depths, []backlog{leased, delayed}), operations)
	addEach("burst", memoryOnly, featureBacklogs, burst)
	addEach("burst", localBackEnds, []backlog{{name: "64KiB-4k", messages: 4000, body: strings.Repeat("x", 64<<10)}}, burst)
	addEach("whole-queue", localBackEnds, slices.Concat(depths[1:], []backlog{delayed, observed, grouped}), wholeQueue)
	addEach("survivors", memoryOnly, []backlog{plain, grouped, keyed}, survivors)
	addEach("survivors", []backEnd{onDisk}, []backlog{{name: "plain-250k", messages: million / 4}}, survivors)
	for _, c := range catchUpCases {
		addEach("catch-up", c.backEnds, []backlog{c.backlog}, func(r *run, b backlog) { catchUp(r, b, c.active) })
	}
	addEach("admin", workQueues(), depths[1:3], retriesAndAdmin)
	addEach("dashboard", workQueues(), depths[1:3], dashboard)
	for _, be := range workQueues() {
		for _, n := range []int{10, 10_000} {
			add("schedules", be, fmt.Sprint("entries-", n), func(r *run) { schedules(r, n) })
		}
		for _, m := range []mix{{1, 64}, {1000, 64}, {10, 48 << 10}} {
			add("kinds", be, fmt.Sprintf("kinds-%d-bytes-%d", m.kinds, m.size), func(r *run) { kinds(r, m) })
		}
		for _, size := range []int{2, 100, 5000} {
			add("batches", be, fmt.Sprint("size-", size), func(r *run) { batches(r, size) })
		}
	}
	add("manage-queues", viaClient, "queues-999", manageQueues)
	for _, family := range []struct {
		name    string
		measure func(r *run, goroutines int)
	}{{"goroutines", cycles}, {"long-polls", longPolls}, {"worker", workers}} {
		for _, be := range allBackEnds {
			for _, goroutines := range []int{1, 100, be.maxGoroutines} {
				add(family.name, be, strconv.Itoa(goroutines), func(r *run) { family.measure(r, goroutines) })
			}
		}
	}
	return cases
}

func equal[V comparable](a, b V) bool { return a == b }

// openFilled opens a queue and fills it with the backlog. Use the queue only if the run has
// not failed.
func openFilled(r *run, b backlog) (q leaseq.Interface[string], direct *leaseq.Queue[string]) {
	q, direct = open(r, codec.String(), b.cfg)
	fill(r, direct, b)
	return q, direct
}

func fill(r *run, direct *leaseq.Queue[string], b backlog) {
	sendAll(r, direct, b, r.scaled(b.messages))
	if b.prepare != nil && r.check(nil) {
		b.prepare(r, direct)
	}
}

// sendAll sends n messages with the backlog's options.
func sendAll(r *run, q leaseq.Interface[string], b backlog, n int) {
	var batch []leaseq.Outgoing[string]
	for i := 0; i < n && r.check(nil); i++ {
		batch = append(batch, leaseq.Outgoing[string]{Body: payload, Options: b.options(i)})
		if len(batch) == setupBatchSize || i == n-1 {
			_, err := q.SendBatch(r.ctx, batch)
			r.check(err)
			batch = batch[:0]
		}
	}
}

func receiveAll(r *run, q *leaseq.Queue[string]) (receipts []leaseq.Receipt) {
	for q.Stats().Active > 0 && r.check(nil) {
		// As on a real clock, the leases of each batch end at an instant of their own.
		batch, err := q.ReceiveBatch(r.ctx, setupBatchSize, leaseq.WithVisibility(leaseTime+time.Duration(len(receipts))))
		r.check(err)
		for _, d := range batch {
			receipts = append(receipts, d.Receipt)
		}
	}
	return receipts
}

func leaseAll(r *run, q *leaseq.Queue[string]) { receiveAll(r, q) }

func deleteAll(r *run, q *leaseq.Queue[string]) {
	for batch := range slices.Chunk(receiveAll(r, q), setupBatchSize) {
		r.check(q.DeleteBatch(r.ctx, batch))
	}
}

func stored(q *leaseq.Queue[string]) int {
	s := q.Stats()
	return s.Active + s.Inactive + s.Delayed + s.Dead
}
