package durable

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
)

var (
	kills    = flag.Int("kills", 40, "rounds of the SIGKILL test")
	killSeed = flag.Uint64("kill-seed", 1, "seed of the SIGKILL test")
)

// victimVariable makes the test binary a victim. Its arguments are then those of runVictim.
const victimVariable = "LEASEQ_TEST_VICTIM"

const victimBatch = 8

func TestMain(m *testing.M) {
	if os.Getenv(victimVariable) != "" {
		runVictim(os.Args[1], os.Args[2], os.Args[3], must(time.ParseDuration(os.Args[4])))
	}
	m.Run()
}

// runVictim loads a queue and prints each acknowledgement. It sends itself SIGKILL a
// while after the start of a phase, which a parent could not time as finely.
func runVictim(path, round, phase string, life time.Duration) {
	dieLater := sync.OnceFunc(func() {
		start := time.Now()
		go func() {
			for time.Sleep(life - 2*time.Millisecond); time.Since(start) < life; { //nolint:revive // a sleep is too coarse for the rest
			}
			check(must(os.FindProcess(os.Getpid())).Kill())
		}()
	})
	if phase == "open" {
		dieLater()
	}
	ctx, q := context.Background(), must(Open(path, codec.String(), leaseq.Config{}))
	fmt.Println("opened -")
	if phase == "shrink" {
		ballast := batchOf(16, strings.Repeat("x", 4000))
		var sent []leaseq.Sent
		for range 20 {
			for i := range ballast {
				ballast[i].Options = []leaseq.SendOption{leaseq.WithDelay(time.Hour)}
			}
			sent = append(sent, must(q.SendBatch(ctx, ballast))...)
		}
		fmt.Println("sent", must(q.Send(ctx, "at the end of the file")).ID)
		for _, s := range sent {
			check(q.Delete(ctx, s.Receipt))
		}
		dieLater()
		check(q.Close()) // which shrinks the file
		time.Sleep(time.Hour)
	}
	go func() {
		for i := 0; ; i++ {
			check(Backup(ctx, q, fmt.Sprintf("%s.backup-%s-%d", path, round, i)))
		}
	}()
	for worker := range 8 {
		go func() {
			for i := 0; ; i++ {
				name := fmt.Sprintf("%s.%d.%d", round, worker, i)
				fmt.Println("sent", must(q.Send(ctx, name+strings.Repeat(" ", 8<<((worker+i)%12)))).ID)
				if i%4 == 1 { // a batch that stays whole, since nobody receives it
					batch := batchOf(victimBatch, "batch"+name)
					for j := range batch {
						batch[j].Options = []leaseq.SendOption{leaseq.WithDelay(24 * time.Hour)}
					}
					fmt.Println("sent", must(q.SendBatch(ctx, batch))[0].ID)
				}
				d := must(q.Receive(ctx, leaseq.WithVisibility(time.Hour)))
				fmt.Println("received", d.ID, d.Receipt)
				if i%3 != 2 {
					fmt.Println("deleting", d.ID)
					check(q.Delete(ctx, d.Receipt))
					fmt.Println("deleted", d.ID)
					dieLater()
				}
			}
		}()
	}
	select {}
}

// ledger is what victims have been told about one file.
type ledger struct {
	path     string
	told     map[string]map[string]bool // IDs, by the verb that came with them
	receipts map[string]string          // by ID, from the last victim
}

func newLedger(t *testing.T) *ledger {
	return &ledger{path: newPath(t), told: map[string]map[string]bool{"opened": {}, "sent": {}, "received": {}, "deleting": {}, "deleted": {}}}
}

// kill runs a victim, and returns how many lines it printed.
func (l *ledger) kill(t *testing.T, round int, phase string, life time.Duration) (lines int) {
	var complaints bytes.Buffer
	victim := exec.CommandContext(t.Context(), must(os.Executable()), l.path, strconv.Itoa(round), phase, life.String())
	victim.Env, victim.Stderr = append(os.Environ(), victimVariable+"=1"), &complaints
	out, err := victim.Output()
	if victim.ProcessState == nil || complaints.Len() > 0 {
		t.Fatalf("round %d: %v\n%s", round, err, &complaints)
	}
	l.receipts = map[string]string{}
	for line := range strings.Lines(string(out)) {
		lines++
		words := strings.Fields(line)
		verb, id := words[0], words[1]
		if verb == "sent" && l.told[verb][id] {
			t.Fatalf("round %d: the ID %s was used again", round, id)
		}
		if l.told[verb][id] = true; verb == "received" {
			l.receipts[id] = words[2]
		}
	}
	return lines
}

// audit checks a copy, so that the next victim finds the file just as this one left it.
func (l *ledger) audit(t *testing.T, round int) {
	path := l.path
	for _, backup := range must(filepath.Glob(path + ".backup-*")) {
		if _, err := Check(backup); err != nil && !strings.HasSuffix(backup, partialSuffix) {
			t.Fatalf("round %d: %v", round, err)
		}
		check(os.Remove(backup))
	}
	if _, err := os.Stat(path); err == nil && len(l.told["opened"]) > 0 {
		path = crashCopy(t, path)
		defer os.Remove(path)
	}
	q, err := Open(path, codec.String(), leaseq.Config{})
	if err != nil {
		t.Fatalf("round %d: %v, with %v in the directory", round, err, namesBeside(path))
	}
	defer q.Close()
	stored, batches := map[string]bool{}, map[string]int{}
	for m, state := range everyMessage(q) {
		id := m.ID.String()
		stored[id] = true
		if l.told["deleted"][id] || l.told["received"][id] && (state != leaseq.Inactive || m.DequeueCount == 0) {
			t.Fatalf("round %d: %s is %v, so a delete or a receive was undone", round, id, state)
		}
		if strings.HasPrefix(m.Body, "batch") {
			batches[m.Body]++
		}
	}
	for id := range l.told["sent"] {
		if !stored[id] && !l.told["deleting"][id] {
			t.Fatalf("round %d: %s was acknowledged, and is missing", round, id)
		}
	}
	for body, n := range batches {
		if n != victimBatch {
			t.Fatalf("round %d: %s has %d messages", round, body, n)
		}
	}
	for id, text := range l.receipts {
		var r leaseq.Receipt
		check(r.UnmarshalText([]byte(text)))
		if err := q.Delete(t.Context(), r); err != nil && !l.told["deleting"][id] {
			t.Fatalf("round %d: %v", round, err)
		}
	}
}

// Each file lives through ten kills. One is aimed at its very first Open, which for every other file
// is an upgrade from version 1. One is aimed at a later Open, and two at shrinking. The rest hit
// concurrent load, which compacts the log and is being backed up.
func TestSIGKILLUndoesNothingAcknowledged(t *testing.T) {
	random := rand.New(rand.NewPCG(*killSeed, 0))
	start := time.Now()
	check(mustOpen(t, newPath(t), leaseq.Config{}).Close())
	firstOpen := time.Since(start)

	var l *ledger
	var sends, deletes int
	diedInOpen := map[int]int{}
	for round := range *kills {
		phase, longest := "load", 20*time.Millisecond
		switch round % 5 {
		case 0:
			phase, longest = "open", firstOpen
		case 1:
			phase, longest = "shrink", firstOpen
		}
		if round%10 == 0 {
			l = newLedger(t)
		}
		if round%20 == 10 {
			longest *= 3
			l.path = crashCopy(t, "testdata/v1.db")
			for m := range everyMessage(mustOpen(t, crashCopy(t, l.path), leaseq.Config{})) {
				l.told["sent"][m.ID.String()] = true
			}
		}
		sends, deletes = sends-len(l.told["sent"]), deletes-len(l.told["deleted"])
		if l.kill(t, round, phase, time.Duration(random.Float64()*float64(longest))) == 0 {
			diedInOpen[round%10]++
		}
		sends, deletes = sends+len(l.told["sent"]), deletes+len(l.told["deleted"])
		l.audit(t, round)
	}
	t.Logf("%d kills (%d within a first Open, %d within a later one), after %d acknowledged sends and %d deletes",
		*kills, diedInOpen[0], diedInOpen[5], sends, deletes)
	if *kills > 1 && deletes == 0 {
		t.Error("the victims did no work")
	}
}
