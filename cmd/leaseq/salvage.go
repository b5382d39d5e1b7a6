package main

import (
	"context"
	"flag"
	"fmt"
	"io"

	"github.com/leaseq/leaseq/durable"
)

const checkIntro = `Usage: leaseq check FILE

Reads a whole queue file, and reports any damage. It changes nothing, and exits
with 1 if the file is damaged. No program may have the file open.
`

const salvageIntro = `Usage: leaseq salvage FROM TO

Copies every intact message of the queue file FROM to the new file TO, and reports
what was lost. It leaves FROM as it is. No program may have that file open.
`

func check(_ context.Context, args []string, stdout, _ io.Writer) error {
	flags := flag.NewFlagSet("check", flag.ContinueOnError)
	if err := parseFlags(flags, args, checkIntro, stdout, "FILE"); err != nil {
		return err
	}
	report, err := durable.Check(flags.Arg(0))
	if err == nil || report.Damaged() {
		fmt.Fprint(stdout, report)
	}
	return err
}

func salvage(_ context.Context, args []string, stdout, _ io.Writer) error {
	flags := flag.NewFlagSet("salvage", flag.ContinueOnError)
	if err := parseFlags(flags, args, salvageIntro, stdout, "FROM", "TO"); err != nil {
		return err
	}
	report, err := durable.Salvage(flags.Arg(0), flags.Arg(1))
	if err == nil {
		fmt.Fprint(stdout, report)
	}
	return err
}
