package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/leaseq/leaseq"
)

// plainHTTP is a minimal client for the MNS REST API. It uses no XML library, which would add
// the client's time to the server's figure. It carries only bodies and receipts, and does not
// escape them.
type plainHTTP struct {
	transport http.RoundTripper
	url       string
}

type delivery = leaseq.Delivery[string]

// call returns one delivery for each message or lease in the reply.
func (p plainHTTP) call(ctx context.Context, method, query, body string) ([]delivery, error) {
	request, err := http.NewRequestWithContext(ctx, method, p.url+query, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := p.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	reply := string(data)
	switch {
	case err != nil:
		return nil, err
	case textAfter(reply, "<Code>") == "MessageNotExist":
		return nil, leaseq.ErrEmpty
	case response.StatusCode >= http.StatusMultipleChoices:
		return nil, fmt.Errorf("%s: %s", response.Status, reply)
	}
	parts := strings.Split(reply, "</Message>")
	found := make([]delivery, max(len(parts)-1, 1))
	for i := range found {
		found[i].Body = textAfter(parts[i], "<MessageBody>")
		if handle := textAfter(parts[i], "<ReceiptHandle>"); handle != "" {
			if err := found[i].Receipt.UnmarshalText([]byte(handle)); err != nil {
				return nil, err
			}
		}
	}
	return found, nil
}

func textAfter(reply, tag string) string {
	_, rest, _ := strings.Cut(reply, tag)
	text, _, _ := strings.Cut(rest, "<")
	return text
}

func first(found []delivery, err error) (delivery, error) {
	if err != nil {
		return delivery{}, err
	}
	return found[0], nil
}

func messageXML(body string) string {
	return "<Message><MessageBody>" + body + "</MessageBody></Message>"
}

func waitParameter(opts []leaseq.ReceiveOption) string {
	settings := leaseq.ReceiveSettings{Wait: 30 * time.Second}
	settings.Apply(opts...)
	return fmt.Sprintf("waitseconds=%.0f", settings.Wait.Seconds())
}

func (p plainHTTP) Send(ctx context.Context, body string, _ ...leaseq.SendOption) (leaseq.Sent, error) {
	sent, err := first(p.call(ctx, http.MethodPost, "", messageXML(body)))
	return leaseq.Sent{Receipt: sent.Receipt}, err
}

func (p plainHTTP) SendBatch(ctx context.Context, msgs []leaseq.Outgoing[string]) ([]leaseq.Sent, error) {
	var list strings.Builder
	for _, m := range msgs {
		list.WriteString(messageXML(m.Body))
	}
	found, err := p.call(ctx, http.MethodPost, "", "<Messages>"+list.String()+"</Messages>")
	return make([]leaseq.Sent, len(found)), err
}

func (p plainHTTP) Receive(ctx context.Context, opts ...leaseq.ReceiveOption) (delivery, error) {
	return first(p.call(ctx, http.MethodGet, "?"+waitParameter(opts), ""))
}

func (p plainHTTP) ReceiveBatch(ctx context.Context, n int, opts ...leaseq.ReceiveOption) ([]delivery, error) {
	return p.call(ctx, http.MethodGet, fmt.Sprintf("?numOfMessages=%d&%s", n, waitParameter(opts)), "")
}

func (p plainHTTP) Peek(ctx context.Context) (leaseq.Message[string], error) {
	d, err := first(p.call(ctx, http.MethodGet, "?peekonly=true", ""))
	return d.Message, err
}

func (p plainHTTP) PeekBatch(ctx context.Context, n int) ([]leaseq.Message[string], error) {
	found, err := p.call(ctx, http.MethodGet, fmt.Sprint("?peekonly=true&numOfMessages=", n), "")
	messages := make([]leaseq.Message[string], len(found))
	for i, d := range found {
		messages[i] = d.Message
	}
	return messages, err
}

func (p plainHTTP) Delete(ctx context.Context, r leaseq.Receipt) error {
	_, err := p.call(ctx, http.MethodDelete, "?ReceiptHandle="+r.String(), "")
	return err
}

func (p plainHTTP) DeleteBatch(ctx context.Context, rs []leaseq.Receipt) error {
	var list strings.Builder
	for _, r := range rs {
		fmt.Fprintf(&list, "<ReceiptHandle>%s</ReceiptHandle>", r)
	}
	_, err := p.call(ctx, http.MethodDelete, "", "<ReceiptHandles>"+list.String()+"</ReceiptHandles>")
	return err
}

func (p plainHTTP) ChangeVisibility(ctx context.Context, r leaseq.Receipt, d time.Duration) (leaseq.Lease, error) {
	changed, err := first(p.call(ctx, http.MethodPut, fmt.Sprintf("?ReceiptHandle=%s&VisibilityTimeout=%.0f", r, d.Seconds()), ""))
	return changed.Lease, err
}
