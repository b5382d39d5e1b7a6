package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/leaseq/leaseq/durable"
	"github.com/leaseq/leaseq/internal/adminapi"
	"github.com/leaseq/leaseq/internal/human"
)

type statsCommand struct{ target }

func (*statsCommand) Help() string {
	return "If there is one queue, or you name one, it also shows the most common errors."
}

func (c *statsCommand) Run(ctx context.Context, std streams) error {
	return c.with(ctx, std, looking, func(api *apiClient) error {
		all, err := get[adminapi.Queues](ctx, api, "queues", nil)
		if err != nil {
			return err
		}
		if c.JSON {
			return printJSON(std.out, all)
		}
		var common adminapi.Errors
		if len(all.Queues) == 1 && all.Queues[0].Error == "" {
			if common, err = get[adminapi.Errors](ctx, api, "errors", nil); err != nil {
				return err
			}
		}
		return printQueues(std.out, all.Queues, common)
	})
}

type listCommand struct {
	target
	State adminapi.State `short:"s" placeholder:"STATE" default:"ready" help:"One of ready, running, scheduled, retrying, blocked and dead. Default: ${default}."`
	Limit int            `short:"n" placeholder:"N" default:"50" help:"List at most this many; 0 means all. Default: ${default}."`
}

func (c *listCommand) Run(ctx context.Context, std streams) error {
	if c.Limit < 0 {
		return usageError{fmt.Errorf("--limit is %d; it must not be negative", c.Limit)}
	}
	return c.with(ctx, std, looking, func(api *apiClient) error {
		listed, next, progress := 0, "", newProgressLine(std.err)
		for { // each page is printed as it comes, since there may be millions of messages
			n := min(maxPageSize, cmp.Or(c.Limit, math.MaxInt)-listed)
			page, err := get[adminapi.Page](ctx, api, "messages", url.Values{"state": {string(c.State)}, "cursor": {next}, "limit": {strconv.Itoa(n)}})
			if progress.clear(); err == nil {
				err = c.print(std.out, page.Messages)
			}
			if listed, next = listed+len(page.Messages), page.Next; err != nil {
				return err
			}
			if next == "" || listed == c.Limit && listed > 0 {
				break
			}
			progress.write(human.Messages(listed) + " listed")
		}
		if next != "" {
			fmt.Fprintln(std.err, "There may be more. To list all, add --limit 0.")
		} else if listed == 0 {
			fmt.Fprintf(std.err, "There are no %s messages.\n", human.Line(string(c.State)))
		}
		return nil
	})
}

const maxPageSize = 1000

func (c *listCommand) print(w io.Writer, messages []adminapi.Message) (err error) {
	if !c.JSON && len(messages) > 0 {
		return printMessages(w, messages, time.Now())
	}
	for i := 0; i < len(messages) && err == nil; i++ {
		err = printJSON(w, &messages[i])
	}
	return err
}

type showCommand struct {
	target
	ID string `arg:"" help:"The message's ID. Without --queue, every queue is asked."`
}

func (c *showCommand) Run(ctx context.Context, std streams) error {
	return c.with(ctx, std, looking, func(api *apiClient) error {
		switch m, err := get[adminapi.Message](ctx, api, "message", url.Values{"id": {c.ID}}); {
		case err != nil:
			return err
		case c.JSON:
			return printJSON(std.out, m)
		default:
			return printMessage(std.out, &m, time.Now())
		}
	})
}

type backupCommand struct {
	target
	To string `arg:"" help:"The new file. One that exists is not replaced."`
}

func (*backupCommand) Help() string {
	return "The copy is of one instant, and the queue goes on meanwhile. A queue that is only in memory cannot be copied."
}

func (c *backupCommand) Run(ctx context.Context, std streams) error {
	if c.To == "-" {
		return usageError{errors.New("a backup is a file, and cannot go to standard output")}
	}
	return c.with(ctx, std, looking, func(api *apiClient) error {
		body, err := api.open(ctx, http.MethodGet, "backup", nil, nil)
		if err != nil {
			return err
		}
		defer body.Close()
		var done, total atomic.Int64
		stop := newProgressLine(std.err).follow(func() string {
			return fmt.Sprintf("copied %s of %s", human.Count(done.Load()), human.Messages(int(total.Load())))
		})
		err = durable.WriteFile(ctx, adminapi.BackupReader{Reader: body, OnMessage: func(n, of int) { done.Store(int64(n)); total.Store(int64(of)) }}, c.To)
		if stop(); err != nil {
			return err
		}
		n := int(done.Load())
		return c.printResult(std, adminapi.Result{Summary: fmt.Sprintf("Copied %s to %s.", human.Messages(n), c.To), Changed: n})
	})
}
