package durable

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leaseq/leaseq"
)

func TestABackupHasEverythingThatTheQueueHas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, receipts := openWithEveryState(t, newPath(t))
		path := filepath.Join(t.TempDir(), "new", "backup.db")
		check(Backup(t.Context(), q, path))
		if names := namesBeside(path); len(names) != 1 {
			t.Errorf("the directory holds %v", names)
		}
		restored := mustOpen(t, path, sampleConfig)
		if got, want := describe(restored), describe(q); got != want {
			t.Errorf("got\n%swant\n%s", got, want)
		}
		check(restored.DeleteBatch(t.Context(), receipts))
		if !must(restored.Send(t.Context(), "again", leaseq.WithDedupKey("lingering"))).Duplicate {
			t.Error("a dedup key was lost")
		}
	})
}

func TestABackupOfABusyQueueIsWholeAndUpToDate(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	q := mustOpen(t, newPath(t), leaseq.Config{})
	var traffic sync.WaitGroup
	defer traffic.Wait()
	defer stop()
	for range 4 {
		traffic.Go(func() {
			for ctx.Err() == nil {
				cycle(context.WithoutCancel(ctx), q, strings.Repeat("x", 20_000))
			}
		})
	}
	for i := range 20 {
		must(q.Send(ctx, fmt.Sprintf("%60000d", i), leaseq.WithDelay(time.Hour)))
		path := newPath(t)
		check(Backup(ctx, q, path))
		if report := must(Check(path)); report.Damaged() || mustOpen(t, path, leaseq.Config{}).Stats().Delayed != i+1 {
			t.Fatalf("backup %d:\n%v", i, report)
		}
	}
}

func TestABackupThatCannotBeMadeLeavesNoFile(t *testing.T) {
	ctx, own, path := t.Context(), newPath(t), newPath(t)
	q := mustOpen(t, own, leaseq.Config{})
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	for _, c := range []struct{ got, want error }{
		{Backup(ctx, q, own), fs.ErrExist},
		{Backup(ctx, q, ""), leaseq.ErrInvalidArgument},
		{Backup(ctx, must(leaseq.New[string](leaseq.Config{})), path), leaseq.ErrInvalidArgument},
		{Backup[string](ctx, nil, path), leaseq.ErrInvalidArgument},
		{Backup(cancelled, q, path), context.Canceled},
		{errors.Join(q.Close(), Backup(ctx, q, path)), leaseq.ErrClosed},
	} {
		if !errors.Is(c.got, c.want) || len(namesBeside(path)) > 0 {
			t.Errorf("got %v and the files %v, want %v", c.got, namesBeside(path), c.want)
		}
	}
}
