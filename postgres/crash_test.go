package postgres_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	osexec "os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/leaseq/leaseq/internal/pgtest"
)

var crashTime = flag.Duration("crash.time", 8*time.Second, "how long the crash test goes on causing faults")

// recoveryTime is shorter than a client's slow check for lost notices, so that cannot hide a listener that stays down.
const recoveryTime = 25 * time.Second

func TestPromisesHoldWhileProcessesConnectionsAndTheServerCrash(t *testing.T) {
	if role := os.Getenv(crashRoleVariable); role != "" {
		runCrashProcess(role)
		os.Stdout = os.Stderr // the test's verdict is no entry for the ledger
		return
	}
	r := newCrashRig(t)
	survivors := []*childProcess{r.start("Run"), r.start("RunBatch")}
	survivorNames := []string{survivors[0].name, survivors[1].name}
	producers := []*childProcess{r.start("Send"), r.start("SendTx")}
	victims := []*childProcess{r.start("Send"), r.start("SendTx"), r.start("Run"), r.start("RunBatch")}
	r.waitFor("the first messages", func() bool { return len(r.ledger.idleSince(time.Time{}, survivorNames)) == 0 })

	faults := []func(){r.proxy.Cut, r.proxy.DropNextReply, func() { r.proxy.DropReplyTo(producers[0].name) }, r.restartServer}
	for i := range victims {
		faults = append(faults, func() {
			r.kill(victims[i])
			victims[i] = r.start(victims[i].role)
		})
	}
	count := r.causeFaults(faults)

	// From here on, only the workers that have been through every fault are left.
	for _, p := range victims {
		r.kill(p)
	}
	lastFault := time.Now()
	r.waitFor("the workers to recover", func() bool { return len(r.ledger.idleSince(lastFault, survivorNames)) == 0 })
	r.stop(producers...)
	r.waitUntilEmpty()
	r.stop(survivors...)

	r.readLedger()
	t.Logf("%d faults; the ledger has %v", count, r.ledger.counts)
	if found := r.ledger.violations(lastFault, survivorNames); len(found) > 0 {
		for _, violation := range found[:min(len(found), 10)] {
			t.Error(violation)
		}
		t.Errorf("%d violations in all", len(found))
	}
	for _, kind := range []entryKind{sendAcknowledged, sendRolledBack, sendFailed, sendUnknown, leaseGranted, leaseDeleted} {
		if r.ledger.counts[kind] == 0 {
			t.Errorf("the ledger has no %q entry, so it proves too little", kind)
		}
	}
}

// crashRig is a server, the processes that reach it through a proxy, and their ledger.
type crashRig struct {
	t           *testing.T
	cluster     *pgtest.Cluster // nil if the server is not ours to crash
	url, schema string
	proxy       *pgtest.Proxy
	dir         string
	children    []*childProcess
	ledger      *ledger
}

type childProcess struct {
	role, name string
	cmd        *osexec.Cmd
	stdin      io.Closer
	output     ledgerReader
	exited     chan struct{}
	dismissed  bool // it was killed, or asked to stop
}

func newCrashRig(t *testing.T) *crashRig {
	r := &crashRig{t: t, dir: t.TempDir(), ledger: newLedger()}
	var err error
	if r.cluster, err = pgtest.Start(); errors.Is(err, pgtest.ErrNotInstalled) {
		r.url, r.schema = pgtest.URL(t), pgtest.Schema(t)
		t.Log("the server is not this test's own, so it will not be restarted")
	} else {
		r.require(err)
		t.Cleanup(func() { r.require(r.cluster.Stop()) })
		r.url = r.cluster.URL
	}
	r.proxy = pgtest.NewProxy(t, r.url)

	p := r.connect()
	defer p.close()
	var serverTime time.Time
	asked := time.Now()
	r.require(p.pool.QueryRow(t.Context(), "SELECT clock_timestamp()").Scan(&serverTime))
	r.ledger.serverAhead = serverTime.Sub(asked)
	return r
}

func (r *crashRig) require(err error) {
	if r.t.Helper(); err != nil {
		r.t.Fatal(err)
	}
}

// connect opens the queue in this process, without the proxy.
func (r *crashRig) connect() *crashProcess {
	p, err := openCrashQueue(r.t.Context(), r.url, r.schema)
	r.require(err)
	return p
}

// causeFaults causes every fault in a random order, again and again until the time is up, and returns how many there were.
func (r *crashRig) causeFaults(faults []func()) (count int) {
	for end := time.Now().Add(*crashTime); time.Now().Before(end); {
		for _, i := range rand.Perm(len(faults)) {
			faults[i]()
			count++
			r.readLedger()
			goal := r.ledger.counts[messageHandled] + rand.N(150) // a small one lets faults overlap
			r.waitFor("work to go on after a fault", func() bool { return r.ledger.counts[messageHandled] >= goal })
		}
	}
	return count
}

func (r *crashRig) restartServer() {
	if r.cluster != nil {
		r.require(r.cluster.Restart())
	}
}

func (r *crashRig) start(role string) *childProcess {
	p := &childProcess{role: role, name: fmt.Sprintf("%s-%d", role, len(r.children)), exited: make(chan struct{})}
	output, err := os.Create(filepath.Join(r.dir, p.name+".ledger"))
	r.require(err)
	defer output.Close()
	log, err := os.Create(r.logPath(p))
	r.require(err)
	defer log.Close()
	p.output.file, err = os.Open(output.Name())
	r.require(err)
	r.t.Cleanup(func() { p.output.file.Close() })

	binary, err := os.Executable()
	r.require(err)
	p.cmd = osexec.CommandContext(r.t.Context(), binary, "-test.run=^"+r.t.Name()+"$")
	p.cmd.Env = append(os.Environ(), "GORACE=halt_on_error=1 atexit_sleep_ms=0",
		crashRoleVariable+"="+role, crashNameVariable+"="+p.name, crashURLVariable+"="+r.proxy.URL, crashSchemaVariable+"="+r.schema)
	p.cmd.Stdout, p.cmd.Stderr = output, log
	p.stdin, err = p.cmd.StdinPipe()
	r.require(err)
	r.require(p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // ProcessState has the result
		close(p.exited)
	}()
	r.t.Cleanup(func() { <-p.exited })
	r.children = append(r.children, p)
	return p
}

func (r *crashRig) logPath(p *childProcess) string { return filepath.Join(r.dir, p.name+".log") }

func (p *childProcess) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

func (r *crashRig) kill(p *childProcess) {
	if err := p.cmd.Process.Kill(); err != nil {
		r.failFor(p)
	}
	p.dismissed = true
	<-p.exited
}

// stop asks processes to stop, and requires that they do so cleanly.
func (r *crashRig) stop(processes ...*childProcess) {
	for _, p := range processes {
		p.dismissed = true
		p.stdin.Close()
		if r.waitFor(p.name+" to stop", p.hasExited); !p.cmd.ProcessState.Success() {
			r.failFor(p)
		}
	}
}

// failFor ends the test because of the way in which p has exited.
func (r *crashRig) failFor(p *childProcess) {
	<-p.exited
	r.readLedger()
	log, _ := os.ReadFile(r.logPath(p))
	r.t.Fatalf("%s ended with %v; the workers that returned are %+v; its log ends:\n%s", p.name, p.cmd.ProcessState, r.ledger.returns, log[max(0, len(log)-8000):])
}

func (r *crashRig) readLedger() {
	for _, p := range r.children {
		r.require(p.output.readInto(r.ledger))
	}
}

// waitFor follows the ledger until done. No process may exit by itself meanwhile.
func (r *crashRig) waitFor(what string, done func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(recoveryTime); !done(); r.readLedger() {
		for _, p := range r.children {
			if !p.dismissed && p.hasExited() {
				r.failFor(p)
			}
		}
		if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting for %s; the ledger has %v, and messages were last handled at %v", what, r.ledger.counts, r.ledger.lastHandled)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// waitUntilEmpty only tells when to stop. Whether everything was delivered is for the ledger to say.
func (r *crashRig) waitUntilEmpty() {
	p := r.connect()
	defer p.close()
	ctx, cancel := context.WithTimeout(r.t.Context(), recoveryTime)
	defer cancel()
	if err := p.queue.WaitEmpty(ctx); err != nil {
		stats, _ := p.queue.Counts(r.t.Context())
		r.t.Errorf("the workers did not empty the queue: %v; it has %+v", err, stats)
	}
}
