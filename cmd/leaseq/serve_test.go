package main

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/leaseq/leaseq/internal/pgtest"
)

const asCommandVariable = "LEASEQ_TEST_AS_COMMAND"

// TestMain lets a test run its own binary as the command.
func TestMain(m *testing.M) {
	if os.Getenv(asCommandVariable) != "" {
		main()
	}
	os.Unsetenv(keyIDVariable)
	os.Unsetenv(keySecretVariable)
	pgtest.Main(m)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A serverProcess is a running "leaseq serve".
type serverProcess struct {
	killOnce sync.Once
	t        *testing.T
	cmd      *exec.Cmd
	url      string
	log      bytes.Buffer // read it after kill
}

func startServe(t *testing.T, args ...string) *serverProcess {
	t.Helper()
	cmd := exec.Command(os.Args[0], append([]string{"serve", "--addr", "127.0.0.1:0"}, args...)...)
	cmd.Env = append(os.Environ(), asCommandVariable+"=1", "GORACE=atexit_sleep_ms=0")
	p := &serverProcess{t: t, cmd: cmd}
	cmd.Stderr = io.MultiWriter(t.Output(), &p.log)
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(p.kill)
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	match := regexp.MustCompile(`^listening on (https?://127\.0\.0\.1:[1-9]\d*)\n$`).FindStringSubmatch(line)
	if match == nil {
		t.Fatalf("the first line is %q", line)
	}
	p.url = match[1]
	return p
}

func (p *serverProcess) kill() {
	p.killOnce.Do(func() {
		_ = p.cmd.Process.Kill()
		_ = p.cmd.Wait()
	})
}

// expect makes a request such as "GET /queues", checks its status, and returns the reply's body.
func (p *serverProcess) expect(status int, line, body string) string {
	p.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	r, err := http.NewRequest(method, p.url+path, strings.NewReader(body))
	must(p.t, err)
	reply, err := http.DefaultClient.Do(r)
	must(p.t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	must(p.t, err)
	if reply.StatusCode != status {
		p.t.Fatalf("%s: status %d, want %d: %s", line, reply.StatusCode, status, text)
	}
	return string(text)
}

// expectExit runs the command in this process and checks its exit status. It looks for wantText
// in stdout if the command should succeed, and otherwise in stderr. The context is already
// cancelled, so a server stops as soon as it has started.
func expectExit(t *testing.T, status int, wantText string, args ...string) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var stdout, stderr strings.Builder
	got, output := run(ctx, args, streams{out: &stdout, err: &stderr}), &stderr
	if status == 0 {
		output = &stdout
	}
	if got != status || !strings.Contains(output.String(), wantText) {
		t.Errorf("leaseq %q: status %d, want %d and %q\nstdout: %s\nstderr: %s", args, got, status, wantText, &stdout, &stderr)
	}
}

func TestHelpGoesToStdoutAndUsageErrorsToStderr(t *testing.T) {
	expectExit(t, 0, "serve", "--help")
	expectExit(t, 0, "--queue=NAME", "serve", "--help")
	expectExit(t, 0, keySecretVariable, "help", "serve")
	expectExit(t, 2, "Usage")
	expectExit(t, 2, `did you mean "serve"`, "sevre")
	expectExit(t, 2, "-port", "serve", "--port", "1")
	expectExit(t, 2, "unexpected argument jobs", "serve", "jobs")
	expectExit(t, 2, "HOST:PORT", "serve", "--addr", "8910")
	expectExit(t, 2, "letters, digits and hyphens", "serve", "--queue", "a_b")
	expectExit(t, 2, "must not be empty", "serve", "--data", "")
}

func TestWithoutKeysOnlyLoopbackIsServed(t *testing.T) {
	for _, addr := range []string{":0", "0.0.0.0:0", "[::]:0"} {
		expectExit(t, 1, "not a loopback address", "serve", "--addr", addr)
	}
	expectExit(t, 0, "listening on", "serve", "--addr", "localhost:0")
}

func TestAKeyInTheEnvironmentTurnsSignaturesOnAndHalfAKeyIsRefused(t *testing.T) {
	t.Setenv(keyIDVariable, "id")
	expectExit(t, 1, "set both", "serve", "--addr", "127.0.0.1:0")
	t.Setenv(keySecretVariable, "secret")
	if got := startServe(t).expect(http.StatusBadRequest, "GET /queues", ""); !strings.Contains(got, "MissingAuthorizationHeader") {
		t.Error(got)
	}
}

func TestServeCreatesItsQueuesAndStopsCleanlyOnASignal(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send these signals to a process")
	}
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		p := startServe(t, "--queue", "a", "--queue", "b", "--queue", "a")
		p.expect(http.StatusOK, "GET /queues/a", "")
		p.expect(http.StatusOK, "GET /queues/b", "")
		must(t, p.cmd.Process.Signal(signal))
		must(t, p.cmd.Wait())
	}
}
