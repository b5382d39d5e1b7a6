package leaseq_test

import (
	"cmp"
	"encoding/json"
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"
	"weak"

	"github.com/leaseq/leaseq"
)

func TestAPlainCycleAllocatesNothing(t *testing.T) {
	q := newQueue(t, leaseq.Config{})
	fill(t, q, 10_000, leaseq.WithDelay(time.Hour))
	equal(t, testing.AllocsPerRun(5, func() {
		for range 1000 {
			cycle(t, q, body64, leaseq.WithPriority(3), leaseq.WithDelay(0))
		}
	}), 0)
}

func TestByteBodiesAndAttributesAreCopiedInAndOut(t *testing.T) {
	t.Run("[]byte", testCopies[[]byte])
	t.Run("json.RawMessage", testCopies[json.RawMessage])
}

func testCopies[B ~[]byte](t *testing.T) {
	q := must(leaseq.New[B](leaseq.Config{}))
	scribble := func(m leaseq.Message[B]) {
		t.Helper()
		equal(t, string(m.Body)+m.Attributes["k"], "ab")
		m.Body[0], m.Attributes["k"] = '!', "!"
	}
	mine := leaseq.Message[B]{Body: B("a"), Attributes: map[string]string{"k": "b"}}
	must(q.Send(ctx, mine.Body, leaseq.WithAttributes(mine.Attributes)))
	scribble(mine)
	scribble(must(q.Peek(ctx)))
	for m := range q.Messages(leaseq.Active) {
		scribble(m)
	}
	for range 2 {
		d := must(q.Receive(ctx))
		scribble(d.Message)
		check(t, q.Release(ctx, d.Receipt))
	}
	wantErr(t, errOf(q.Send(ctx, make(B, 65537))), leaseq.ErrInvalidArgument, "65537")
}

func TestTheSizeLimitAppliesToNamedStringsAndNotToOtherTypes(t *testing.T) {
	type name string
	wantErr(t, errOf(must(leaseq.New[name](leaseq.Config{})).Send(ctx, name(text(65537)))), leaseq.ErrInvalidArgument)
	check(t, errOf(must(leaseq.New[[]int](leaseq.Config{})).Send(ctx, make([]int, 65537))))
	check(t, errOf(must(leaseq.New[error](leaseq.Config{})).Send(ctx, nil)))
}

func TestADeletedBodyIsUnreachableAtOnce(t *testing.T) {
	q := must(leaseq.New[*[64]byte](leaseq.Config{}))
	var gone []weak.Pointer[[64]byte]
	for i := range 1000 {
		body := new([64]byte)
		if i%100 == 0 {
			must(q.Send(ctx, body, leaseq.WithDelay(time.Hour))) // keeps its page alive
			continue
		}
		gone = append(gone, weak.Make(body))
		must(q.Send(ctx, body))
	}
	for range gone {
		consume(t, q)
	}
	runtime.GC()
	for i, body := range gone {
		if body.Value() != nil {
			t.Fatalf("body %d is still reachable", i)
		}
	}
	equal(t, q.Stats().Delayed, 10)
}

func TestMemoryReturnsAfterABurstEvenWithSurvivors(t *testing.T) {
	const burst = 100_000
	for name, opts := range map[string]func(i int) []leaseq.SendOption{
		"plain": func(int) []leaseq.SendOption { return nil },
		"groups and keys": func(i int) []leaseq.SendOption {
			return []leaseq.SendOption{leaseq.WithGroup(strconv.Itoa(i)), leaseq.WithDedupKey(strconv.Itoa(i))}
		},
	} {
		t.Run(name, func(t *testing.T) {
			q := newQueue(t, leaseq.Config{VisibilityTimeout: time.Hour})
			receipts := make([]leaseq.Receipt, burst)
			empty := heapInUse()
			for i := range burst {
				fill(t, q, 1, opts(i)...)
			}
			full := heapInUse() - empty
			if name == "plain" && full > 88*burst {
				t.Fatalf("a message takes %d bytes, want at most 88", full/burst)
			}
			for i := range receipts {
				receipts[i] = receive(q).Receipt
			}
			for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(burst)[burst/100:] {
				check(t, q.Delete(ctx, receipts[i]))
			}
			if left := heapInUse() - empty; left > full/10 {
				t.Fatalf("%d of %d bytes are left for 1%% of the messages", left, full)
			}
			runtime.KeepAlive(receipts)
		})
	}
}

func TestAMillionExtensionsOfALeaseUseConstantMemory(t *testing.T) {
	q := newQueue(t, leaseq.Config{})
	send(q, "a")
	lease := receive(q).Lease
	before := heapInUse()
	for range million {
		lease = must(q.ChangeVisibility(ctx, lease.Receipt, time.Hour))
	}
	if grown := heapInUse() - before; grown > 64<<10 {
		t.Fatalf("the heap grew by %d bytes", grown)
	}
}

// That the cycle is as quick is BenchmarkCycle's to show. Work that grew with the hidden
// messages would make this test's ten billion steps outlast the test binary's timeout.
func TestHiddenMessagesAreNotInTheWay(t *testing.T) {
	const n = 100_000
	q := newQueue(t, leaseq.Config{})
	fill(t, q, n, leaseq.WithDelay(time.Hour), leaseq.WithPriority(1))
	fill(t, q, n, leaseq.WithGroup("stuck"), leaseq.WithPriority(1))
	receive(q, leaseq.WithVisibility(time.Hour))
	for range n {
		cycle(t, q, "other")
	}
	wantCounts(t, q, 0, 1, 2*n-1, 0)
}

func TestStoredTextDoesNotPinTheBodyThatItWasCutFrom(t *testing.T) {
	q := newQueue(t, leaseq.Config{DedupWindow: time.Hour})
	before := heapInUse()
	for i := range 200 {
		body := strconv.Itoa(1000+i) + text(60_000)
		key := body[:4]
		send(q, body, leaseq.WithDedupKey(key), leaseq.WithGroup(key))
		send(q, "stays", leaseq.WithGroup(key), leaseq.WithCoalesceKey(key), leaseq.WithAttributes(map[string]string{key: key}))
		consume(t, q)
		check(t, q.Retry(ctx, receive(q).Receipt, time.Hour, key))
	}
	if grown := heapInUse() - before; grown > 1<<20 {
		t.Fatalf("200 small messages hold %d bytes", grown)
	}
}

func TestMemoryUseFollowsEveryMessageOnItsWayInAndOut(t *testing.T) {
	q, err := leaseq.New[string](leaseq.Config{})
	if err != nil {
		t.Fatal(err)
	}
	defer q.Close()
	ctx, body := t.Context(), strings.Repeat("x", 10_000)
	for name, leave := range map[string]func(leaseq.Delivery[string]) error{
		"Delete": func(d leaseq.Delivery[string]) error { return q.Delete(ctx, d.Receipt) },
		"Purge":  func(leaseq.Delivery[string]) error { return q.Purge(ctx) },
		"Remove": func(d leaseq.Delivery[string]) error {
			return cmp.Or(q.DeadLetter(ctx, d.Receipt, "r"), q.Remove(ctx, d.ID))
		},
		"Cancel": func(d leaseq.Delivery[string]) error {
			defer func() { _ = q.Release(ctx, d.Receipt) }() // which ends the cancelled lease
			return q.Cancel(ctx, d.ID)
		},
	} {
		_, errSend := q.Send(ctx, body, leaseq.WithGroup(body[:1000]))
		d, errReceive := q.Receive(ctx)
		stored := q.MemoryUse()
		if err := cmp.Or(errSend, errReceive, leave(d)); err != nil || stored < 11_000 || stored > 12_000 || q.MemoryUse() != 0 {
			t.Errorf("%s: the use went from %d to %d, with the error %v", name, stored, q.MemoryUse(), err)
		}
	}
}
