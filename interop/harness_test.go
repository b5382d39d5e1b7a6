//go:build interop

package interop

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const (
	keyID     = "interop-id"
	keySecret = "interop-secret"
)

var binary string // the built command

func TestMain(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) error {
	if out, err := exec.Command("node", "-e", "require('@alicloud/mns')").CombinedOutput(); err != nil {
		return fmt.Errorf("these tests need Node and \"npm ci --prefix interop\": %w\n%s", err, out)
	}
	dir, err := os.MkdirTemp("", "leaseq-interop")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "leaseq.exe") // Windows needs the suffix, and it is harmless elsewhere
	if out, err := exec.Command("go", "build", "-o", binary, "../cmd/leaseq").CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, out)
	}
	m.Run()
	return nil
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// launch starts a process that is killed when the test ends, and returns its output.
func launch(t *testing.T, cmd *exec.Cmd) io.Reader {
	t.Helper()
	cmd.Stderr = t.Output()
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return stdout
}

// startServer runs "leaseq serve" with signatures on and a queue named q, and returns its endpoint.
func startServer(t *testing.T) string {
	t.Helper()
	cmd := exec.Command(binary, "serve", "--addr", "127.0.0.1:0", "--queue", "q")
	cmd.Env = append(os.Environ(), "LEASEQ_ACCESS_KEY_ID="+keyID, "LEASEQ_ACCESS_KEY_SECRET="+keySecret)
	line, err := bufio.NewReader(launch(t, cmd)).ReadString('\n')
	check(t, err)
	return strings.TrimSpace(strings.TrimPrefix(line, "listening on "))
}

// An sdk is one client of the Node SDK, in a process of its own: see sdk.js.
type sdk struct {
	t       *testing.T
	calls   *json.Encoder
	results *json.Decoder
}

// An object is a JavaScript object whose values are all strings.
type object = map[string]string

func newSDK(t *testing.T, endpoint, id, secret string) *sdk {
	t.Helper()
	options, err := json.Marshal(object{"endpoint": endpoint, "accessKeyId": id, "accessKeySecret": secret})
	check(t, err)
	cmd := exec.Command("node", "sdk.js", string(options))
	stdin, err := cmd.StdinPipe()
	check(t, err)
	return &sdk{t, json.NewEncoder(stdin), json.NewDecoder(launch(t, cmd))}
}

// connect returns a client of a new server.
func connect(t *testing.T) *sdk {
	t.Helper()
	return newSDK(t, startServer(t), keyID, keySecret)
}

type result struct {
	t              *testing.T
	Code           int
	Headers        object
	Body           json.RawMessage
	Error, Message string
}

// call calls the SDK's method with args, which go through JSON.
func (s *sdk) call(method string, args ...any) result {
	s.t.Helper()
	s.begin(method, args...)
	return s.finish()
}

func (s *sdk) begin(method string, args ...any) {
	s.t.Helper()
	check(s.t, s.calls.Encode(map[string]any{"method": method, "args": args}))
}

func (s *sdk) finish() result {
	s.t.Helper()
	r := result{t: s.t}
	check(s.t, s.results.Decode(&r))
	return r
}

func (r result) is(status int) result {
	r.t.Helper()
	if r.Code != status {
		r.t.Fatalf("got status %d, want %d: %s %s", r.Code, status, r.Error, r.Message)
	}
	return r
}

// throws checks that the SDK threw its error for an MNS reply with this status and code.
func (r result) throws(status int, code string) {
	r.t.Helper()
	if r.Error != "MNS"+code+"Error" || !strings.Contains(r.Message, fmt.Sprintf("failed with %d.", status)) {
		r.t.Errorf("got status %d, %s %s; want %d %s", r.Code, r.Error, r.Message, status, code)
	}
}

func body[T any](r result) (v T) {
	r.t.Helper()
	check(r.t, json.Unmarshal(r.Body, &v))
	return v
}

// has checks that got has each field of want.
func has(t *testing.T, got, want object) {
	t.Helper()
	for name, value := range want {
		if actual, ok := got[name]; !ok || actual != value {
			t.Errorf("%s is %q, want %q, in %.100q", name, actual, value, got)
		}
	}
}
