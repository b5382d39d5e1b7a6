package durable

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/internal/logfile"
	"github.com/leaseq/leaseq/storage"
)

func namesBeside(path string) (names []string) {
	for _, entry := range must(os.ReadDir(filepath.Dir(path))) {
		names = append(names, entry.Name())
	}
	return names
}

func TestANewQueueIsPrivateAndIsOneFileOnceClosed(t *testing.T) {
	dir := t.TempDir()
	temp := must(os.CreateTemp(dir, ""))
	check(temp.Close())
	for _, path := range []string{temp.Name(), filepath.Join(dir, "not", "there", "queue.db")} {
		q := mustOpen(t, path, leaseq.Config{})
		cycle(t.Context(), q, "works")
		check(q.Close())
		if mode := must(os.Stat(path)).Mode(); mode != 0o600 && runtime.GOOS != "windows" || len(namesBeside(path)) != 1 {
			t.Errorf("the mode is %v, and the directory holds %v", mode, namesBeside(path))
		}
	}
}

func TestAnEmptyFileIsDamagedIfItsQueueWasNotClosed(t *testing.T) {
	path := newPath(t)
	check(errors.Join(os.WriteFile(path, nil, 0o600), os.WriteFile(path+markerSuffix, nil, 0o600)))
	wantRefusal(t, path, ErrDamaged, "it is empty")
	check(os.Remove(path))
	mustOpen(t, path, leaseq.Config{})
	must(os.Stat(path + markerSuffix))
}

func TestOpenContextWaitsForTheFileUntilItsContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		old := mustOpen(t, path, leaseq.Config{})
		short, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := OpenContext(short, path, codec.String(), leaseq.Config{}); !errors.Is(err, ErrLocked) || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("OpenContext gave %v", err)
		}
		time.AfterFunc(time.Minute, func() {
			send(t.Context(), old, "the last words")
			check(old.Close())
		})
		q := must(OpenContext(t.Context(), path, codec.String(), leaseq.Config{}))
		must(q.Peek(t.Context()))
		check(q.Close())
	})
}

func TestASecondOpenerIsRefusedUntilTheFirstCloses(t *testing.T) {
	path := newPath(t)
	first := mustOpen(t, path, leaseq.Config{})
	wantRefusal(t, path, ErrLocked, "")
	wantRefusal(t, path, ErrLocked, "") // the refusal did not let go of the lock
	send(t.Context(), first, "still mine")
	check(first.Close())
	must(mustOpen(t, path, leaseq.Config{}).Peek(t.Context()))
}

func TestOneOfManyRacingCreatorsWins(t *testing.T) {
	var wg sync.WaitGroup
	paths, winners := make([]string, 8), make([]chan *queue, 8)
	for i := range paths {
		paths[i], winners[i] = newPath(t), make(chan *queue, 4)
		for range 4 {
			wg.Go(func() {
				if q, err := Open(paths[i], codec.String(), leaseq.Config{}); err == nil {
					send(t.Context(), q, "mine")
					winners[i] <- q
				} else if !errors.Is(err, ErrLocked) {
					t.Error(err)
				}
			})
		}
	}
	wg.Wait()
	for i, path := range paths {
		if len(winners[i]) != 1 {
			t.Fatalf("%d creators won", len(winners[i]))
		}
		check((<-winners[i]).Close())
		must(mustOpen(t, path, leaseq.Config{}).Peek(t.Context()))
	}
}

func TestBadArgumentsCreateNothing(t *testing.T) {
	path, text := newPath(t), codec.String()
	failure := func(_ *queue, err error) error { return err }
	for _, c := range []struct{ got, want error }{
		{failure(Open("", text, leaseq.Config{})), leaseq.ErrInvalidArgument},
		{failure(Open[string](path, nil, leaseq.Config{})), leaseq.ErrInvalidArgument},
		{failure(Open(path, text, leaseq.Config{MaxMessages: -1})), leaseq.ErrInvalidArgument},
		{failure(Open(filepath.Dir(path), text, leaseq.Config{})), ErrNotQueue},
	} {
		if !errors.Is(c.got, c.want) {
			t.Errorf("got %v, want %v", c.got, c.want)
		}
	}
	if names := namesBeside(path); len(names) > 0 {
		t.Errorf("the directory holds %v", names)
	}
}

func TestAFileThatIsNotAQueueIsRefused(t *testing.T) {
	for _, content := range []string{"\n", "SQLite format 3\x00" + strings.Repeat("\x00", 5000), strings.Repeat("some notes\n", 5000)} {
		path := newPath(t)
		check(os.WriteFile(path, []byte(content), 0o600))
		wantRefusal(t, path, ErrNotQueue, "")
	}
	path := newPath(t)
	check(os.WriteFile(path, bytes.ReplaceAll(preamble(), []byte(headerBucket), []byte("others")), 0o600))
	wantRefusal(t, path, ErrNotQueue, "bbolt")
}

func TestANewerFormatIsRefused(t *testing.T) {
	path := newPath(t)
	check(mustOpen(t, path, leaseq.Config{}).Close())
	data := must(os.ReadFile(path))
	superblock := data[blockSize:]
	superblock[12]++
	binary.LittleEndian.PutUint32(superblock[32:], logfile.Checksum(superblock[:32]))
	check(os.WriteFile(path, data, 0o600))
	wantRefusal(t, path, ErrNewerVersion, "version 3")
}

// custom is a codec made of two functions.
type custom[T any] struct {
	encode func(T) ([]byte, error)
	decode func([]byte) (T, error)
}

func (c custom[T]) Encode(body T) ([]byte, error) { return c.encode(body) }
func (c custom[T]) Decode(data []byte) (T, error) { return c.decode(data) }

var errFussy = errors.New("not to my taste")

// fussy fails in the way that a body names.
var fussy = custom[string]{
	encode: func(body string) ([]byte, error) { return []byte(body), misbehave("encode", body) },
	decode: func(data []byte) (string, error) { return string(data), misbehave("decode", string(data)) },
}

func misbehave(step, body string) error {
	switch body {
	case step + " fails":
		return errFussy
	case step + " panics":
		panic(errFussy)
	}
	return nil
}

func TestABodyThatCannotBeStoredFailsItsSendAlone(t *testing.T) {
	ctx, path := t.Context(), newPath(t)
	q := must(Open(path, fussy, leaseq.Config{}))
	for _, body := range []string{"encode fails", "encode panics", "decode fails", "decode panics"} {
		_, alone := q.Send(ctx, body)
		_, inBatch := q.SendBatch(ctx, []leaseq.Outgoing[string]{{Body: "fine"}, {Body: body}})
		for _, err := range []error{alone, inBatch} {
			if !errors.Is(err, leaseq.ErrInvalidArgument) || !strings.Contains(err.Error(), errFussy.Error()) {
				t.Errorf("%s: got %v", body, err)
			}
		}
	}
	send(ctx, q, "fine")
	check(q.Close())
	q = must(Open(path, fussy, leaseq.Config{}))
	defer q.Close()
	if n := q.Stats().Active; n != 1 {
		t.Errorf("%d messages, want 1", n)
	}
}

func TestABodyOverTheFilesLimitFailsItsSend(t *testing.T) {
	q := must(Open(newPath(t), custom[string]{encode: func(string) ([]byte, error) { return make([]byte, storage.MaxBodySize+1), nil }}, leaseq.Config{}))
	defer q.Close()
	if _, err := q.Send(t.Context(), "huge"); !errors.Is(err, leaseq.ErrInvalidArgument) || !strings.Contains(err.Error(), "the limit is 134217728") {
		t.Errorf("got %v", err)
	}
}

func TestAStoredBodyThatTheCodecRejectsAffectsThatMessageAlone(t *testing.T) {
	for _, bad := range []string{"decode fails", "decode panics"} {
		ctx, path := t.Context(), newPath(t)
		q := mustOpen(t, path, leaseq.Config{})
		id := must(q.SendBatch(ctx, []leaseq.Outgoing[string]{{Body: bad}, {Body: "good"}}))[0].ID
		check(q.Close())
		q = must(Open(path, fussy, leaseq.Config{}))
		decodeError := func(err error) (e *leaseq.DecodeError) {
			if !errors.As(err, &e) || !errors.Is(err, ErrUnreadableBody) || e.ID != id || e.Raw != bad {
				t.Fatalf("%s: the error is %v", bad, err)
			}
			return e
		}
		peeked, err := q.PeekBatch(ctx, 2)
		_ = decodeError(err)
		listed := slices.Collect(q.Messages(leaseq.Active))
		_ = decodeError(listed[0].DecodeError)
		_, err = q.Receive(ctx)
		check(q.Release(ctx, decodeError(err).Lease.Receipt))
		received, err := q.ReceiveBatch(ctx, 2)
		check(q.DeadLetter(ctx, decodeError(err).Lease.Receipt, "unreadable"))
		if len(peeked) != 1 || len(received) != 1 || peeked[0].Body+listed[1].Body+received[0].Body != "goodgoodgood" {
			t.Errorf("%s: peeked at %v, listed %v and received %v", bad, peeked, listed, received)
		}
		check(q.Close())
	}
}

func TestAMessageThatGoesBeforeItsBodyIsReadIsPassedOver(t *testing.T) {
	var q *queue
	ctx := t.Context()
	q = mustOpen(t, newPath(t), leaseq.Config{OnEvent: func(e leaseq.Event) {
		if e.Kind == leaseq.EventReceived && q.Stats().Totals.Received == 1 {
			check(q.Purge(ctx))
			send(ctx, q, "next")
		}
	}})
	send(ctx, q, "purged")
	if d := must(q.Receive(ctx)); d.Body != "next" {
		t.Errorf("received %+v", d)
	}
}

func TestACodecThatSharesMemoryDoesNoHarm(t *testing.T) {
	var reused []byte
	sharing := custom[[]byte]{
		encode: func(body []byte) ([]byte, error) { reused = append(reused[:0], body...); return reused, nil },
		decode: func(data []byte) ([]byte, error) { data[0] ^= ' '; return data, nil }, // changes the case, in place
	}
	path := newPath(t)
	q := must(Open(path, sharing, leaseq.Config{}))
	must(q.SendBatch(t.Context(), []leaseq.Outgoing[[]byte]{{Body: []byte("one")}, {Body: []byte("two")}}))
	check(q.Close())
	q = must(Open(path, sharing, leaseq.Config{}))
	check(q.Close())
	var got []string
	for m := range q.Messages(leaseq.Active) {
		got = append(got, string(m.Body))
	}
	if !slices.Equal(got, []string{"One", "Two"}) {
		t.Errorf("got %q", got)
	}
}
