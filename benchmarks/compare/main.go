// Compare runs the comparison benchmarks. It gives the same workloads to leaseq and to other
// Go queues, called peers, checks that every message arrives exactly once, and prints the
// medians as Markdown. A full comparison also publishes the tables and a chart to the docs.
// Run it in benchmarks/:
//
//	go run ./compare
//	go run ./compare -workloads '^cycle$' -peers 'leaseq|workqueue' -rounds 9
//	go run ./compare -postgres
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"runtime/pprof"
	"syscall"
	"time"
)

type options struct {
	harness
	workloads, peers regexp.Regexp
	rounds           int
	profile          string
	docs             string // the folder to publish to, or "" to print only
	postgres         bool   // compare the queues in PostgreSQL, and no others
	snapshot, soak   time.Duration
}

func main() {
	ctx, stop := signal.NotifyContext(background, os.Interrupt, syscall.SIGTERM)
	err := execute(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "compare:", err)
		os.Exit(1)
	}
}

func parse(args []string) (*options, error) {
	var o options
	all := regexp.MustCompile("")
	flags := flag.NewFlagSet("compare", flag.ExitOnError)
	flags.TextVar(&o.workloads, "workloads", all, "run the workloads whose names match this `regexp` (default all)")
	flags.TextVar(&o.peers, "peers", all, "run the peers whose names match this `regexp` (default all)")
	flags.IntVar(&o.rounds, "rounds", 3, "how many times to run each peer on each workload")
	flags.Float64Var(&o.scale, "scale", 1, "multiply the numbers of messages by this `factor`, up to 5")
	flags.StringVar(&o.profile, "cpuprofile", "", "write a CPU profile, tagged with workload and peer, to this `file`")
	flags.StringVar(&o.dir, "dir", ".", "keep the durable queues' files under this `folder`, which should be on a real disk")
	flags.StringVar(&o.docs, "docs", "", "publish to "+pageName+" and "+chartName+" in this `folder` (default ../docs for a full comparison; a partial one only prints)")
	flags.BoolVar(&o.postgres, "postgres", false, "run the PostgreSQL workloads, on the server at "+serverVariable+" or else on a throwaway one")
	flags.DurationVar(&o.snapshot, "snapshot", time.Minute, "with -postgres, hold the old snapshot open for this `time`")
	flags.DurationVar(&o.soak, "soak", 0, "with -postgres, add the soak workload and run it for this `time`, such as 10m")
	switch err := flags.Parse(args); {
	case err != nil:
		return nil, err
	case flags.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q: use -workloads and -peers to select benchmarks", flags.Arg(0))
	case o.rounds < 1:
		return nil, fmt.Errorf("-rounds is %d, and must be at least 1", o.rounds)
	case !(o.scale > 0 && o.scale <= maxScale):
		return nil, fmt.Errorf("-scale is %v, and must be above 0 and at most %d", o.scale, maxScale)
	case o.snapshot <= 0 || o.soak < 0:
		return nil, errors.New("-snapshot and -soak must be above 0")
	case o.soak > 0 && !o.postgres:
		return nil, errors.New("-soak needs -postgres")
	case o.postgres && o.docs != "":
		return nil, errors.New("-postgres only prints, so it takes no -docs")
	}
	o.timeout = time.Duration(max(1, o.scale) * float64(2*time.Minute))
	if full := !o.postgres && o.workloads.String() == "" && o.peers.String() == "" && o.scale == 1 && o.profile == ""; full && o.docs == "" {
		o.docs = "../docs"
	}
	return &o, nil
}

// maxScale keeps the largest workload within maxBodies.
const maxScale = 5

func execute(ctx context.Context, args []string, out, progress io.Writer) (err error) {
	o, err := parse(args)
	if err != nil {
		return err
	}
	sections := suite
	if o.postgres {
		s, startErr := findServer(ctx)
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, s.stop()) }()
		o.server, sections = s.url, postgresSuite(s.version, o.snapshot, o.soak, progress)
	}
	sections = filter(sections, &o.workloads, &o.peers)
	if len(sections) == 0 {
		return errors.New("-workloads and -peers match nothing; benchmarks/README.md lists the names")
	}
	if o.docs != "" {
		if _, _, err := readPage(o.docs); err != nil { // Fail now, not after minutes of measuring.
			return err
		}
	}
	if o.profile != "" {
		file, err := os.Create(o.profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	res, err := o.runRounds(ctx, sections, o.rounds, progress)
	if err != nil {
		return err
	}
	if _, err := io.WriteString(out, res.markdown()); err != nil || o.docs == "" {
		return err
	}
	return res.publish(o.docs)
}
