package postgres_test

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/durable"
)

func TestAnExportKeepsSettingsKeysAndTheReasonForADeath(t *testing.T) {
	clock := newClock(t)
	q, _ := replicas(t, leaseq.Config{MaxDequeueCount: 1, DedupWindow: time.Hour}, clock)
	key := leaseq.WithDedupKey("k")
	id := mustSend(t, q, "crashes its worker", key).ID
	take(t, q, "crashes its worker")
	clock.Add(time.Minute)
	path := filepath.Join(t.TempDir(), "copy.db")
	check(t, durable.WriteFile(t.Context(), q, path))

	file, err := durable.OpenExisting(path, codec.String())
	check(t, err)
	defer file.Close()
	got, errFile := file.Get(t.Context(), id)
	want, errDatabase := q.Get(t.Context(), id)
	wantEqual(t, fmt.Sprint(got.State, got.DeadReason, got.LastError, errFile), fmt.Sprint(leaseq.Dead, want.DeadReason, want.LastError, errDatabase))
	wantEqual(t, file.Config().MaxDequeueCount, 1)
	again, err := file.Send(t.Context(), "again", key)
	check(t, err)
	wantEqual(t, again, leaseq.Sent{ID: id, Duplicate: true})
}
