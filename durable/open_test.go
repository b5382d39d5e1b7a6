package durable

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
)

func namesBeside(path string) (names []string) {
	for _, entry := range must(os.ReadDir(filepath.Dir(path))) {
		names = append(names, entry.Name())
	}
	return names
}

func TestANewFileIsPrivateAndClearsOnlyItsOwnDrafts(t *testing.T) {
	path := newPath(t)
	for _, suffix := range []string{".creating-123", ".creating-notes", "2.creating-123"} {
		check(os.WriteFile(path+suffix, []byte("half"), 0o600))
	}
	mustOpen(t, path, leaseq.Config{})
	if mode := must(os.Stat(path)).Mode(); mode != 0o600 && runtime.GOOS != "windows" {
		t.Errorf("the mode is %v", mode)
	}
	if got, want := namesBeside(path), []string{"queue.db", "queue.db.creating-notes", "queue.db2.creating-123"}; !slices.Equal(got, want) {
		t.Errorf("the directory holds %v, want %v", got, want)
	}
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
		if len(winners[i]) != 1 || len(namesBeside(path)) != 1 {
			t.Fatalf("%d creators won, and left %v", len(winners[i]), namesBeside(path))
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
		{failure(Open(filepath.Join(path, "below"), text, leaseq.Config{})), fs.ErrNotExist},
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
	edit(path, func(tx *bolt.Tx) error { return must(tx.CreateBucket([]byte("messages"))).Put([]byte("a"), nil) })
	wantRefusal(t, path, ErrNotQueue, "bbolt")
}

func TestANewerFormatIsRefused(t *testing.T) {
	path := newPath(t)
	check(mustOpen(t, path, leaseq.Config{}).Close())
	edit(path, func(tx *bolt.Tx) error {
		r := newRecord(0).uint(formatVersion + 1)
		r.seal(headerKey)
		return errors.Join(tx.Bucket([]byte(headerBucket)).Put(headerKey, r), tx.DeleteBucket([]byte(statusBucket)))
	})
	wantRefusal(t, path, ErrNewerVersion, fmt.Sprint("version ", formatVersion+1))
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
	q := must(Open(newPath(t), custom[string]{encode: func(string) ([]byte, error) { return make([]byte, maxBodySize+1), nil }}, leaseq.Config{}))
	defer q.Close()
	if _, err := q.Send(t.Context(), "huge"); !errors.Is(err, leaseq.ErrInvalidArgument) || !strings.Contains(err.Error(), "the limit is 134217728") {
		t.Errorf("got %v", err)
	}
}

func TestAStoredBodyThatTheCodecRejectsIsNamed(t *testing.T) {
	for _, body := range []string{"decode fails", "decode panics"} {
		path := newPath(t)
		q := mustOpen(t, path, leaseq.Config{})
		id := must(q.Send(t.Context(), body)).ID
		check(q.Close())
		before := must(os.ReadFile(path))
		if _, err := Open(path, fussy, leaseq.Config{}); !errors.Is(err, ErrUnreadableBody) || !strings.Contains(err.Error(), id.String()) {
			t.Errorf("%s: got %v", body, err)
		}
		if !bytes.Equal(must(os.ReadFile(path)), before) {
			t.Error("the refused file was changed")
		}
		must(mustOpen(t, path, leaseq.Config{}).Peek(t.Context()))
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
	check(q.Close()) // unmaps the file
	var got []string
	for m := range q.Messages(leaseq.Active) {
		got = append(got, string(m.Body))
	}
	if !slices.Equal(got, []string{"One", "Two"}) {
		t.Errorf("got %q", got)
	}
}

func TestOnlyThisPackageLinksBbolt(t *testing.T) {
	const module = "github.com/leaseq/leaseq"
	out := must(exec.Command("go", "list", "-e", "-f", "{{.Name}} {{.ImportPath}} {{join .Deps \" \"}}", module+"/...").Output())
	var linking []string
	for line := range strings.Lines(string(out)) {
		words := strings.Fields(line)
		isProgram := words[0] == "main"
		if slices.Contains(words, "go.etcd.io/bbolt") && (!isProgram || !slices.Contains(words, module+"/durable")) {
			linking = append(linking, words[1])
		}
	}
	if !slices.Equal(linking, []string{module + "/durable"}) {
		t.Errorf("bbolt is linked by %v", linking)
	}
}
