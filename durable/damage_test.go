package durable

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/simdisk"
	"github.com/leaseq/leaseq/storage"
)

var flips = flag.Int("flips", 12, "random bits to flip in each block of each sample file")

const blockSize = 4096

// A specimen is the bytes of a sample file, and what it holds.
type specimen struct {
	data     []byte
	contents string
	bodies   map[string]bool
	crashed  bool // so the loss of its last commit cannot be told from a torn write
}

func specimens() (all []specimen) {
	for _, name := range []string{"v1", "v1-compacted", "v2", "v2-crashed"} {
		s := specimen{data: must(os.ReadFile("testdata/" + name + ".db")), bodies: map[string]bool{}, crashed: name == "v2-crashed"}
		q := must(openCopy(s.data))
		s.contents = describe(q)
		for m := range everyMessage(q) {
			s.bodies[m.Body] = true
		}
		check(q.Close())
		all = append(all, s)
	}
	return all
}

// openCopy is Open for a file of any version that is in memory.
func openCopy(data []byte) (*queue, error) {
	c, err := readContents(simdisk.New(data))
	if err == nil {
		err = c.firstDamage()
	}
	if err == nil {
		err = c.validate()
	}
	if err != nil {
		return nil, explainDamage(err)
	}
	if c.version == 1 {
		upgraded := new(simdisk.File)
		check(fillCopy(context.Background(), c, upgraded))
		return openOn(upgraded, sampleConfig)
	}
	return openOn(simdisk.New(data), sampleConfig)
}

// The bodies that the samples once held, and may hold again if a deletion is lost.
var deletedBodies = []string{"history", "deleted", "removed", "cancelled"}

// try requires that damaged data is refused or else is right. It also requires that salvaging it
// gives a working queue, with no message that was never sent. It returns how many that has.
func (s *specimen) try(t *testing.T, what string, data []byte) (rescued int, refused bool) {
	t.Helper()
	q, err := openCopy(data)
	if refused = err != nil; refused && !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrNotQueue) {
		t.Fatalf("%s: the error is unclear: %v", what, err)
	} else if !refused {
		got := describe(q)
		if check(q.Close()); got != s.contents && !s.crashed {
			t.Fatalf("%s: it opened with other contents, and %+v", what, q.Stats())
		}
	}

	c, err := readContents(simdisk.New(data))
	if err != nil {
		return 0, refused
	}
	salvager, salvaged := must(newSalvager(c)), new(simdisk.File)
	check(fillCopy(t.Context(), salvager, salvaged))
	if q, err = openOn(salvaged, sampleConfig); err != nil || salvager.report.Damaged() != refused {
		t.Fatalf("%s: the salvaged file gave %v, and the report is\n%v", what, err, salvager.report)
	}
	defer q.Close()
	var ids []leaseq.ID
	for m := range everyMessage(q) {
		if rescued++; !s.bodies[m.Body] && !slices.Contains(deletedBodies, m.Body) || m.DecodeError != nil {
			t.Fatalf("%s: salvaging invented %.40q", what, m.Body)
		}
		ids = append(ids, m.ID)
	}
	for _, id := range ids {
		check(q.Cancel(t.Context(), id))
	}
	if rescued != salvager.report.Messages {
		t.Fatalf("%s: %d messages were rescued, and the report is\n%v", what, rescued, salvager.report)
	}
	return rescued, refused
}

func TestDamageAnywhereGivesAClearErrorOrTheRightContentsAndCanBeSalvaged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(sampleAge)
		random := rand.New(rand.NewPCG(1, 1))
		for i, s := range specimens() {
			whole, _ := s.try(t, "no damage", s.data)
			tries, refusals, costly := 0, 0, 0
			try := func(what string, change func(data []byte) []byte) int {
				rescued, refused := s.try(t, fmt.Sprint("sample ", i, ": ", what), change(slices.Clone(s.data)))
				if tries++; refused {
					refusals++
				}
				return rescued
			}
			for start := 0; start < len(s.data); start += blockSize {
				used, other := len(bytes.TrimRight(s.data[start:][:blockSize], "\x00")), random.IntN(len(s.data)/blockSize)*blockSize
				for n := 0; n < *flips && used > 0; n++ {
					offset, mask := start+random.IntN([]int{16, 96, used}[n%3]), byte(1)<<random.IntN(8)
					if try(fmt.Sprintf("byte %d ^ %#x", offset, mask), func(data []byte) []byte { data[offset] ^= mask; return data }) < whole-1 {
						costly++
					}
				}
				try(fmt.Sprint("zeros at ", start), func(data []byte) []byte { clear(data[start:][:blockSize]); return data })
				try(fmt.Sprint("cut at ", start+100), func(data []byte) []byte { return data[:start+100] })
				try(fmt.Sprint("a block from ", other, " at ", start), func(data []byte) []byte {
					copy(data[start+8:start+blockSize], data[other+8:]) // all but the number that a bbolt page begins with
					return data
				})
			}
			t.Logf("sample %d: %d of %d damaged copies were refused, and %d flipped bits cost more than one message", i, refusals, tries, costly)
			if refusals == 0 || i >= 2 && costly > 0 {
				t.Fail()
			}
		}
	})
}

func FuzzSalvage(f *testing.F) {
	for i := range uint8(4) {
		f.Add(i, uint32(5000*int(i)+13_000), []byte("\x00\x00\xff"), uint32(1<<31))
	}
	f.Fuzz(func(t *testing.T, sample uint8, offset uint32, overwrite []byte, size uint32) {
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(sampleAge)
			s := specimens()[sample%4]
			data := slices.Clone(s.data)
			copy(data[offset%uint32(len(data)):], overwrite)
			s.try(t, "it", data[:min(int64(size), int64(len(data)))])
		})
	})
}

func TestSalvageRescuesAllButTheMessageWithAFlippedBitAndNamesThat(t *testing.T) {
	ctx, path, rescued := t.Context(), newPath(t), newPath(t)
	cfg := bulkConfig
	cfg.MaxDequeueCount = 7
	q := mustOpen(t, path, cfg)
	fillQueue(ctx, q, 50_000)
	rotten := must(q.Send(ctx, "rotten", leaseq.WithGroup("g"))).ID
	must(q.Send(ctx, "behind it", leaseq.WithGroup("g")))
	fillQueue(ctx, q, 50_000)
	if _, err := Check(path); !errors.Is(err, ErrLocked) {
		t.Errorf("Check of an open file gave %v", err)
	}
	check(q.Close())
	if report := must(Check(path)); report.Damaged() || report.Messages != 100_002 || report.Config.MaxDequeueCount != 7 || report.Config.Limits != q.Config().Limits {
		t.Errorf("before the damage: %+v", report)
	}

	data := bytes.Replace(must(os.ReadFile(path)), []byte("rotten"), []byte("rottem"), 1)
	check(os.WriteFile(path, data, 0o600))
	wantRefusal(t, path, ErrDamaged, rotten.String()+" is unreadable; restore a backup, or copy the intact messages to a new file with \"leaseq salvage\"")
	checked, err := Check(path)
	report := must(Salvage(path, rescued))
	if !errors.Is(err, ErrDamaged) || checked.String() != report.String() || report.Messages != 100_001 || !slices.Equal(report.Lost, []leaseq.ID{rotten}) {
		t.Errorf("Check gave %v and\n%v\nSalvage gave\n%v", err, checked, report)
	}
	if _, err := Salvage(rescued, path); !errors.Is(err, fs.ErrExist) || !bytes.Equal(must(os.ReadFile(path)), data) {
		t.Errorf("the damaged file has changed, or salvaging onto it gave %v", err)
	}
	if s := mustOpen(t, rescued, cfg).Stats(); s.Active != 100_001 || s.Totals.Removed != 1 {
		t.Errorf("the rescued queue has %+v", s)
	}
}

func TestAfterACloseSalvageNamesWhatALostBlockHeldAndRevivesNothing(t *testing.T) {
	ctx, disk, kept := t.Context(), new(simdisk.File), map[leaseq.ID]bool{}
	q := must(openOn(disk, bulkConfig))
	for i, sent := range must(q.SendBatch(ctx, batchOf(1000, smallBody))) {
		if kept[sent.ID] = true; i%4 == 3 {
			check(q.Remove(ctx, sent.ID))
			delete(kept, sent.ID)
		}
	}
	check(q.Close())
	whole, mostLost := disk.Bytes(), 0
	manifest := len(bytes.TrimRight(whole[:bytes.LastIndex(whole, bytes.Repeat([]byte{1, 3}, 20))], "\x01\x03"))
	for start := 3 * blockSize; start+blockSize < manifest-100; start += blockSize {
		data := slices.Clone(whole)
		clear(data[start:][:blockSize])
		s := must(newSalvager(must(readContents(simdisk.New(data)))))
		must(s.copyTo(nil))
		mostLost = max(mostLost, len(s.report.Lost))
		if r := s.report; r.Messages+len(r.Lost) != len(kept) || r.Missing+r.Revived > 0 || slices.ContainsFunc(r.Lost, func(id leaseq.ID) bool { return !kept[id] }) {
			t.Fatalf("with zeros at %d:\n%v", start, r)
		}
	}
	if mostLost == 0 || mostLost > blockSize/len(smallBody) {
		t.Errorf("a block cost up to %d messages", mostLost)
	}
}

func TestSalvageFindsTheMessagesUnderALostBranchOfVersion1(t *testing.T) {
	data := must(os.ReadFile("testdata/v1.db"))
	whole := must(Check("testdata/v1.db")).Messages
	for p := range slices.Chunk(data, blockSize) {
		if (page{data: p}).kind() == branchPage {
			clear(p)
		}
	}
	path := newPath(t)
	check(os.WriteFile(path, data, 0o600))
	wantRefusal(t, path, ErrDamaged, "is unreadable")
	if report := must(Salvage(path, newPath(t))); report.Messages < whole || report.Version != 1 {
		t.Errorf("of %d messages:\n%v", whole, report)
	}
}

func TestSalvageFindsAllOfVersion1WithoutItsMetaPages(t *testing.T) {
	data, path := must(os.ReadFile("testdata/v1.db")), newPath(t)
	clear(data[:2*blockSize])
	check(os.WriteFile(path, data, 0o600))
	wantRefusal(t, path, ErrDamaged, "both meta pages")
	if report := must(Salvage(path, newPath(t))); report.Messages != must(Check("testdata/v1.db")).Messages || report.Missing+report.Revived > 0 || !report.Uncertain {
		t.Errorf("the report is\n%v", report)
	}
}

func TestSalvageLosesNothingOfVersion1ToAWrongNameKindOrFlag(t *testing.T) {
	sound, whole := must(os.ReadFile("testdata/v1.db")), must(Check("testdata/v1.db")).Messages
	for name, damage := range map[string]func(p page){
		"the name of the header's bucket": func(p page) {
			if p.count() == len(tableBuckets)+1 && string(p.element(1).key) == headerBucket {
				p.element(1).key[0] ^= 1
			}
		},
		"the kind of each leaf": func(p page) { native.PutUint16(p.data[8:], branchPage) },
		"flags that read as a branch's first key": func(p page) {
			if first := p.data[pageHeaderSize:]; native.Uint32(first) == 0 {
				native.PutUint32(first, uint32(p.count()*elementSize))
			}
		},
	} {
		data, path := bytes.Clone(sound), newPath(t)
		for block := range slices.Chunk(data, blockSize) {
			if p := (page{data: block}); p.kind() == leafPage {
				damage(p)
			}
		}
		check(os.WriteFile(path, data, 0o600))
		if report, err := Salvage(path, newPath(t)); bytes.Equal(data, sound) || err != nil || report.Messages != whole {
			t.Errorf("with damage to %s, of %d messages: %v\n%v", name, whole, err, report)
		}
	}
}

func TestTheReportOnATruncatedFileDoesNotUnderstateTheLoss(t *testing.T) {
	ctx, path, backup := t.Context(), newPath(t), newPath(t)
	q := mustOpen(t, path, bulkConfig)
	for range 300 {
		must(q.SendBatch(ctx, batchOf(100, smallBody)))
	}
	check(errors.Join(Backup(ctx, q, backup), q.Close()))
	for _, path := range []string{path, backup} {
		check(os.Truncate(path, 2<<20))
		if report := must(Salvage(path, newPath(t))); report.Messages < 10_000 || report.Revived > 0 || !strings.Contains(report.String(), "or more; the total is unknown") {
			t.Errorf("the report is\n%v", report)
		}
	}
}

func TestATruncatedFileIsRefusedWhetherOrNotItWasClosed(t *testing.T) {
	path := newPath(t)
	q := mustOpen(t, path, bulkConfig)
	for range 40 {
		must(q.SendBatch(t.Context(), batchOf(100, smallBody)))
	}
	crashed := must(os.ReadFile(path))
	check(q.Close())
	for _, data := range [][]byte{crashed, must(os.ReadFile(path)), must(os.ReadFile("testdata/v1.db"))} {
		for _, size := range []int{100, blockSize, 3 * blockSize, 50_000, min(len(data)/2, 200_000)} {
			check(os.WriteFile(path, data[:size], 0o600))
			wantRefusal(t, path, ErrDamaged, "truncated")
		}
	}
}

func TestABodyThatRotsWhileTheFileIsOpenAffectsThatMessageAlone(t *testing.T) {
	ctx, disk := t.Context(), new(simdisk.File)
	q := must(openOn(disk, leaseq.Config{}))
	defer q.Close()
	must(q.SendBatch(ctx, []leaseq.Outgoing[string]{{Body: "rotten"}, {Body: "good"}}))
	send(ctx, q, "so that the others are no longer in memory")
	must(disk.WriteAt([]byte("R"), int64(bytes.Index(disk.Bytes(), []byte("rotten")))))
	if good, err := q.ReceiveBatch(ctx, 2); len(good) != 1 || !errors.Is(err, ErrDamaged) || !errors.As(err, new(*leaseq.DecodeError)) {
		t.Errorf("ReceiveBatch gave %v and %v", good, err)
	}
}

func TestAStateThatNoQueueCouldHaveWrittenIsRefusedAndCanBeSalvaged(t *testing.T) {
	for detail, change := range map[string]func(b *storage.ChangeSet){
		"impossible state":         func(b *storage.ChangeSet) { b.Added[0].Place = 9 },
		"priority 17":              func(b *storage.ChangeSet) { b.Added[0].Priority = 17 },
		"no message at its head":   func(b *storage.ChangeSet) { b.Added[0].Group, b.Added[0].Place = "g", storage.Blocked },
		"two messages at its head": func(b *storage.ChangeSet) { b.Added[0].Group, b.Added[1].Group = "g", "g" },
		"should be 2":              func(b *storage.ChangeSet) { b.Added = b.Added[:1] },
		"dedup key":                func(b *storage.ChangeSet) { b.KeysAdded = []storage.Key{{Seq: 99, Key: "k"}} },
		"next number":              func(b *storage.ChangeSet) { b.Header.NextSeq = 0 },
	} {
		path, rescued := newPath(t), newPath(t)
		q := must(openHooked(path, leaseq.Config{}, func(b *storage.ChangeSet, commit func() error) error {
			if len(b.Added) > 0 {
				change(b)
			}
			return commit()
		}))
		must(q.SendBatch(t.Context(), batchOf(2, "x")))
		crashed := crashCopy(t, path)
		check(q.Close())
		wantRefusal(t, crashed, ErrDamaged, detail)
		if report := must(Salvage(crashed, rescued)); !strings.Contains(report.String(), detail) || mustOpen(t, rescued, leaseq.Config{}).Stats().Active == 0 {
			t.Errorf("%s: the report is\n%v", detail, report)
		}
	}
}

// A branch has the size of its first key where a leaf has that key's offset, and the two can be equal.
func TestASoundBranchOfAForeignFileIsNotTakenForALeaf(t *testing.T) {
	const id, children, keySize = 5, 2, 2 * elementSize
	p := page{data: make([]byte, blockSize)}
	native.PutUint64(p.data, id)
	native.PutUint16(p.data[8:], branchPage)
	native.PutUint16(p.data[10:], children)
	native.PutUint32(p.data[pageHeaderSize:], children*elementSize)
	native.PutUint32(p.data[pageHeaderSize+4:], keySize)
	if p.mendHeader(id) || p.kind() != branchPage {
		t.Errorf("the page was mended to kind %d", p.kind())
	}
}
