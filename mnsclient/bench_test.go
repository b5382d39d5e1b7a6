package mnsclient_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/leaseq/leaseq"
)

// cycle sends msgs, and then receives and deletes the same number. For one message it uses the
// single-message operations.
func cycle(ctx context.Context, q *queue, msgs []leaseq.Outgoing[string]) error {
	if len(msgs) == 1 {
		if _, err := q.Send(ctx, msgs[0].Body); err != nil {
			return err
		}
		d, err := q.Receive(ctx)
		if err != nil {
			return err
		}
		return q.Delete(ctx, d.Receipt)
	}
	_, err := q.SendBatch(ctx, msgs)
	for left := len(msgs); left > 0 && err == nil; {
		var ds []leaseq.Delivery[string]
		if ds, err = q.ReceiveBatch(ctx, left); err != nil {
			return err
		}
		receipts := make([]leaseq.Receipt, len(ds))
		for i, d := range ds {
			receipts[i] = d.Receipt
		}
		left, err = left-len(ds), q.DeleteBatch(ctx, receipts)
	}
	return err
}

// One operation is one message sent, received and deleted, with signatures on. The server
// is in this process, so its time and allocations count too.
func BenchmarkCycle(b *testing.B) {
	for _, shape := range []struct{ batch, size int }{{1, 64}, {1, 65536}, {16, 64}, {16, 4096}} {
		msgs := make([]leaseq.Outgoing[string], shape.batch)
		for i := range msgs {
			msgs[i].Body = strings.Repeat("x", shape.size)
		}
		for _, goroutines := range []int{1, 64} {
			b.Run(fmt.Sprintf("batch=%d/bytes=%d/goroutines=%d", shape.batch, shape.size, goroutines), func(b *testing.B) {
				q, _ := newServedQueue(b)
				var (
					begun atomic.Int64
					wg    sync.WaitGroup
				)
				b.ReportAllocs()
				b.SetBytes(int64(shape.size))
				b.ResetTimer()
				for range goroutines {
					wg.Go(func() {
						for begun.Add(int64(shape.batch)) < int64(b.N+shape.batch) {
							if err := cycle(b.Context(), q, msgs); err != nil {
								b.Error(err)
								return
							}
						}
					})
				}
				wg.Wait()
				b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msgs/s")
			})
		}
	}
}
