package durable

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/simdisk"
)

// fillDisk sends until the disk is full, and returns how many messages it has sent.
func fillDisk(t *testing.T, q *queue, body string, opts func(i int) []leaseq.SendOption) (sent int) {
	for size := 16; size > 0; {
		batch := batchOf(size, body)
		for i := range batch {
			batch[i].Options = opts(sent + i)
		}
		before := q.Stats()
		if _, err := q.SendBatch(t.Context(), batch); err == nil {
			sent += size
		} else if size /= 16; !errors.Is(err, leaseq.ErrDiskFull) || !errors.Is(err, syscall.ENOSPC) || q.Stats().Totals != before.Totals {
			t.Fatalf("after %d messages, Send gave %v and left %+v", sent, err, q.Stats())
		}
	}
	return sent
}

func noOptions(int) []leaseq.SendOption { return nil }

func consumeAll(t *testing.T, q *queue, each func(d leaseq.Delivery[string]) error) (n int) {
	for ; q.Stats().Active > 0; n++ {
		if err := each(must(q.Receive(t.Context(), noWait, leaseq.WithVisibility(time.Hour)))); err != nil {
			t.Fatalf("after %d messages: %v", n, err)
		}
	}
	return n
}

func TestAFullDiskStopsSendsAndNothingElse(t *testing.T) {
	cfg := leaseq.Config{DedupWindow: 1000 * time.Hour, MaxDequeueCount: 3, Limits: leaseq.Limits{BatchBytes: 1 << 30}}
	for name, c := range map[string]struct {
		body string
		opts func(i int) []leaseq.SendOption
	}{
		"small":        {smallBody, noOptions},
		"large":        {strings.Repeat("x", 60_000), noOptions},
		"newest first": {smallBody, func(i int) []leaseq.SendOption { return []leaseq.SendOption{leaseq.WithPriority(max(1, 16-i/250))} }},
		"long keys": {"", func(i int) []leaseq.SendOption {
			return []leaseq.SendOption{leaseq.WithDedupKey(strings.Repeat("k", 900) + strconv.Itoa(i))}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, disk := t.Context(), new(simdisk.File)
				disk.Limit(1 << 20)
				q := must(openOn(disk, cfg))
				sent := fillDisk(t, q, c.body, c.opts)
				disk.Limit(1) // something else takes whatever the file gives back
				if !q.Stats().DiskFull {
					t.Error("Stats does not say that the disk is full")
				}

				// Each message goes through the most that can happen to it, some of that in single commits.
				consumeAll(t, q, func(d leaseq.Delivery[string]) error {
					return q.Retry(ctx, d.Receipt, time.Minute, strings.Repeat("a long reason ", 100))
				})
				time.Sleep(time.Minute)
				for range 2 {
					consumeAll(t, q, func(leaseq.Delivery[string]) error { return nil })
					time.Sleep(time.Hour)
				}
				check(q.Close())
				q = must(openOn(disk, cfg))
				if redriven := must(q.RedriveAll(ctx)); redriven != sent || sent == 0 {
					t.Fatalf("%d of %d messages were Dead", redriven, sent)
				}
				if n := consumeAll(t, q, func(d leaseq.Delivery[string]) error { return q.Delete(ctx, d.Receipt) }); n != sent {
					t.Errorf("%d of %d messages were consumed", n, sent)
				}
				disk.Limit(0)
				must(q.SendBatch(ctx, batchOf(16, strings.Repeat("x", 60_000))))
				check(q.Close())
			})
		})
	}
}

func TestADiskIsNoLongerSaidToBeFullOnceASendWouldFit(t *testing.T) {
	disk := new(simdisk.File)
	disk.Limit(1 << 20)
	q := must(openOn(disk, leaseq.Config{}))
	defer q.Close()
	fillDisk(t, q, smallBody, noOptions)
	wasFull := must(q.Counts(t.Context())).DiskFull
	if disk.Limit(0); !wasFull || q.Stats().DiskFull {
		t.Errorf("DiskFull went from %t to %t", wasFull, q.Stats().DiskFull)
	}
}

func TestADiskThatReallyFills(t *testing.T) {
	dir := t.TempDir()
	if output, err := exec.Command("mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", dir).CombinedOutput(); err != nil {
		t.Skipf("cannot mount a small file system: %v: %s", err, output)
	}
	t.Cleanup(func() { check(exec.Command("umount", dir).Run()) })
	ctx, path, other := t.Context(), filepath.Join(dir, "queue.db"), filepath.Join(dir, "other")
	takeTheRest := func() {
		f := must(os.OpenFile(other, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600))
		defer f.Close()
		if _, err := f.Write(make([]byte, 8<<20)); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("filling the disk gave %v", err)
		}
	}
	q := mustOpen(t, path, leaseq.Config{})
	sent := fillDisk(t, q, smallBody, noOptions)
	takeTheRest()
	if err := Backup(ctx, q, filepath.Join(dir, "backup.db")); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("Backup gave %v", err)
	}
	check(q.Close())
	q = mustOpen(t, path, leaseq.Config{})
	consumed := consumeAll(t, q, func(d leaseq.Delivery[string]) error {
		if q.Stats().Active%1000 == 0 {
			takeTheRest()
		}
		return q.Delete(ctx, d.Receipt)
	})
	check(os.Remove(other))
	if again := fillDisk(t, q, smallBody, noOptions); consumed != sent || sent < 20_000 || again < sent*9/10 {
		t.Errorf("%d messages fitted, %d were consumed, and then %d fitted", sent, consumed, again)
	}
}

func TestTheFileShrinksByItselfAndStaysSmallUnderSteadyTraffic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, path := t.Context(), newPath(t)
		q := mustOpen(t, path, bulkConfig)
		size := func() int64 {
			time.Sleep(2 * time.Second)
			return must(os.Stat(path)).Size()
		}
		idle := size()
		must(q.Send(ctx, "at the start of the file", leaseq.WithDelay(24*time.Hour)))
		must(q.SendBatch(ctx, batchOf(10_000, strings.Repeat("x", 3000))))
		must(q.Send(ctx, "at its end", leaseq.WithDelay(24*time.Hour)))
		full := size()
		drain(ctx, q)
		drained := size()
		for i := range 1000 {
			cycle(ctx, q, strings.Repeat("x", 64<<(i%9)))
		}
		if later := size(); idle > 300<<10 || full < 30e6 || full > 40e6 || drained > 450<<10 || later > 450<<10 || len(describe(q)) < 100 {
			t.Errorf("the file had %d bytes, then %d, %d and %d", idle, full, drained, later)
		}
	})
}

func TestMemoryDoesNotGrowWithTheSizeOfTheBodies(t *testing.T) {
	path, before := newPath(t), heapInUse()
	q := mustOpen(t, path, leaseq.Config{})
	for i := range 500 {
		body := fmt.Sprintf("%60000d", i)
		must(q.Send(t.Context(), body, leaseq.WithGroup(body[59_990:])))
	}
	filled := heapInUse() - before
	check(q.Close())
	q = mustOpen(t, path, leaseq.Config{})
	if reopened := heapInUse() - before; filled > 1<<20 || reopened > 1<<20 || must(q.Peek(t.Context())).Body != fmt.Sprintf("%60000d", 0) {
		t.Errorf("30 MB of bodies take %d bytes of heap, and %d after reopening", filled, reopened)
	}
}

func TestDedupKeysCanExpireOnAFullDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, disk, cfg := t.Context(), new(simdisk.File), bulkConfig
		cfg.DedupWindow = time.Hour
		q := must(openOn(disk, cfg))
		for first := 0; first < 20_000; first += 200 {
			batch := batchOf(200, "")
			for i := range batch {
				batch[i].Options = []leaseq.SendOption{leaseq.WithDedupKey(strconv.Itoa(first + i))}
			}
			must(q.SendBatch(ctx, batch))
			drain(ctx, q)
		}
		disk.Limit(must(disk.Size()) + 400_000)
		sent := fillDisk(t, q, strings.Repeat("x", 10_000), noOptions)
		time.Sleep(time.Hour)
		if n := consumeAll(t, q, func(d leaseq.Delivery[string]) error { return q.Delete(ctx, d.Receipt) }); n != sent || sent == 0 {
			t.Errorf("%d of %d messages were consumed", n, sent)
		}
		check(q.Close())
	})
}
