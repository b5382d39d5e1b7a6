package logfile

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leaseq/leaseq/internal/simdisk"
)

var seeds = flag.Int("seeds", 8, "how many random histories each test runs")

func must[V any](v V, err error) V {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

type recordID struct {
	table Table
	key   uint64
}

// state is what a file should hold. Its root record is under rootID.
type state map[recordID]string

var rootID = recordID{table: Tables}

// stateOf returns what a scan has found, or its first damage.
func stateOf(s *Scanned) (state, error) {
	if len(s.Damage) > 0 {
		return nil, errors.New(s.Damage[0])
	}
	found := state{}
	if s.Root != nil {
		found[rootID] = string(s.Root)
	}
	for t := range Table(Tables) {
		for key, at := range s.All(t) {
			value, err := s.Value(t, at)
			if err != nil {
				return nil, err
			}
			found[recordID{t, key}] = string(value)
		}
	}
	return found, nil
}

// history makes random commits, in waves of growth and decay, so that the file is compacted and shrunk.
type history struct {
	*File

	disk        *simdisk.File
	random      *rand.Rand
	done, doing state      // before and after the commit that is in progress
	doneMu      sync.Mutex // the upkeep that a commit starts can sync while done is being set
	nextKey     uint64
	commits     int
}

const testSpare = 2 * headerSize

func newHistory(seed int) *history {
	h := &history{random: rand.New(rand.NewPCG(uint64(seed), 1)), done: state{}, doing: state{}}
	disk := new(simdisk.File)
	check(Create(disk, nil))
	h.open(disk)
	return h
}

func (h *history) open(disk *simdisk.File) {
	s := must(Scan(disk))
	h.done = must(stateOf(s))
	h.disk, h.doing, h.File = disk, h.done, must(Open(s))
}

func (h *history) keys() (keys []uint64) {
	for id := range h.doing {
		if id.table == 0 {
			keys = append(keys, id.key)
		}
	}
	slices.Sort(keys)
	return keys
}

// step makes one commit. It leaves out the puts that find no room.
func (h *history) step() error {
	var b Batch
	next := maps.Clone(h.done)
	growing := h.commits/40%2 == 0
	for n := h.random.IntN(6); growing && n > 0; n-- {
		// Values of one size make the frames of different commits line up.
		h.nextKey++
		size := []int{100, 100, 100, 0, 3000, 3000, 70_000}[h.random.IntN(7)]
		value, cost := bytes.Repeat([]byte{byte(h.random.Uint32())}, size), Cost(size, testSpare)
		if h.Reserve(cost) == nil {
			defer h.Unreserve(cost)
			b.Put(0, h.nextKey, testSpare, value)
			next[recordID{0, h.nextKey}] = string(value)
		}
	}
	keys := h.keys()
	for n := map[bool]int{true: 1, false: []int{8, 8, 8, 100}[h.random.IntN(4)]}[growing]; len(keys) > 1; n-- { // the oldest stays, so it must be copied
		i := 1 + h.random.IntN(len(keys)-1)
		if n == 0 {
			b.Put(1, keys[0], 0, []byte{byte(h.commits)})
			next[recordID{1, keys[0]}] = string([]byte{byte(h.commits)})
			break
		}
		b.Delete(0, keys[i])
		delete(next, recordID{0, keys[i]})
		keys = slices.Delete(keys, i, i+1)
	}
	if h.random.IntN(150) == 0 {
		b.Clear()
		clear(next)
	}
	h.commits++
	next[rootID], h.doing = fmt.Sprint("commit ", h.commits), next
	if err := h.Commit(&b, []byte(next[rootID])); err != nil {
		return err
	}
	h.doneMu.Lock()
	h.done = next
	h.doneMu.Unlock()
	if synctest.Wait(); h.commits%40 == 0 {
		time.Sleep(2 * shrinkDelay)
		synctest.Wait()
	}
	return nil
}

// requireIntact requires that disk has all of the last commit that returned, and all or none of the next.
func (h *history) requireIntact(t *testing.T, disk Device) {
	t.Helper()
	h.doneMu.Lock()
	defer h.doneMu.Unlock()
	if got, err := stateOf(must(Scan(disk))); err != nil || !maps.Equal(got, h.done) && !maps.Equal(got, h.doing) {
		t.Errorf("in commit %d, the file has %d records and %q, and the error %v", h.commits, len(got), got[rootID], err)
	}
}

func forEachSeed(t *testing.T, test func(t *testing.T, h *history)) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, newHistory(seed)) })
		})
	}
}

// The power is cut before syncs of every kind: those of commits, compaction, shrinking, recovery and
// Close. Now and then the history goes on from what was left.
func TestAPowerCutLosesNoCommitThatHasReturned(t *testing.T) {
	forEachSeed(t, func(t *testing.T, h *history) {
		random := rand.New(rand.NewPCG(h.random.Uint64(), 2))
		var left *simdisk.File
		cutPower := func(disk *simdisk.File) *simdisk.File {
			disk.Before = func(call string) error {
				if call == "sync" && random.IntN(2) == 0 {
					left = disk.PowerCut(random)
					h.requireIntact(t, left)
				}
				return nil
			}
			return disk
		}
		cutPower(h.disk)
		for range 170 {
			left = nil
			if check(h.step()); h.random.IntN(8) > 0 {
				continue
			}
			next := left
			if check(h.Close()); next == nil {
				next = h.disk
			}
			h.open(cutPower(next))
		}
		check(h.Close())
	})
}

func TestEachWriteAndSyncFailingInTurnLosesNothing(t *testing.T) {
	failure := errors.New("the disk has failed")
	for n, failed := 0, true; failed; n += 1 + n/30 {
		synctest.Test(t, func(t *testing.T) {
			h, calls, failedCall := newHistory(0), 0, ""
			h.disk.Before = func(call string) error {
				if failedCall == "sync" {
					t.Errorf("a %s followed a failed sync", call)
				}
				if calls++; calls-1 != n {
					return nil
				}
				failedCall = call
				return failure
			}
			var err error
			for err == nil && h.commits < 85 {
				err = h.step()
			}
			// A file that cannot grow or shrink goes on. Any other failure is reported.
			if closeErr := h.Close(); (err != nil || failedCall == "sync") && !errors.Is(closeErr, failure) {
				t.Errorf("call %d, a %s, failed; Commit gave %v and Close %v", n, failedCall, err, closeErr)
			}
			h.requireIntact(t, h.disk)
			h.requireIntact(t, h.disk.PowerCut(h.random))
			failed = failedCall != ""
		})
	}
}

func TestOnAFullDiskOnlyReservationsFail(t *testing.T) {
	forEachSeed(t, func(t *testing.T, h *history) {
		for range 250 {
			if size := must(h.disk.Size()); h.commits > 10 && h.random.IntN(3) == 0 { // something else takes whatever is free
				h.disk.Limit(size)
			}
			check(h.step())
		}
		if err := h.Reserve(1 << 30); !errors.Is(err, syscall.ENOSPC) {
			t.Errorf("Reserve gave %v", err)
		}
		check(h.Close())
		h.requireIntact(t, h.disk)
	})
}

func TestTheFileShrinksAroundTheRecordsThatStay(t *testing.T) {
	forEachSeed(t, func(t *testing.T, h *history) {
		for range 80 {
			check(h.step())
		}
		if size := must(h.disk.Size()); size > 2*h.wanted()+2*slotSize || size > 1<<20 {
			t.Errorf("%d records take %d bytes", len(h.done), size)
		}
		check(h.Close())
	})
}

func TestASnapshotStaysWholeWhileTheFileChanges(t *testing.T) {
	forEachSeed(t, func(t *testing.T, h *history) {
		for range 30 {
			check(h.step())
		}
		want := h.done
		view, release, err := h.Snapshot()
		check(err)
		for range 100 {
			check(h.step())
		}
		if got, err := stateOf(&Scanned{View: *view}); err != nil || !maps.Equal(got, want) {
			t.Errorf("it has %d records, want %d; the error is %v", len(got), len(want), err)
		}
		release()
		check(h.Close())
	})
}

func TestAnInterruptedCreateLeavesABlankFileOrAnEmptyLog(t *testing.T) {
	random, preamble := rand.New(rand.NewPCG(1, 1)), bytes.Repeat([]byte("preamble"), 300)
	disk := new(simdisk.File)
	disk.Before = func(string) error {
		for range 200 {
			left := disk.PowerCut(random)
			if s, err := Scan(left); !must(IsBlank(left, preamble)) && (err != nil || len(s.Damage) > 0) {
				t.Fatalf("a file of %d bytes gave %v", len(left.Bytes()), err)
			}
		}
		return nil
	}
	check(Create(disk, preamble))
	if must(IsBlank(disk, preamble)) || must(IsBlank(simdisk.New(bytes.Repeat([]byte{1}, firstSlot)), preamble)) {
		t.Error("a file with contents counts as blank")
	}
}

// FuzzScan overwrites part of a file and cuts it short. Whatever is then read must have been
// written, and if nothing is reported, a file that was closed must be whole.
func FuzzScan(f *testing.F) {
	f.Add(true, uint32(0), []byte{}, uint32(1<<31))
	f.Add(true, uint32(firstSlot+labelSize+30), []byte{0xFF}, uint32(1<<31))
	f.Add(false, uint32(0), make([]byte, 5*PreambleSize), uint32(1<<31))
	f.Add(false, uint32(40_000), []byte("leaseq log\n"), uint32(100_000))

	disk, want := new(simdisk.File), state{}
	check(Create(disk, nil))
	file := must(Open(must(Scan(disk))))
	value := func(key uint64) []byte { return bytes.Repeat([]byte{byte(key)}, int(key*key)) }
	for key := range uint64(60) {
		var b Batch
		b.Put(0, key, 0, value(key))
		if want[recordID{0, key}] = string(value(key)); key%3 == 2 {
			b.Delete(0, key-2)
			delete(want, recordID{0, key - 2})
		}
		check(file.Commit(&b, []byte("root")))
	}
	want[rootID] = "root"
	images := map[bool][]byte{false: disk.Bytes()}
	check(file.Close())
	images[true] = disk.Bytes()

	f.Fuzz(func(t *testing.T, closed bool, offset uint32, overwrite []byte, size uint32) {
		data := slices.Clone(images[closed])
		copy(data[offset%uint32(len(data)):], overwrite)
		s, err := Scan(simdisk.New(data[:min(int64(size), int64(len(data)))]))
		if err != nil {
			return
		}
		for key, at := range s.All(0) {
			if got, err := s.Value(0, at); err == nil && (key >= 60 || !bytes.Equal(got, value(key))) {
				t.Fatalf("record %d was never written so", key)
			}
		}
		if got, err := stateOf(s); closed && err == nil && !maps.Equal(got, want) {
			t.Fatalf("it has %d records, want %d, and reports no damage", len(got), len(want))
		}
	})
}

func openNew() (*simdisk.File, *File) {
	disk := new(simdisk.File)
	check(Create(disk, nil))
	return disk, must(Open(must(Scan(disk))))
}

// putAll commits the records from key first on, each of the given size, with root as the root record.
func putAll(f *File, root string, first uint64, sizes ...int) error {
	var b Batch
	for i, size := range sizes {
		b.Put(0, first+uint64(i), 0, bytes.Repeat([]byte(root[:1]), size))
	}
	return f.Commit(&b, []byte(root))
}

func TestACommitThatFreesItsOwnFirstSegmentsSurvivesTheirReuse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const n = 2000
		disk, f := openNew()
		check(putAll(f, "filled", 0, make([]int, n)...))
		var b Batch
		for key := range uint64(n) {
			b.Delete(0, key)
		}
		check(f.Commit(&b, []byte("drained")))
		random := rand.New(rand.NewPCG(1, 1))
		disk.Before = func(call string) error {
			for i := 0; i < 100 && call == "sync"; i++ {
				if got, err := stateOf(must(Scan(disk.PowerCut(random)))); err != nil || len(got) > 2 {
					t.Fatalf("a power cut left %d records and %q, and the error %v", len(got), got[rootID], err)
				}
			}
			return nil
		}
		check(putAll(f, "next", n, 100_000))
	})
}

func TestAFileWhoseGrowthWasCutShortOpensAndWorks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, f := openNew()
		check(putAll(f, "acknowledged", 0, 10))
		synced := int(must(disk.Size()))
		check(putAll(f, "in progress", 1, 200_000))
		for size, data := synced, disk.Bytes(); size < len(data); size += 4096 {
			left := simdisk.New(data[:size])
			s := must(Scan(left))
			want, err := stateOf(s)
			if err != nil {
				t.Fatalf("at %d bytes: %v", size, err)
			}
			check(putAll(must(Open(s)), "next", 2, 100_000))
			if got, err := stateOf(must(Scan(left))); err != nil || len(got) != len(want)+1 {
				t.Fatalf("at %d bytes, there are %d records after the next commit, and the error is %v", size, len(got), err)
			}
		}
	})
}

// The second commit takes the same slots and offsets as the first, whose labels were lost, and ends at one of its frames.
func TestTheFramesOfATornCommitDoNotJoinALaterOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, f := openNew()
		size := int(commitSize([]byte("later")))
		check(putAll(f, "torn", 0, 100, size-headerSize, 100))
		check(f.writeLabels(0, make([]byte, labelSize)))
		check(putAll(must(Open(must(Scan(disk)))), "later", 7, 100))
		if got, err := stateOf(must(Scan(disk))); err != nil || len(got) != 2 || got[rootID] != "later" {
			t.Errorf("the file has %d records and %q, and the error %v", len(got), got[rootID], err)
		}
	})
}

func TestOpenSyncsACommitThatACrashLeftUnsynced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, f := openNew()
		disk.Before = func(call string) error { return map[string]error{"sync": errors.New("killed")}[call] }
		_ = putAll(f, "unsynced", 0, 50_000)
		disk.Before = nil
		must(Open(must(Scan(disk))))
		for seed := range uint64(20) {
			if got, err := stateOf(must(Scan(disk.PowerCut(rand.New(rand.NewPCG(seed, 1)))))); err != nil || got[rootID] != "unsynced" {
				t.Fatalf("a power cut left %q, and the error %v", got[rootID], err)
			}
		}
	})
}

func TestOnAFullDiskALargeRecordCanBeCopiedAndCommitsComeBeforeASnapshot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 1 << 20
		disk, f := openNew()
		check(f.Reserve(Cost(size, 0)))
		disk.Limit(1)
		check(putAll(f, "large", 0, size))
		view, release, err := f.Snapshot()
		check(err)
		for range 3000 {
			check(putAll(f, "small", 1, 1000))
		}
		if _, err := stateOf(&Scanned{View: *view}); !errors.Is(err, ErrSnapshotLost) {
			t.Errorf("reading the snapshot gave %v", err)
		}
		release()
		check(f.Close())
	})
}
