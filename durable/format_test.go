package durable

import (
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/logfile"
)

var writeSample = flag.Bool("write-sample", false, "write the sample of the current format version into testdata, if it has none")

var sampleConfig = leaseq.Config{DedupWindow: 24 * time.Hour}

// sampleAge is how long writeHistory and openWithEveryState take, on a bubble's clock.
const sampleAge = 10 * time.Second

// openWithEveryState makes a queue with every kind of record and field, and returns its live receipts.
func openWithEveryState(t *testing.T, path string) (*queue, []leaseq.Receipt) {
	ctx, q := t.Context(), mustOpen(t, path, sampleConfig)
	lease := func(body string, opts ...leaseq.SendOption) leaseq.Receipt {
		must(q.Send(ctx, body, opts...))
		time.Sleep(time.Second)
		return must(q.Receive(ctx, noWait, leaseq.WithVisibility(time.Hour))).Receipt
	}
	check(q.Delete(ctx, lease("deleted", leaseq.WithDedupKey("lingering"))))
	check(q.DeadLetter(ctx, lease("dead"), "it cannot be parsed"))
	check(q.DeadLetter(ctx, lease("redriven, behind a later lease", leaseq.WithGroup("g")), "for now"))
	leased := lease("leased", leaseq.WithGroup("g"), leaseq.WithDedupKey("held"))
	for m := range q.Messages(leaseq.Dead) {
		if m.Group != "" {
			check(q.Redrive(ctx, m.ID))
		}
	}
	must(q.ChangeVisibility(ctx, lease("lapsed"), 0))
	must(q.Send(ctx, "blocked", leaseq.WithGroup("g")))
	must(q.Send(ctx, "duplicate", leaseq.WithDedupKey("held")))
	must(q.Send(ctx, "urgent \xff\x00", leaseq.WithPriority(1), leaseq.WithAttributes(map[string]string{"lang": "日本語", "empty": ""})))
	must(q.Send(ctx, ""))
	must(q.Send(ctx, strings.Repeat("large ", 1500), leaseq.WithPriority(16)))
	check(q.Remove(ctx, must(q.Send(ctx, "removed")).ID))
	must(q.Send(ctx, "scheduled", leaseq.WithDeliveryTime(time.Now().Add(49*time.Hour)), leaseq.WithCoalesceKey("c")))
	urgent := func(body string, opts ...leaseq.SendOption) leaseq.Delivery[string] {
		must(q.Send(ctx, body, append(opts, leaseq.WithPriority(2))...))
		ds := must(q.ReceiveBatch(ctx, 2, leaseq.WithVisibility(time.Hour)))
		check(q.Release(ctx, ds[0].Receipt))
		return ds[1]
	}
	check(q.Retry(ctx, urgent("retried", leaseq.WithCoalesceKey("d")).Receipt, 50*time.Hour, "it is down"))
	check(q.Snooze(ctx, urgent("snoozed").Receipt, 51*time.Hour))
	check(q.Cancel(ctx, urgent("cancelled", leaseq.WithGroup("h")).ID))
	must(q.Send(ctx, "behind the cancelled", leaseq.WithGroup("h")))
	delayed := must(q.Send(ctx, "delayed", leaseq.WithDelay(48*time.Hour)))
	return q, []leaseq.Receipt{leased, delayed.Receipt}
}

// writeHistory leaves a file with ten different totals, and enough messages for a branch page.
func writeHistory(t *testing.T, path string) {
	ctx, q := t.Context(), mustOpen(t, path, leaseq.Config{Retention: time.Second})
	lease := func() leaseq.Delivery[string] { return must(q.Receive(ctx, noWait)) }
	for i := range 40 {
		id := must(q.Send(ctx, "history", leaseq.WithDedupKey("k"))).ID
		must(q.Send(ctx, "history", leaseq.WithDedupKey("k")))
		switch {
		case i < 3:
			check(q.Release(ctx, lease().Receipt))
		case i < 9:
			must(q.ChangeVisibility(ctx, lease().Receipt, 0))
		case i < 18:
			check(q.DeadLetter(ctx, lease().Receipt, ""))
			check(q.Redrive(ctx, id))
		}
		switch {
		case i < 13:
			check(q.Delete(ctx, lease().Receipt))
		case i < 35:
			check(q.Remove(ctx, id))
		default:
			time.Sleep(time.Second)
		}
	}
	for range 16 {
		must(q.Send(ctx, strings.Repeat("filler ", 100), leaseq.WithDelay(72*time.Hour)))
	}
	check(q.Close())
}

// exercise prints a sample queue, and what only using it can show: its receipts, keys and turns.
func exercise(t *testing.T, q *queue, receipts []leaseq.Receipt) string {
	text := describe(q)
	for _, key := range []string{"lingering", "held"} {
		sent := must(q.Send(t.Context(), "again", leaseq.WithDedupKey(key)))
		text += fmt.Sprintln(key, sent.ID, sent.Duplicate)
	}
	text += fmt.Sprintln("delete:", q.DeleteBatch(t.Context(), receipts))
	text += describe(q)
	// Just before the lingering key's window ends, and at its end.
	for _, d := range []time.Duration{sampleConfig.DedupWindow - 5*time.Second - 1, 1} {
		time.Sleep(d)
		text += fmt.Sprintln("lingers:", must(q.Send(t.Context(), "again", leaseq.WithDedupKey("lingering"))).Duplicate)
	}
	return text
}

// Each sample was written by the release that introduced its version, with
//
//	go test ./durable -run Sample -write-sample
//
// and never changes. The text beside it is its receipts, and what the queue that wrote it then showed.
// v2-crashed is the same queue before it was closed, and v1-compacted is what "bbolt compact" makes of v1.
func TestTheSampleOfEachFormatVersionOpens(t *testing.T) {
	if _, err := os.Stat("testdata/v2.db"); *writeSample && errors.Is(err, os.ErrNotExist) {
		synctest.Test(t, func(t *testing.T) {
			path := newPath(t)
			writeHistory(t, path)
			q, receipts := openWithEveryState(t, path)
			check(q.Pause(t.Context()))
			check(os.WriteFile("testdata/v2-crashed.db", must(os.ReadFile(path)), 0o644))
			check(q.Close())
			check(os.WriteFile("testdata/v2.db", must(os.ReadFile(path)), 0o644))
			check(os.WriteFile("testdata/v2.txt", []byte(fmt.Sprintln(receipts[0], receipts[1])+exercise(t, mustOpen(t, path, sampleConfig), receipts)), 0o644))
		})
	}
	for _, name := range []string{"v1", "v1-compacted", "v2", "v2-crashed"} {
		synctest.Test(t, func(t *testing.T) {
			version := name[:2]
			if version == "v1" && native.Uint16([]byte{1, 0}) != 1 {
				t.Skip("the samples of version 1 are little-endian")
			}
			firstLine, want, _ := strings.Cut(string(must(os.ReadFile("testdata/"+version+".txt"))), "\n")
			var receipts []leaseq.Receipt
			for text := range strings.FieldsSeq(firstLine) {
				receipts = append(receipts, must(leaseq.ParseReceipt(text)))
			}
			time.Sleep(sampleAge)
			got := exercise(t, mustOpen(t, crashCopy(t, "testdata/"+name+".db"), sampleConfig), receipts)
			if version == "v1" {
				got = regexp.MustCompile("(?m)^"+sinceVersion2+".*\n").ReplaceAllString(got, "")
			}
			if got != want {
				t.Errorf("%s gave\n%swant\n%s", name, got, want)
			}
		})
	}
}

func TestAnUpgradeKeepsTheFilesModeAndALinkToItAndClearsAnEarlierAttempt(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("modes and links work differently")
	}
	path, link := crashCopy(t, "testdata/v1.db"), newPath(t)
	check(errors.Join(os.Chmod(path, 0o640), os.Symlink(path, link), os.WriteFile(path+partialSuffix, []byte("half"), 0o600)))
	before := must(Check(link))
	check(mustOpen(t, link, leaseq.Config{}).Close())
	after := must(Check(path))
	if before.Version != 1 || after.Version != 2 || after.Messages != before.Messages || must(os.Stat(path)).Mode() != 0o640 || len(namesBeside(path)) != 1 {
		t.Errorf("before:\n%vafter:\n%vwith %v", before, after, namesBeside(path))
	}
}

func TestBytesThatLookLikeALabelDoNotHideAFileOfVersion1(t *testing.T) {
	const slotSize = 32 << 10
	data, path := must(os.ReadFile("testdata/v1.db")), newPath(t)
	data = append(data, make([]byte, 2*slotSize)...)
	binary.LittleEndian.PutUint32(data[3*blockSize+2*slotSize+16:], logfile.Checksum(make([]byte, 16)))
	check(os.WriteFile(path, data, 0o600))
	if report, err := Check(path); err != nil || report.Version != 1 {
		t.Errorf("Check gave %v and\n%v", err, report)
	}
}
