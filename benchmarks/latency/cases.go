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

type sweepCase struct {
	name string
	way  way
	body func(*trial)
}

// A backlog is what a queue holds when the timing starts.
type backlog struct {
	name     string
	messages int
	cfg      leaseq.Config
	body     string                        // for burst only; "" means payload
	option   func(i int) leaseq.SendOption // nil for plain messages
	then     func(*trial, *leaseq.Queue[string])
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
func anyDelay(i int) leaseq.SendOption {
	return leaseq.WithDelay(leaseTime + time.Duration(scatter(i))*time.Millisecond)
}

// scatter maps neighbours far apart, below 2^20.
func scatter(i int) int { return int(uint32(i) * 2654435761 >> 12) }

var (
	retained = leaseq.Config{Retention: 2 * leaseTime}
	windowed = leaseq.Config{DedupWindow: 2 * leaseTime}
	listened = leaseq.Config{OnEvent: func(leaseq.Event) {}}

	depths = []backlog{
		{name: "depth-0"},
		{name: "depth-1k", messages: 1000},
		{name: "depth-1M", messages: million},
		{name: "depth-10M", messages: 10 * million},
	}
	plain   = backlog{name: "plain-1M", messages: million}
	leased  = backlog{name: "leased-100k", messages: 100_000, then: leaseAll}
	delayed = backlog{name: "delayed-1M", messages: million, option: anyDelay}
	heard   = backlog{name: "OnEvent-1M", messages: million, cfg: listened}
	grouped = backlog{name: "groups-1M", messages: million, option: ownGroup}
	keyed   = backlog{name: "dedup-1M", messages: million, cfg: windowed, option: ownKey}
	kinds   = []backlog{
		plain, heard, grouped, keyed,
		{name: "one-group-1M", messages: million, option: oneGroup},
		{name: "priorities-1M", messages: million, option: priorities},
		{name: "retention-1M", messages: million, cfg: retained},
		{name: "attributes-100k", messages: 100_000, option: attributes},
	}
	instants = []struct {
		backlog
		ways   []way
		active bool // the messages are Active afterwards
	}{
		{backlog{name: "due-1M", messages: million, option: sameDelay}, eachStore, true},
		{backlog{name: "due-scattered-1M", messages: million, option: anyDelay}, memoryOnly, true},
		{backlog{name: "due-OnEvent-1M", messages: million, cfg: listened, option: sameDelay}, memoryOnly, true},
		{backlog{name: "lapse-1M", messages: million, then: leaseAll}, eachStore, true},
		{backlog{name: "die-1M", messages: million, cfg: leaseq.Config{MaxDequeueCount: 1}, then: leaseAll}, memoryOnly, false},
		{backlog{name: "expire-1M", messages: million, cfg: retained}, eachStore, false},
		{backlog{name: "expire-groups-1M", messages: million, cfg: retained, option: ownGroup}, memoryOnly, false},
		{backlog{name: "dedup-window-1M", messages: million, cfg: windowed, option: ownKey, then: deleteAll}, localWays, false},
	}
)

type record struct {
	Number int
	Text   string
}

func allCases() (cases []sweepCase) {
	add := func(family string, w way, input string, body func(*trial)) {
		cases = append(cases, sweepCase{family + "/" + w.name + "/" + input, w, body})
	}
	addEach := func(family string, ways []way, backlogs []backlog, body func(*trial, backlog)) {
		for _, w := range ways {
			for _, b := range backlogs {
				if b.messages <= w.depth {
					add(family, w, b.name, func(t *trial) { body(t, b) })
				}
			}
		}
	}
	add("floor", inMemory, "nothing", func(t *trial) { t.each("no call", t.scaled(10*million), func(int) error { return nil }) })
	for _, w := range allWays {
		for _, size := range []int{0, 64, 4 << 10, 64 << 10} {
			text := strings.Repeat("x", size)
			add("bodies", w, fmt.Sprint("string-", size), func(t *trial) { bodies(t, codec.String(), text, equal) })
			if w == overHTTP {
				continue // it has only text
			}
			add("bodies", w, fmt.Sprint("bytes-", size), func(t *trial) { bodies(t, codec.Bytes(), []byte(text), bytes.Equal) })
			fitting := record{1, text[:max(size-len(`{"Number":1,"Text":""}`), 0)]}
			add("bodies", w, fmt.Sprint("struct-", size), func(t *trial) { bodies(t, codec.JSON[record](), fitting, equal) })
		}
	}
	add("bodies", viaClient, "markup-65536", func(t *trial) { bodies(t, codec.String(), strings.Repeat(`<é&">x `, 8<<10), equal) })
	addEach("operations", allWays, slices.Concat(depths, []backlog{leased, delayed}), operations)
	addEach("burst", memoryOnly, kinds, burst)
	addEach("burst", localWays, []backlog{{name: "64KiB-4k", messages: 4000, body: strings.Repeat("x", 64<<10)}}, burst)
	addEach("whole", localWays, slices.Concat(depths[1:], []backlog{delayed, heard, grouped}), wholeQueue)
	addEach("survivors", memoryOnly, []backlog{plain, grouped, keyed}, survivors)
	// Fewer, because each batch of random deletes rewrites much of the file.
	addEach("survivors", []way{onDisk}, []backlog{{name: "plain-250k", messages: million / 4}}, survivors)
	for _, c := range instants {
		addEach("instant", c.ways, []backlog{c.backlog}, func(t *trial, b backlog) { instant(t, b, c.active) })
	}
	add("manage", viaClient, "queues-999", manage)
	for _, family := range []struct {
		name string
		body func(t *trial, goroutines int)
	}{{"goroutines", cycles}, {"polls", longPolls}, {"worker", workers}} {
		for _, w := range allWays {
			for _, goroutines := range []int{1, 100, w.goroutines} {
				add(family.name, w, strconv.Itoa(goroutines), func(t *trial) { family.body(t, goroutines) })
			}
		}
	}
	return cases
}

func equal[V comparable](a, b V) bool { return a == b }

// fill opens a queue that holds the backlog. Check the trial before using it.
func fill(t *trial, b backlog) (front leaseq.Interface[string], back *leaseq.Queue[string]) {
	front, back = open(t, codec.String(), b.cfg)
	load(t, back, b)
	return front, back
}

func load(t *trial, back *leaseq.Queue[string], b backlog) {
	var batch []leaseq.Outgoing[string]
	for i, n := 0, t.scaled(b.messages); i < n && t.check(nil); i++ {
		batch = append(batch, leaseq.Outgoing[string]{Body: payload, Options: b.options(i)})
		if len(batch) == bulk || i == n-1 {
			_, err := back.SendBatch(t.ctx, batch)
			t.check(err)
			batch = batch[:0]
		}
	}
	if b.then != nil && t.check(nil) {
		b.then(t, back)
	}
}

func receiveAll(t *trial, q *leaseq.Queue[string]) (receipts []leaseq.Receipt) {
	for q.Stats().Active > 0 && t.check(nil) {
		batch, err := q.ReceiveBatch(t.ctx, bulk)
		t.check(err)
		for _, d := range batch {
			receipts = append(receipts, d.Receipt)
		}
	}
	return receipts
}

func leaseAll(t *trial, q *leaseq.Queue[string]) { receiveAll(t, q) }

func deleteAll(t *trial, q *leaseq.Queue[string]) {
	for batch := range slices.Chunk(receiveAll(t, q), bulk) {
		t.check(q.DeleteBatch(t.ctx, batch))
	}
}

func stored(q *leaseq.Queue[string]) int {
	s := q.Stats()
	return s.Active + s.Inactive + s.Delayed + s.Dead
}
