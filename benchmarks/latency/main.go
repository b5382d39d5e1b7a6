// Sweep times each public operation of leaseq through each way in, on inputs that
// nothing was tuned to, and prints a Markdown table. A wrong result fails it.
//
//	go run ./latency                       # everything
//	go run ./latency -run '^instant/Queue' # a part
//
// A case is named family/way/input. The ways are Queue, durable, server (plain HTTP
// on loopback) and client (mnsclient to that server, signed); the worker family runs
// a worker over each. Queue goes to 10M messages and the others to 1M. The two over
// HTTP go to 1,000 goroutines, since each holds a socket at both ends.
//
// A mean is the elapsed time over the calls, so with many goroutines it is the
// inverse of throughput. It includes one reading of the clock: see the floor case.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"regexp"
	"runtime/pprof"
)

func main() {
	log.SetFlags(0)
	if err := run(os.Args[1:], os.Stdout); err != nil {
		log.Fatal("sweep: ", err)
	}
}

func run(args []string, out io.Writer) error {
	flags := flag.NewFlagSet("sweep", flag.ExitOnError)
	pattern := flags.String("run", "", "run only the cases that match this `regexp`")
	scale := flags.Float64("scale", 1, "multiply the numbers of messages, calls and goroutines by this, up to 1")
	parent := flags.String("dir", ".", "the `folder` for durable queues' files; on a tmpfs, syncs cost nothing")
	profile := flags.String("cpuprofile", "", "write a CPU profile to this `file`, with the tags case and operation")
	_ = flags.Parse(args) // exits on an error
	if flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q; pick cases with -run", flags.Arg(0))
	}
	wanted, err := regexp.Compile(*pattern)
	if err != nil {
		return fmt.Errorf("-run: %w", err)
	}
	if !(*scale > 0 && *scale <= 1) {
		return fmt.Errorf("-scale is %v, want above 0 and at most 1", *scale)
	}
	var chosen []sweepCase
	for _, c := range allCases() {
		if wanted.MatchString(c.name) {
			chosen = append(chosen, c)
		}
	}
	if len(chosen) == 0 {
		return fmt.Errorf("no case matches %q", *pattern)
	}
	if *profile != "" {
		file, err := os.Create(*profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	fmt.Fprint(out, "| Case | Operation | Calls | Mean | Longest |\n|---|---|--:|--:|--:|\n")
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	for _, c := range chosen {
		dir, err := os.MkdirTemp(*parent, "sweep-")
		if err != nil {
			return err
		}
		t := &trial{sweepCase: c, scale: *scale, dir: dir, out: out}
		if err := errors.Join(t.run(ctx), os.RemoveAll(dir), ctx.Err()); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	return nil
}
