package durable

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/simdisk"
)

// crashImages runs f, and returns what a crash would leave at each sync until the queue has caught up.
func crashImages(disk *simdisk.File, q *queue, f func()) (images [][]byte) {
	disk.Before = func(call string) error {
		if call == "sync" {
			images = append(images, disk.Bytes())
		}
		return nil
	}
	f()
	q.Stats()
	check(q.Close())
	return images
}

func TestACrashWhileCatchingUpChangesNoOutcome(t *testing.T) {
	const messages, batch = 20_000, 100 // the leases of a batch end together, and no step of catching up ends with a batch
	for _, maxDequeues := range []int{1, 2} {
		synctest.Test(t, func(t *testing.T) {
			disk, cfg := new(simdisk.File), leaseq.Config{MaxDequeueCount: maxDequeues, Limits: bulkConfig.Limits}
			q := must(openOn(disk, cfg))
			for range messages / batch {
				must(q.SendBatch(t.Context(), batchOf(batch, "x")))
				must(q.ReceiveBatch(t.Context(), batch))
				time.Sleep(time.Millisecond)
			}
			time.Sleep(time.Hour)
			images := crashImages(disk, q, func() { must(q.Send(t.Context(), "new")) })
			want := q.Stats()
			if len(images) < 2 || want.Totals.Lapsed != messages {
				t.Fatalf("%d syncs, and then %+v", len(images), want)
			}
			for i, image := range images {
				reopened := must(openOn(simdisk.New(image), cfg))
				if got := reopened.Stats(); got != want {
					t.Errorf("after a crash at sync %d:\n got %+v\nwant %+v", i, got, want)
				}
				check(reopened.Close())
			}
		})
	}
}

func TestASendWhileCatchingUpStaysActiveThoughTheClockGoesBack(t *testing.T) {
	disk, mock := new(simdisk.File), clock.NewMock()
	mock.Add(100 * time.Hour)
	q := must(openOn(disk, leaseq.Config{Clock: mock, Retention: time.Hour, Limits: bulkConfig.Limits}))
	for range 200 {
		must(q.SendBatch(t.Context(), batchOf(200, "x")))
	}
	mock.Add(10 * time.Hour)
	var sent leaseq.Sent
	for i, image := range crashImages(disk, q, func() { sent = must(q.Send(t.Context(), "new")) }) {
		reopened := must(openOn(simdisk.New(image), leaseq.Config{Clock: clock.NewMock()}))
		if m := must(reopened.Get(t.Context(), sent.ID)); m.State != leaseq.Active {
			t.Errorf("after a crash at sync %d it is %v", i, m.State)
		}
		check(reopened.Close())
	}
}
