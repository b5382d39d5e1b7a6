package main

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kong"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/admin"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/durable"
	"github.com/leaseq/leaseq/internal/adminapi"
	"github.com/leaseq/leaseq/internal/pgtest"
	"github.com/leaseq/leaseq/postgres"
)

// An operator runs commands with the flags of one target.
type operator struct {
	t     *testing.T
	flags []string
}

// expect checks the exit status, and that the output matches each pattern. It returns the output.
func (o operator) expect(status int, args []string, patterns ...string) string {
	o.t.Helper()
	var output strings.Builder
	got := run(o.t.Context(), append(args, o.flags...), streams{strings.NewReader("from \xff stdin"), &output, &output})
	for _, pattern := range append(patterns, "") {
		if got != status || !regexp.MustCompile(pattern).MatchString(output.String()) {
			o.t.Fatalf("leaseq %q: status %d, want %d and %s in\n%s", args, got, status, pattern, &output)
		}
	}
	return output.String()
}

func (o operator) ok(line string, patterns ...string) string {
	o.t.Helper()
	return o.expect(0, strings.Fields(line), patterns...)
}

const hostile = "\x1b]0;title\a\r\n\u202e\u009b\t"

// addDeadLetters leaves three, with hostile text wherever text can be.
func addDeadLetters(t *testing.T, q interface {
	leaseq.Interface[string]
	leaseq.DeadLetterer
},
) (ids []string) {
	for i := range 3 {
		_, err := q.Send(t.Context(), fmt.Sprint("job ", i, hostile), leaseq.WithGroup(fmt.Sprint(hostile, i)), leaseq.WithAttributes(map[string]string{"a": hostile}))
		must(t, err)
		d, err := q.Receive(t.Context())
		must(t, err)
		must(t, q.DeadLetter(t.Context(), d.Receipt, "it broke"+hostile))
		ids = append(ids, d.ID.String())
	}
	return ids
}

func newFile(t *testing.T, cfg leaseq.Config) (*leaseq.Queue[string], string) {
	path := filepath.Join(t.TempDir(), "jobs.db")
	q, err := durable.Open(path, codec.String(), cfg)
	must(t, err)
	t.Cleanup(func() { must(t, q.Close()) })
	return q, path
}

var targets = map[string]func(*testing.T) (flags, ids []string){
	"url": func(t *testing.T) ([]string, []string) {
		q, _ := newFile(t, leaseq.Config{})
		h, err := admin.New(admin.Config{Authorize: admin.BasicAuth("me", "p@ss")})
		must(t, err)
		admin.Add(h, "jobs"+hostile, q)
		server := httptest.NewServer(h)
		t.Cleanup(server.Close)
		return []string{"--url", strings.Replace(server.URL, "://", "://me:p%40ss@", 1) + "/ops"}, addDeadLetters(t, q)
	},
	"file": func(t *testing.T) ([]string, []string) {
		q, path := newFile(t, leaseq.Config{})
		defer q.Close()
		return []string{"--file", path}, addDeadLetters(t, q)
	},
	"postgres": func(t *testing.T) ([]string, []string) {
		schema := pgtest.Schema(t)
		client, err := postgres.New(t.Context(), pgtest.Pool(t), postgres.Config{Schema: schema})
		must(t, err)
		defer client.Close()
		q, err := postgres.Open(t.Context(), client, "jobs"+hostile, codec.String(), leaseq.Config{})
		must(t, err)
		return []string{"--postgres", pgtest.URL(t), "--schema", schema}, addDeadLetters(t, q)
	},
}

func TestEveryCommandWorksOnEveryTarget(t *testing.T) {
	for name, open := range targets {
		t.Run(name, func(t *testing.T) {
			flags, ids := open(t)
			o := operator{t, flags}
			for _, line := range []string{"stats", "list --state dead", "show " + ids[0]} {
				for _, output := range []string{o.ok(line, "it broke"), o.ok(line + " --json")} {
					if strings.ContainsAny(output, "\x1b\a\r\u202e\u009b") {
						t.Errorf("%s prints text that steers a terminal: %q", line, output)
					}
				}
			}
			o.ok("stats", `jobs\S*(\s+0){5}\s+3 .* dead letters\n`, `\n3  it broke`)
			o.ok("list -s dead -n 2", ids[1], "may be more")
			o.ok("list -s dead -n 0", ids[2]+".*\n$")
			o.ok("redrive "+ids[0], "Redrove 1 message")
			o.expect(1, []string{"redrive", ids[0]}, "not Dead")
			o.ok("cancel "+ids[1], "Cancelled 1 message")
			o.ok("redrive --all", "Redrove 1 message")
			o.ok("pause", "Paused")
			o.ok("stats", "paused")

			var sent adminapi.Result
			must(t, json.Unmarshal([]byte(o.ok("send - --delay 3h --priority 2 --dedup-key k --json")), &sent))
			o.ok("send again --dedup-key k", "Sent nothing")
			o.expect(0, []string{"send", ""}, "Sent message")
			copyPath := filepath.Join(t.TempDir(), "copy.db")
			o.expect(0, []string{"backup", copyPath}, "Copied 4 messages")
			o.expect(1, []string{"backup", copyPath}, "not replaced")
			o.ok("resume", "Resumed")
			o.ok("cancel --all ready", "Cancelled 3 messages")
			o.ok("list", "no ready messages")

			restored := operator{t, []string{"--file", copyPath}}
			restored.ok("stats", `copy.db\s+3\s+0\s+1 .* paused\n`)
			restored.ok("show "+sent.ID, `state\s+scheduled`, `priority\s+2`, `due .*\(in 2 h\)`, `66 72 6f 6d 20 ff`)
			restored.ok("send again --dedup-key k", "Sent nothing")
		})
	}
}

func filesIn(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var data []byte
			data, err = os.ReadFile(path)
			files[path] = string(data)
		}
		return err
	}))
	return files
}

func TestLookingAtAFileChangesNothingWhateverItsVersion(t *testing.T) {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/data-v1")))
	q, err := durable.Open(filepath.Join(dir, "messages.db"), codec.String(), leaseq.Config{MaxDequeueCount: 1})
	must(t, err)
	_, err = q.Send(t.Context(), "m")
	must(t, err)
	_, err = q.Receive(t.Context(), leaseq.WithVisibility(time.Millisecond))
	must(t, err)
	must(t, q.Close())

	before := filesIn(t, dir)
	for path := range before {
		if o := (operator{t, []string{"--file", path}}); filepath.Base(path) == messagesName {
			o.ok("stats")
			o.ok("list")
			o.expect(0, []string{"backup", filepath.Join(t.TempDir(), "copy.db")}, "Copied")
		}
	}
	for _, args := range [][]string{{"stats"}, {"pause"}, {"send", "m"}} {
		operator{t, []string{"--file", filepath.Join(dir, "missing.db")}}.expect(1, args, "missing.db")
	}
	if !maps.Equal(filesIn(t, dir), before) {
		t.Error("a file has changed")
	}
}

func TestAChangeToAFileFollowsAndKeepsItsSettings(t *testing.T) {
	q, path := newFile(t, leaseq.Config{MaxMessages: 1})
	o := operator{t, []string{"--file", path}}
	o.expect(1, []string{"stats"}, "use --url")
	must(t, q.Close())
	o.ok("send a")
	o.expect(1, []string{"send", "b"}, "MaxMessages is 1")
}

func TestACommandCreatesNothingInPostgres(t *testing.T) {
	flags, _ := targets["postgres"](t)
	o := operator{t, flags}
	o.expect(1, []string{"send", "m", "--queue", "typo"}, "no queue named")
	if strings.Contains(o.ok("stats"), "typo") {
		t.Error("the queue was created")
	}
	none := operator{t, []string{"--postgres", pgtest.URL(t), "--schema", pgtest.Schema(t)}}
	for range 2 {
		none.expect(1, []string{"stats"}, "version 0")
	}
}

func TestAMistakeInAnOperatorsCommandIsNamed(t *testing.T) {
	for line, want := range map[string]string{
		"stats": "--url, --file or --postgres", "stats --url a --file b": "can't be used together", "stats --file a --schema s": "goes with --postgres",
		"cancel --file a": "IDs or --all", "redrive ID --all --file a": "IDs or --all", "list --file a --limit=-1": "negative",
		"pause --file a -q b": "only one queue", "stats --file postgres://me:secret@127.0.0.1": "takes a path", "backup - --file a": "standard output",
		"stats --url ftp://me:secret@127.0.0.1": "http or https", "stats --url=": "must not be empty", "stats --url 127.0.0.1:1 --header x": "NAME: VALUE",
	} {
		if strings.Contains(operator{t, nil}.expect(2, strings.Fields(line), want), "secret") {
			t.Errorf("%s shows the password", line)
		}
	}
	other := httptest.NewServer(http.NotFoundHandler())
	defer other.Close()
	operator{t, []string{"--url", other.URL}}.expect(1, []string{"stats"}, "404.*leaseq dashboard")
	expectExit(t, 0, "built with go", "--version")
}

func TestAFlagThatLacksItsValueIsRefused(t *testing.T) {
	for _, command := range kong.Must(new(commandLine), kong.NoDefaultHelp()).Model.Leaves(false) {
		for _, flag := range command.Flags {
			if !flag.IsBool() {
				expectExit(t, 2, "--"+flag.Name+": ", command.Name, "--"+flag.Name)
				expectExit(t, 2, "--"+flag.Name+": ", command.Name, "--"+flag.Name, "--json")
			}
		}
	}
}

func TestALongFlagMayHaveOneDash(t *testing.T) {
	expectExit(t, 0, "listening on", "serve", "-addr=127.0.0.1:0", "-queue", "jobs")
	expectExit(t, 0, "Usage", "-help")
}
