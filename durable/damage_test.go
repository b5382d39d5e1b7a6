package durable

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"testing/synctest"

	bolt "go.etcd.io/bbolt"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/storage"
)

var flips = flag.Int("flips", 48, "random bytes to damage in each page")

// specimen is a file to damage: every state, a branch page, and a last commit that matters.
type specimen struct {
	path, contents string
	bytes          []byte
	meta           meta
	refused        int
}

func newSpecimen(t *testing.T) *specimen {
	path := newPath(t)
	q, _ := openWithEveryState(t, path)
	for range 6 {
		must(q.SendBatch(t.Context(), batchOf(16, smallBody)))
	}
	s := &specimen{path: newPath(t), contents: describe(q)}
	s.take(path)
	return s
}

func (s *specimen) take(path string) {
	s.bytes = must(os.ReadFile(path))
	s.meta = must(currentMeta(bytes.NewReader(s.bytes), pageSize))
	s.bytes = s.bytes[:s.meta.Pages*pageSize]
}

// write puts a changed copy at s.path.
func (s *specimen) write(change func(data []byte) []byte) []byte {
	data := change(slices.Clone(s.bytes))
	_ = os.Remove(s.path) // overwriting makes some file systems sync
	check(os.WriteFile(s.path, data, 0o600))
	return data
}

func (s *specimen) writeIntact() { s.write(func(data []byte) []byte { return data }) }

// try requires that a changed copy is refused and left alone, or else is right and stays so in use.
func (s *specimen) try(t *testing.T, what string, change func(data []byte) []byte) {
	t.Helper()
	data := s.write(change)
	q, err := openUnsynced(s.path, sampleConfig)
	if err != nil {
		s.refused++
		if !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrNotQueue) || !bytes.Equal(must(os.ReadFile(s.path)), data) {
			t.Fatalf("%s: the file was changed, or the error is unclear: %v", what, err)
		}
		return
	}
	if got := describe(q); got != s.contents {
		t.Fatalf("%s: it opened with other contents, and %+v", what, q.Stats())
	}
	check(q.DeleteBatch(t.Context(), receiptsOf(must(q.ReceiveBatch(t.Context(), 16)))))
	want := q.Stats()
	check(q.Close())
	if q, err = openUnsynced(s.path, sampleConfig); err != nil || q.Stats() != want {
		t.Fatalf("%s: it went wrong in use: %v", what, err)
	}
	check(q.Close())
}

func flip(offset int, mask byte) func([]byte) []byte {
	return func(data []byte) []byte { data[offset] ^= mask; return data }
}

func (s *specimen) damageEveryPage(t *testing.T) {
	random, pages := rand.New(rand.NewPCG(1, 1)), len(s.bytes)/pageSize
	for id := range pages {
		start, other := id*pageSize, random.IntN(pages)*pageSize
		used := len(bytes.TrimRight(s.bytes[start:][:pageSize], "\x00"))
		for i := range *flips {
			offset := start + random.IntN([]int{pageHeaderSize, 96, used + 1}[i%3])%pageSize
			mask := byte(1) << random.IntN(8)
			s.try(t, fmt.Sprintf("byte %d ^ %#x", offset, mask), flip(offset, mask))
		}
		s.try(t, fmt.Sprint("zeroed page ", id), func(data []byte) []byte { clear(data[start:][:pageSize]); return data })
		s.try(t, fmt.Sprint("cut before page ", id), func(data []byte) []byte { return data[:start] })
		s.try(t, fmt.Sprint("cut within page ", id), func(data []byte) []byte { return data[:start+100] })
		s.try(t, fmt.Sprintf("bytes from %d over page %d", other, id), func(data []byte) []byte {
			copy(data[start+8:start+pageSize], data[other+8:]) // all but the page's number
			return data
		})
	}
	t.Logf("%d of %d damaged copies were refused", s.refused, pages*(*flips+4))
}

func TestDamageAnywhereGivesAClearErrorOrTheRightContents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { newSpecimen(t).damageEveryPage(t) })
}

// compact does what "bbolt compact" does.
func compact(t *testing.T, path string) string {
	from := must(bolt.Open(path, 0, &bolt.Options{ReadOnly: true}))
	to := must(bolt.Open(newPath(t), 0o600, &bolt.Options{PageSize: pageSize}))
	defer from.Close()
	defer to.Close()
	check(bolt.Compact(to, from, 4096))
	return to.Path()
}

func TestACompactedFileOpensAndItsStoredFreeListIsChecked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSpecimen(t)
		s.writeIntact()
		s.take(compact(t, s.path))
		if s.try(t, "no damage", slices.Clone); s.refused > 0 {
			t.Fatal("the compacted file was refused")
		}
		s.write(func(data []byte) []byte {
			native.PutUint64(data[s.meta.Freelist*pageSize+pageHeaderSize:], s.meta.Root)
			return data
		})
		wantRefusal(t, s.path, ErrDamaged, "two uses")
		for offset := range 64 {
			s.try(t, fmt.Sprint("free list byte ", offset), flip(int(s.meta.Freelist)*pageSize+offset, 1<<(offset%3)))
		}
	})
}

func TestAnEmptyOrTruncatedFileIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSpecimen(t)
		for size, detail := range map[int]string{0: "empty", 100: "truncated", pageSize: "truncated", len(s.bytes) - 1: "truncated"} {
			s.write(func(data []byte) []byte { return data[:size] })
			wantRefusal(t, s.path, ErrDamaged, detail)
		}
	})
}

func TestAnInvalidMetaPageIsRefusedUnlessItIsKnownToBeTheOlder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSpecimen(t)
		const rootField, txIDField = pageHeaderSize + 16, pageHeaderSize + 48
		newer, older := int(s.meta.TxID%2)*pageSize, int(1-s.meta.TxID%2)*pageSize
		if s.try(t, "the older meta", flip(older+rootField, 1)); s.refused > 0 {
			t.Error("damage to the older meta page was refused")
		}
		for offset := pageHeaderSize; offset < pageHeaderSize+binary.Size(meta{}); offset++ {
			s.write(flip(newer+offset, 2))
			wantRefusal(t, s.path, ErrDamaged, "meta page")
		}
		s.write(func(data []byte) []byte { native.PutUint64(data[newer+txIDField:], s.meta.TxID-2); return data })
		wantRefusal(t, s.path, ErrDamaged, "meta page")

		// Compacting recovers the previous commit.
		if sent := mustOpen(t, compact(t, s.path), sampleConfig).Stats().Totals.Sent; sent != 16+5*16 {
			t.Errorf("the compacted file has seen %d sends", sent)
		}
	})
}

func TestALostWriteOfTheRootPageIsRefused(t *testing.T) {
	path := newPath(t)
	q := mustOpen(t, path, leaseq.Config{})
	var before, after specimen
	before.take(path)
	send(t.Context(), q, "acknowledged")
	after.take(path)
	after.path = newPath(t)
	after.write(func(data []byte) []byte {
		copy(data[after.meta.Root*pageSize+8:][:pageSize-8], before.bytes[before.meta.Root*pageSize+8:])
		return data
	})
	wantRefusal(t, after.path, ErrDamaged, "the header is from commit")
}

func TestAPageThatIsItsOwnChildIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSpecimen(t)
		s.write(func(data []byte) []byte {
			for p := range slices.Chunk(data, pageSize) {
				if page(p).kind() == branchPage {
					native.PutUint64(p[pageHeaderSize+8:], page(p).id())
				}
			}
			return data
		})
		wantRefusal(t, s.path, ErrDamaged, "two uses")
	})
}

func TestAWholeRecordThatGoesMovesOrAppearsIsNoticed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSpecimen(t)
		for _, name := range []bucketName{messageBucket, statusBucket, keyBucket} {
			unused := binary.BigEndian.AppendUint64(nil, 10) // the removed message's
			for _, change := range []func(b *bolt.Bucket, key []byte, r record) error{
				func(b *bolt.Bucket, key []byte, _ record) error { return b.Delete(key) },
				func(b *bolt.Bucket, key []byte, r record) error { return errors.Join(b.Delete(key), b.Put(unused, r)) },
				func(b *bolt.Bucket, _ []byte, r record) error { r.seal(unused); return b.Put(unused, r) },
				func(b *bolt.Bucket, key []byte, r record) error { r = append(r, 0); r.seal(key); return b.Put(key, r) },
				func(b *bolt.Bucket, key []byte, r record) error { r = r[:6]; r.seal(key); return b.Put(key, r) },
				func(b *bolt.Bucket, _ []byte, _ record) error { return b.Tx().DeleteBucket([]byte(name)) },
			} {
				s.writeIntact()
				edit(s.path, func(tx *bolt.Tx) error {
					b := tx.Bucket([]byte(name))
					key, value := b.Cursor().First()
					return change(b, key, slices.Clone(value))
				})
				wantRefusal(t, s.path, ErrDamaged, "")
			}
		}
	})
}

func TestAStateThatNoQueueCouldHaveWrittenIsRefused(t *testing.T) {
	for detail, change := range map[string]func(b *storage.ChangeSet){
		"impossible state":         func(b *storage.ChangeSet) { b.Added[0].Place = 9 },
		"priority 17":              func(b *storage.ChangeSet) { b.Added[0].Priority = 17 },
		"no message at its head":   func(b *storage.ChangeSet) { b.Added[0].Group, b.Added[0].Place = "g", storage.Blocked },
		"two messages at its head": func(b *storage.ChangeSet) { b.Added[0].Group, b.Added[1].Group = "g", "g" },
		"should be 2":              func(b *storage.ChangeSet) { b.Added = b.Added[:1] },
		"a status and nothing":     func(b *storage.ChangeSet) { b.Changed = []storage.Status{{Seq: 7}} },
		"dedup key":                func(b *storage.ChangeSet) { b.KeysAdded = []storage.Key{{Seq: 99, Key: "k"}} },
		"next number":              func(b *storage.ChangeSet) { b.Header.NextSeq = 0 },
	} {
		path := newPath(t)
		q := must(openHooked(path, leaseq.Config{}, func(b *storage.ChangeSet, commit func() error) error {
			if len(b.Added) > 0 {
				change(b)
			}
			return commit()
		}))
		must(q.SendBatch(t.Context(), batchOf(2, "x")))
		wantRefusal(t, crashCopy(t, path), ErrDamaged, detail)
		check(q.Close())
	}
}
