package main

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/beanstalkd/go-beanstalk"
)

// A serverProcess is a peer's server, on loopback.
type serverProcess struct {
	addr string
	stop func() (cpu time.Duration)
	left int // the messages that remained when it was stopped, or -1 before then
}

// startServer runs the command that has been given a free port, and waits until that is open.
func startServer(command func(port string) *exec.Cmd) (*serverProcess, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	cmd := command(strconv.Itoa(free.Addr().(*net.TCPAddr).Port))
	if err := errors.Join(free.Close(), cmd.Start()); err != nil {
		return nil, err
	}
	p := &serverProcess{addr: free.Addr().String(), left: -1, stop: sync.OnceValue(func() time.Duration {
		_, _ = cmd.Process.Kill(), cmd.Wait() // which reports the kill
		return cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	})}
	for range 1000 {
		var conn net.Conn
		if conn, err = net.Dial("tcp", p.addr); err == nil {
			return p, conn.Close()
		}
		time.Sleep(10 * time.Millisecond)
	}
	p.stop()
	return nil, err
}

func (p *serverProcess) stopServer(remaining int) time.Duration {
	p.left = remaining
	return p.stop()
}

func (p *serverProcess) close() error {
	p.stop()
	return nil
}

func servePeer(onDisk bool) *peer {
	return &peer{
		name: leaseqName, note: "`leaseq serve`, without signatures, called with plain HTTP requests. With `--data` it syncs each send, receive and delete.",
		open: func(s setup) (queue, error) {
			binary, errPath := filepath.Abs(filepath.Join(s.dir, "leaseq.exe"))
			root, err := moduleDir("github.com/leaseq/leaseq")
			if err := errors.Join(errPath, err); err != nil {
				return nil, err
			}
			if out, err := exec.Command("go", "build", "-C", root, "-o", binary, "./cmd/leaseq").CombinedOutput(); err != nil {
				return nil, fmt.Errorf("go build: %w: %s", err, out)
			}
			p, err := startServer(func(port string) *exec.Cmd {
				args := []string{"serve", "--addr", "127.0.0.1:" + port, "--queue", mnsName}
				if onDisk {
					args = append(args, "--data", filepath.Join(s.dir, "data"))
				}
				return exec.Command(binary, args...)
			})
			if err != nil {
				return nil, err
			}
			return &serveQueue{mnsQueue{s.bodies, dialLoopback("http://" + p.addr)}, p}, nil
		},
	}
}

type serveQueue struct {
	mnsQueue
	*serverProcess
}

func (s *serveQueue) remaining() (int, error) {
	if s.left >= 0 {
		return s.left, nil
	}
	reply, err := s.call(http.MethodGet, "/queues/"+mnsName, "", "")
	active, errActive := strconv.Atoi(textAfter(reply, "<ActiveMessages>"))
	inactive, errInactive := strconv.Atoi(textAfter(reply, "<InactiveMessages>"))
	return active + inactive, errors.Join(err, errActive, errInactive)
}

func (s *serveQueue) close() error { return errors.Join(s.loopback.close(), s.serverProcess.close()) }

func beanstalkdPeer(onDisk bool) *peer {
	return &peer{
		name: "beanstalkd",
		note: "A server in C, with leases, delays and priorities. It has a line protocol of its own, with no HTTP, XML or MD5. On disk it runs with `-f0`, and syncs each put and delete, but never logs a reserve.",
		open: func(s setup) (queue, error) {
			p, err := startServer(func(port string) *exec.Cmd {
				args := []string{"-l", "127.0.0.1", "-p", port}
				if onDisk {
					args = append(args, "-b", s.dir, "-f0")
				}
				return exec.Command("beanstalkd", args...)
			})
			if err != nil {
				return nil, err
			}
			b := &beanstalkdQueue{s.bodies, p, make(chan *beanstalk.Conn, maxClients)}
			for range maxClients {
				conn, err := beanstalk.Dial("tcp", p.addr)
				if err != nil {
					return nil, errors.Join(err, b.close())
				}
				b.conns <- conn
			}
			return b, nil
		},
	}
}

type beanstalkdQueue struct {
	bodies
	*serverProcess
	conns chan *beanstalk.Conn // the idle ones
}

func (b *beanstalkdQueue) send(number int) error {
	conn := <-b.conns
	defer func() { b.conns <- conn }()
	_, err := conn.Put(b.bodyBytes(number), defaultPriority, 0, leaseTime)
	return err
}

func (b *beanstalkdQueue) consume() (int, error) {
	conn := <-b.conns
	defer func() { b.conns <- conn }()
	id, body, err := conn.Reserve(leaseTime)
	if err != nil {
		return 0, err
	}
	return numberOf(body), conn.Delete(id)
}

func (b *beanstalkdQueue) remaining() (int, error) {
	if b.left >= 0 {
		return b.left, nil
	}
	conn := <-b.conns
	defer func() { b.conns <- conn }()
	stats, err := conn.Stats()
	ready, errReady := strconv.Atoi(stats["current-jobs-ready"])
	reserved, errReserved := strconv.Atoi(stats["current-jobs-reserved"])
	return ready + reserved, errors.Join(err, errReady, errReserved)
}

func (b *beanstalkdQueue) close() error {
	for len(b.conns) > 0 {
		_ = (<-b.conns).Close()
	}
	return b.serverProcess.close()
}
