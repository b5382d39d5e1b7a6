package pgtest

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// roleVariable makes the test binary play a part in another test.
const roleVariable = "LEASEQ_PGTEST_ROLE"

var ctx = context.Background()

func TestMain(m *testing.M) {
	switch os.Getenv(roleVariable) {
	case "owner":
		fmt.Println(must(Start()).URL)
		must(io.ReadAll(os.Stdin))
		return
	case "not installed":
		debianPrograms = ""
	}
	Main(m)
}

func must[V any](v V, err error) V {
	if err != nil {
		panic(err)
	}
	return v
}

func connect(t *testing.T, url string) *pgx.Conn {
	conn := must(pgx.Connect(ctx, url))
	t.Cleanup(func() { conn.Close(ctx) })
	return conn
}

func query(t *testing.T, url, sql string) (answer string) {
	t.Helper()
	if err := connect(t, url).QueryRow(ctx, sql).Scan(&answer); err != nil {
		t.Fatal(err)
	}
	return answer
}

func skipUnlessInstalled(t *testing.T) {
	_, findErr := findPrograms()
	_, shellErr := shellAttributes()
	if err := errors.Join(findErr, shellErr); errors.Is(err, ErrNotInstalled) {
		t.Skip(err)
	}
}

// isGone reports whether a cluster has left neither a server nor files.
func isGone(url, dataDir string) bool {
	if conn, err := pgx.Connect(ctx, url); err == nil {
		conn.Close(ctx)
		return false
	}
	_, err := os.Stat(filepath.Dir(dataDir))
	return errors.Is(err, fs.ErrNotExist)
}

func TestRestartIsACrashAndStopLeavesNothing(t *testing.T) {
	skipUnlessInstalled(t)
	c := must(Start())
	t.Cleanup(func() { _ = c.Stop() })
	dataDir := query(t, c.URL, "SHOW data_directory")
	must(connect(t, c.URL).Exec(ctx, "CREATE TABLE logged AS SELECT 1; CREATE UNLOGGED TABLE unlogged AS SELECT 1"))
	if err := c.Restart(); err != nil {
		t.Fatal(err)
	}
	// Only a crash empties an unlogged table.
	if got := query(t, c.URL, "SELECT (SELECT count(*) FROM logged) || ' and ' || (SELECT count(*) FROM unlogged)"); got != "1 and 0" {
		t.Errorf("the tables have %s rows, want 1 and 0", got)
	}
	if err := c.Stop(); err != nil || !isGone(c.URL, dataDir) {
		t.Errorf("Stop gave %v, and may have left %s", err, dataDir)
	}
}

func TestAClusterGoesWhenItsOwnerIsKilled(t *testing.T) {
	skipUnlessInstalled(t)
	owner := exec.CommandContext(t.Context(), must(os.Executable()))
	owner.Env = append(os.Environ(), roleVariable+"=owner")
	must(owner.StdinPipe())
	output := bufio.NewReader(must(owner.StdoutPipe()))
	if err := owner.Start(); err != nil {
		t.Fatal(err)
	}
	url := strings.TrimSpace(must(output.ReadString('\n')))
	dataDir := query(t, url, "SHOW data_directory")
	if err := owner.Process.Kill(); err != nil || owner.Wait() == nil {
		t.Fatalf("the owner was not killed: %v", err)
	}
	for deadline := time.Now().Add(time.Minute); !isGone(url, dataDir); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the cluster in %s is still there", dataDir)
		}
	}
}

func TestWithoutAServerATestIsSkippedUnlessOneIsRequired(t *testing.T) {
	for required, want := range map[string]string{"": "--- SKIP", "1": "--- FAIL"} {
		test := exec.Command(must(os.Executable()), "-test.v", "-test.run=TestASchemaIsDropped")
		test.Env = append(os.Environ(), roleVariable+"=not installed", "PATH=", urlVariable+"=", requireVariable+"="+required)
		output, _ := test.CombinedOutput()
		if got := string(output); !strings.Contains(got, want) || !strings.Contains(got, ErrNotInstalled.Error()) {
			t.Errorf("with %s=%s, want %s and the reason in:\n%s", requireVariable, required, want, got)
		}
	}
}

func TestASchemaIsDroppedWhenItsTestEnds(t *testing.T) {
	pool := Pool(t)
	var name string
	t.Run("owner", func(t *testing.T) {
		name = Schema(t)
		must(pool.Exec(ctx, "CREATE SCHEMA "+name+" CREATE TABLE t ()"))
	})
	if must(pool.Exec(ctx, "SELECT FROM pg_namespace WHERE nspname = $1", name)).RowsAffected() > 0 {
		t.Errorf("%s is still there", name)
	}
}

func TestCutBreaksOpenConnectionsAndAllowsNewOnes(t *testing.T) {
	p := NewProxy(t, URL(t))
	conns := []*pgx.Conn{connect(t, p.URL), connect(t, p.URL)}
	p.Cut()
	for _, conn := range conns {
		if conn.Ping(ctx) == nil {
			t.Error("a connection still works")
		}
	}
	query(t, p.URL, "SELECT 'new'")
}

func TestARequestWhoseReplyIsDroppedTakesEffect(t *testing.T) {
	p, schema := NewProxy(t, URL(t)), Schema(t)
	first, second := connect(t, p.URL), connect(t, p.URL)
	p.DropNextReply()
	if _, err := first.Exec(ctx, "CREATE SCHEMA "+schema+" CREATE TABLE t (body text)"); err == nil {
		t.Error("the next reply arrived")
	}
	p.DropReplyTo("second")
	must(second.Exec(ctx, "INSERT INTO "+schema+".t VALUES ('first')"))
	if _, err := second.Exec(ctx, "INSERT INTO "+schema+".t VALUES ('second')"); err == nil {
		t.Error("the chosen reply arrived")
	}
	if got := query(t, p.URL, "SELECT body FROM "+schema+".t WHERE body = 'second'"); got != "second" {
		t.Errorf("the table holds %q", got)
	}
}

func TestTheProxysAddressReplacesTheServersInEitherForm(t *testing.T) {
	for _, connString := range []string{
		"postgres://me@localhost:1/db?application_name=a%20b",
		"postgresql:///db?host=/tmp&port=1&user=me&application_name=a%20b",
		"host=/tmp port=1 user=me dbname=db application_name='a b'",
	} {
		c := must(pgconn.ParseConfig(withAddress(connString, "127.0.0.1:2")))
		if c.Host != "127.0.0.1" || c.Port != 2 || c.User != "me" || c.Database != "db" || c.RuntimeParams["application_name"] != "a b" {
			t.Errorf("%s became %+v", connString, c)
		}
	}
}
