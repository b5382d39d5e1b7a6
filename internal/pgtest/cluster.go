package pgtest

import (
	"bufio"
	"crypto/rand"
	_ "embed" // for the script
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// ErrNotInstalled is what [Start] returns if it has no PostgreSQL server to run.
var ErrNotInstalled = errors.New("pgtest: PostgreSQL is not installed")

// The server belongs to a shell script, because that can still clean up after this process is killed.
//
//go:embed cluster.sh
var script string

// Cluster is a throwaway PostgreSQL server on a loopback port, with the default durability settings.
type Cluster struct {
	// URL connects as the superuser. A restart does not change it.
	URL string

	port string

	mu       sync.Mutex // guards the rest
	shell    *exec.Cmd
	commands io.WriteCloser
	answers  *bufio.Reader
	stderr   strings.Builder
}

// Start creates and starts a new cluster, whether or not LEASEQ_POSTGRES_URL is set.
// The cluster is removed by [Cluster.Stop], or else soon after this process ends.
func Start() (*Cluster, error) {
	bin, err := findPrograms()
	if err != nil {
		return nil, err
	}
	c := new(Cluster)
	if err := c.startShell(bin); err != nil {
		return nil, fmt.Errorf("pgtest: %w", err)
	}
	password := rand.Text()
	if err = c.run("create", password); err == nil {
		err = c.startOnFreePort()
	}
	if err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	c.URL = "postgres://postgres:" + password + "@127.0.0.1:" + c.port + "/postgres?sslmode=disable"
	return c, nil
}

// Restart crashes the server, with no checkpoint, and returns when it has recovered.
func (c *Cluster) Restart() error {
	if err := c.run("crash", ""); err != nil {
		return err
	}
	return c.run("start", c.port)
}

// Stop stops the server and removes its files. A second call does nothing.
func (c *Cluster) Stop() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.shell.ProcessState != nil {
		return nil
	}
	if err := errors.Join(c.commands.Close(), c.shell.Wait()); err != nil {
		return fmt.Errorf("pgtest: stop: %w: %s", err, &c.stderr)
	}
	return nil
}

// debianPrograms matches where Debian keeps the server, which is not on the PATH.
var debianPrograms = "/usr/lib/postgresql/*/bin/initdb"

// findPrograms returns the directory of the server's programs.
func findPrograms() (string, error) {
	candidates, _ := filepath.Glob(debianPrograms)
	slices.Reverse(candidates) // the newest first
	for _, name := range slices.Insert(candidates, 0, "initdb") {
		path, err := exec.LookPath(name)
		if err == nil {
			path, err = filepath.EvalSymlinks(path)
		}
		if err != nil {
			continue
		}
		// Some client packages have initdb but no server.
		if _, err := exec.LookPath(filepath.Join(filepath.Dir(path), "postgres")); err == nil {
			return filepath.Dir(path), nil
		}
	}
	return "", ErrNotInstalled
}

func (c *Cluster) startShell(bin string) (err error) {
	c.shell = exec.Command("/bin/sh", "-c", script, "pgtest", bin)
	c.shell.Dir, c.shell.Stderr = "/", &c.stderr
	if c.shell.SysProcAttr, err = shellAttributes(); err != nil {
		return err
	}
	if c.commands, err = c.shell.StdinPipe(); err != nil {
		return err
	}
	answers, err := c.shell.StdoutPipe()
	if err != nil {
		return err
	}
	c.answers = bufio.NewReader(answers)
	return c.shell.Start()
}

// startOnFreePort tries more than once, because another process can take the port first.
func (c *Cluster) startOnFreePort() (err error) {
	for range 3 {
		if c.port, err = freePort(); err != nil {
			return err
		}
		if err = c.run("start", c.port); err == nil {
			break
		}
	}
	return err
}

func freePort() (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", fmt.Errorf("pgtest: %w", err)
	}
	return strconv.Itoa(l.Addr().(*net.TCPAddr).Port), l.Close()
}

// run has the script carry out one command.
func (c *Cluster) run(command, argument string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var answer string
	_, err := fmt.Fprintln(c.commands, command, argument)
	if err == nil {
		answer, err = c.answers.ReadString('\n')
	}
	switch answer = strings.TrimSpace(answer); {
	case err != nil:
		return fmt.Errorf("pgtest: %s: %w", command, err)
	case answer != "ok":
		return errors.New("pgtest: " + answer)
	}
	return nil
}
