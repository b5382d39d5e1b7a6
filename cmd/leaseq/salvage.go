package main

import (
	"fmt"

	"github.com/leaseq/leaseq/durable"
	"github.com/leaseq/leaseq/internal/human"
)

type checkCommand struct {
	File string `arg:"" help:"The queue file. No program may have it open."`
}

func (*checkCommand) Help() string {
	return "It reads the whole file, changes nothing, and exits with 1 if the file is damaged."
}

func (c *checkCommand) Run(std streams) error {
	stop := newProgressLine(std.err).showWhile("reading the file")
	report, err := durable.Check(c.File)
	if stop(); err == nil || report.Damaged() {
		fmt.Fprint(std.out, human.Lines(report.String()))
	}
	return err
}

type salvageCommand struct {
	From string `arg:"" help:"The damaged file, which is left as it is. No program may have it open."`
	To   string `arg:"" help:"The new file."`
}

func (c *salvageCommand) Run(std streams) error {
	stop := newProgressLine(std.err).showWhile("copying")
	report, err := durable.Salvage(c.From, c.To)
	if stop(); err == nil {
		fmt.Fprint(std.out, human.Lines(report.String()))
	}
	return err
}
