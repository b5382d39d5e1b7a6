// Latency runs the latency benchmarks. It times leaseq's public operations on each back end,
// with inputs that the code was not tuned for, and prints the mean and the longest call as a
// Markdown table. It fails if a call returns a wrong result. Run it in benchmarks/:
//
//	go run ./latency
//	go run ./latency -run '^catch-up/memory'
//
// A case is named family/back end/input. README.md lists the families and the back ends,
// and explains the table.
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
	if err := execute(os.Args[1:], os.Stdout); err != nil {
		log.Fatal("latency: ", err)
	}
}

func execute(args []string, out io.Writer) error {
	flags := flag.NewFlagSet("latency", flag.ExitOnError)
	pattern := flags.String("run", "", "run only the cases that match this `regexp`")
	scale := flags.Float64("scale", 1, "multiply the numbers of messages, calls and goroutines by this `factor`, up to 1")
	parent := flags.String("dir", ".", "keep the durable queues' files under this `folder`, which should be on a real disk")
	profile := flags.String("cpuprofile", "", "write a CPU profile, tagged with case and operation, to this `file`")
	_ = flags.Parse(args) // exits on an error
	if flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q: use -run to select cases", flags.Arg(0))
	}
	wanted, err := regexp.Compile(*pattern)
	if err != nil {
		return fmt.Errorf("-run: %w", err)
	}
	if !(*scale > 0 && *scale <= 1) {
		return fmt.Errorf("-scale is %v, and must be above 0 and at most 1", *scale)
	}
	var chosen []benchCase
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
		dir, err := os.MkdirTemp(*parent, "latency-")
		if err != nil {
			return err
		}
		r := &run{benchCase: c, scale: *scale, dir: dir, out: out}
		if err := errors.Join(r.execute(ctx), os.RemoveAll(dir), ctx.Err()); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	return nil
}
