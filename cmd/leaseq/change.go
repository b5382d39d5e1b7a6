package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/leaseq/leaseq/internal/adminapi"
	"github.com/leaseq/leaseq/internal/human"
)

type sendCommand struct {
	target
	Body     string `arg:"" help:"The body, or - to read it from standard input."`
	Delay    string `placeholder:"TIME" help:"Deliver it after this time, such as 90s or 2h."`
	Priority int    `placeholder:"N" help:"From 1, which goes first, to 16. Default: 8."`
	Group    string `placeholder:"KEY" help:"Deliver it in order with the other messages of this group."`
	DedupKey string `placeholder:"KEY" help:"Send nothing if another message has this key."`
}

func (*sendCommand) Help() string {
	return "A running program checks the body against its own type. A file or a database stores the bytes as they are, so give them as its codec writes them."
}

// maxSendBytes leaves room for Base64 in the largest request that a dashboard takes.
const maxSendBytes = 2 << 20

func (c *sendCommand) Run(ctx context.Context, std streams) (err error) {
	body := []byte(c.Body)
	if c.Body == "-" {
		if body, err = readUntilDone(ctx, io.LimitReader(std.in, maxSendBytes+1)); err != nil {
			return err
		}
	}
	if len(body) > maxSendBytes {
		return fmt.Errorf("the body has more than %s bytes", human.Count(maxSendBytes))
	}
	order := adminapi.Send{BodyBase64: body, Delay: c.Delay, Priority: c.Priority, Group: c.Group, DedupKey: c.DedupKey}
	if len(body) == 0 {
		order.Body, order.BodyBase64 = []byte(`""`), nil
	}
	return c.with(ctx, std, changing, func(api *apiClient) error {
		result, err := post(ctx, api, "send", order)
		if err != nil {
			return err
		}
		return c.printResult(std, result)
	})
}

// readUntilDone is io.ReadAll, except that it returns when ctx ends. A read from a terminal cannot be interrupted.
func readUntilDone(ctx context.Context, r io.Reader) ([]byte, error) {
	var data []byte
	read := make(chan error, 1)
	go func() {
		var err error
		data, err = io.ReadAll(r)
		read <- err
	}()
	select {
	case err := <-read:
		return data, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

type redriveCommand struct {
	target
	IDs []string `arg:"" name:"id" optional:"" sep:"none" help:"The messages."`
	All bool     `help:"Redrive every dead message."`
}

func (c *redriveCommand) Run(ctx context.Context, std streams) error {
	s := adminapi.Selection{IDs: c.IDs}
	if c.All {
		s.All = adminapi.Dead
	}
	return c.changeSelected(ctx, std, "redrive", s)
}

type cancelCommand struct {
	target
	IDs []string       `arg:"" name:"id" optional:"" sep:"none" help:"The messages."`
	All adminapi.State `placeholder:"STATE" help:"Cancel every message that is ready, running, scheduled, retrying, blocked or dead."`
}

func (c *cancelCommand) Run(ctx context.Context, std streams) error {
	return c.changeSelected(ctx, std, "cancel", adminapi.Selection{IDs: c.IDs, All: adminapi.State(strings.ToLower(string(c.All)))})
}

type pauseCommand struct{ target }

func (c *pauseCommand) Run(ctx context.Context, std streams) error {
	return c.change(ctx, std, "pause", adminapi.Selection{})
}

type resumeCommand struct{ target }

func (c *resumeCommand) Run(ctx context.Context, std streams) error {
	return c.change(ctx, std, "resume", adminapi.Selection{})
}

func (t *target) changeSelected(ctx context.Context, std streams, action string, s adminapi.Selection) error {
	if (len(s.IDs) == 0) == (s.All == "") {
		return usageError{errors.New("give either IDs or --all")}
	}
	return t.change(ctx, std, action, s)
}

// change fails if it skips a message that was named by its ID.
func (t *target) change(ctx context.Context, std streams, action string, s adminapi.Selection) error {
	return t.with(ctx, std, changing, func(api *apiClient) error {
		stop := newProgressLine(std.err).follow(func() string {
			if all, _ := get[adminapi.Queues](ctx, api, "queues", nil); len(all.Queues) == 1 && s.All != "" {
				return fmt.Sprintf("%s %s left", human.Count(all.Queues[0].Counts[s.All]), human.Line(string(s.All)))
			}
			return "waiting for the queue"
		})
		result, err := post(ctx, api, action, s)
		if stop(); err != nil {
			return err
		}
		if err := t.printResult(std, result); err != nil || result.Skipped == 0 || s.All != "" {
			return err
		}
		return errors.New(strings.Join(result.Reasons, "\n"))
	})
}

func (t *target) printResult(std streams, r adminapi.Result) error {
	if t.JSON {
		return printJSON(std.out, r)
	}
	_, err := fmt.Fprintln(std.out, human.Line(r.Summary))
	return err
}
