package mnsclient

import (
	"context"
	"iter"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/leaseq/leaseq/internal/mns"
)

// CreateQueue creates a queue, whose name is 1 to 120 letters, digits and hyphens.
// It succeeds if the queue exists with the same attributes, and gives
// [ErrQueueExists] if it has others.
func (c *Client) CreateQueue(ctx context.Context, name string, attributes ...Attribute) error {
	return c.putQueue(ctx, &request{operation: "CreateQueue", queue: name}, attributes)
}

// SetQueueAttributes changes the given attributes of a queue, and keeps the others.
func (c *Client) SetQueueAttributes(ctx context.Context, name string, attributes ...Attribute) error {
	query := url.Values{mns.ParamMetaOverride: {"true"}}
	return c.putQueue(ctx, &request{operation: "SetQueueAttributes", queue: name, query: query}, attributes)
}

func (c *Client) putQueue(ctx context.Context, r *request, attributes []Attribute) error {
	var wire mns.QueueAttributes
	for _, a := range attributes {
		if a.set == nil {
			continue
		}
		if err := a.set(&wire); err != nil {
			return err
		}
	}
	r.method, r.kind, r.body = http.MethodPut, idempotentRequest, mns.Append(nil, &wire)
	return c.manage(ctx, r)
}

// GetQueueAttributes returns a queue's settings and its counts of messages.
func (c *Client) GetQueueAttributes(ctx context.Context, name string) (QueueInfo, error) {
	var q mns.Queue
	err := c.manage(ctx, &request{operation: "GetQueueAttributes", queue: name, method: http.MethodGet, accepts: []mns.Document{&q}})
	if err != nil {
		return QueueInfo{}, err
	}
	return QueueInfo{
		Name:              name,
		CreateTime:        time.Unix(q.CreateTime, 0),
		LastModifyTime:    time.Unix(q.LastModifyTime, 0),
		VisibilityTimeout: seconds(orZero(q.VisibilityTimeout)),
		Delay:             seconds(orZero(q.DelaySeconds)),
		Retention:         seconds(orZero(q.MessageRetentionPeriod)),
		PollingWait:       seconds(orZero(q.PollingWaitSeconds)),
		MaxBodySize:       orZero(q.MaximumMessageSize),
		Logging:           bool(orZero(q.LoggingEnabled)),
		Active:            q.ActiveMessages,
		Inactive:          q.InactiveMessages,
		Delayed:           q.DelayMessages,
	}, nil
}

func orZero[V any](p *V) (v V) {
	if p != nil {
		v = *p
	}
	return v
}

// DeleteQueue deletes a queue with all its messages.
func (c *Client) DeleteQueue(ctx context.Context, name string) error {
	return c.manage(ctx, &request{operation: "DeleteQueue", queue: name, method: http.MethodDelete, kind: idempotentRequest})
}

func (c *Client) manage(ctx context.Context, r *request) error {
	if err := mns.CheckQueueName(r.queue); err != nil {
		return asInvalidArgument(err)
	}
	_, err := c.do(ctx, r)
	return err
}

// ListQueues yields the queue names that start with prefix. It fetches each page when the loop
// reaches it, and stops after yielding an error.
func (c *Client) ListQueues(ctx context.Context, prefix string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		seen := map[string]bool{}
		for marker := ""; ; {
			seen[marker] = true
			page, err := c.listPage(ctx, prefix, marker, seen)
			if err != nil {
				yield("", err)
				return
			}
			for _, q := range page.Queues {
				if !yield(path.Base(strings.TrimSpace(q.QueueURL)), nil) {
					return
				}
			}
			if marker = page.NextMarker; marker == "" {
				return
			}
		}
	}
}

func (c *Client) listPage(ctx context.Context, prefix, marker string, seen map[string]bool) (*mns.QueueList, error) {
	var page mns.QueueList
	r := &request{operation: "ListQueue", method: http.MethodGet, header: map[string]string{}, accepts: []mns.Document{&page}}
	if prefix != "" {
		if err := mns.CheckQueueName(prefix); err != nil {
			return nil, asInvalidArgument(err)
		}
		r.header[mns.HeaderPrefix] = prefix
	}
	if marker != "" {
		r.header[mns.HeaderMarker] = marker
	}
	result, err := c.do(ctx, r)
	if err != nil {
		return nil, err
	}
	if page.NextMarker = strings.TrimSpace(page.NextMarker); page.NextMarker != "" && seen[page.NextMarker] {
		return nil, result.badReply("its NextMarker leads back to an earlier page")
	}
	return &page, nil
}
