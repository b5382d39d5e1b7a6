package main

import (
	"context"
	"fmt"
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
		var listed atomic.Int64
		stop := newProgressLine(std.err).follow(func() string { return human.Messages(int(listed.Load())) + " listed" })
		all, err := c.list(ctx, api, &listed)
		switch stop(); {
		case err != nil:
			return err
		case c.JSON:
			return printJSON(std.out, all)
		case all.Next != "":
			defer fmt.Fprintln(std.err, "There may be more. To list all, add --limit 0.")
		}
		return printMessages(std.out, c.State, all.Messages, time.Now())
	})
}

func (c *listCommand) list(ctx context.Context, api *apiClient, listed *atomic.Int64) (adminapi.Page, error) {
	all := adminapi.Page{Messages: []adminapi.Message{}}
	for {
		n := 1000
		if c.Limit > 0 {
			n = min(n, c.Limit-len(all.Messages))
		}
		page, err := get[adminapi.Page](ctx, api, "messages", url.Values{"state": {string(c.State)}, "cursor": {all.Next}, "limit": {strconv.Itoa(n)}})
		all.Messages, all.Next = append(all.Messages, page.Messages...), page.Next
		if listed.Store(int64(len(all.Messages))); err != nil || page.Next == "" || c.Limit > 0 && len(all.Messages) >= c.Limit {
			return all, err
		}
	}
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
