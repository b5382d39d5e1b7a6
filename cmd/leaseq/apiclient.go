package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/leaseq/leaseq/internal/adminapi"
	"github.com/leaseq/leaseq/internal/human"
	"github.com/leaseq/leaseq/internal/mns"
)

// An apiClient calls the JSON API of package admin, for one queue or for none.
type apiClient struct {
	http   *http.Client
	base   *url.URL
	header http.Header
	keys   map[string]string // that sign the requests; there is at most one
	queue  string
}

func newRemoteClient(address string, headers []string, queue string) (*apiClient, error) {
	if address = strings.TrimSpace(address); !strings.Contains(address, "://") {
		address = "http://" + address
	}
	base, err := url.Parse(address)
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Host == "" || hasStrayAt(address) { // err would show a password
		return nil, usageError{errors.New("--url must be an http or https URL, such as http://localhost:8910/admin/; in a password, write @ as %40 and / as %2F")}
	}
	if base.Path == "" || base.Path == "/" { // as leaseq serve prints it; a handler at the root takes this path too
		base.Path = "/admin/"
	}
	c := &apiClient{base: base, header: http.Header{}, queue: queue, http: &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }, // it would turn a POST into a GET
	}}
	for _, header := range headers {
		name, value, ok := strings.Cut(header, ":")
		if !ok {
			return nil, usageError{errors.New(`--header must be "NAME: VALUE"`)}
		}
		c.header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	if base.User == nil && c.header.Get("Authorization") == "" {
		c.keys, err = keysFromEnvironment()
	}
	return c, err
}

func newLocalClient(h http.Handler, queue string) *apiClient {
	return &apiClient{http: &http.Client{Transport: localTransport{h}}, base: &url.URL{Scheme: "http", Host: "local"}, header: http.Header{}, queue: queue}
}

// lookTimeout bounds a GET other than a backup. A change has no bound, since it may be to a million messages.
const lookTimeout = 30 * time.Second

// get calls an endpoint that only looks.
func get[V any](ctx context.Context, c *apiClient, route string, query url.Values) (V, error) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	return decodeReply[V](c.open(ctx, http.MethodGet, route, query, nil))
}

func post[V adminapi.Selection | adminapi.Send](ctx context.Context, c *apiClient, action string, order V) (adminapi.Result, error) {
	body, err := json.Marshal(order)
	if err != nil {
		return adminapi.Result{}, err
	}
	return decodeReply[adminapi.Result](c.open(ctx, http.MethodPost, action, nil, body))
}

func decodeReply[V any](body io.ReadCloser, err error) (reply V, _ error) {
	if err != nil {
		return reply, err
	}
	defer body.Close()
	if err := json.NewDecoder(body).Decode(&reply); err != nil {
		return reply, fmt.Errorf("the reply is not that of a leaseq dashboard: %w", err)
	}
	return reply, nil
}

// open returns the body of a reply with the status 200.
func (c *apiClient) open(ctx context.Context, method, route string, query url.Values, body []byte) (io.ReadCloser, error) {
	address := c.base.JoinPath("api", route)
	if query == nil {
		query = url.Values{}
	}
	if c.queue != "" {
		query.Set("queue", c.queue)
	}
	address.RawQuery = query.Encode()
	r, err := http.NewRequestWithContext(ctx, method, address.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	r.Header = c.header.Clone()
	r.Header.Set("Content-Type", "application/json")
	for id, secret := range c.keys { // a signature keeps the secret off the network
		r.Header.Set("Date", time.Now().UTC().Format(http.TimeFormat))
		r.Header.Set("Content-Md5", mns.ContentMD5(body))
		mns.Sign(r, id, secret)
	}
	reply, err := c.http.Do(r)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode == http.StatusOK {
		return reply.Body, nil
	}
	defer reply.Body.Close()
	var failure adminapi.Failure
	if json.NewDecoder(io.LimitReader(reply.Body, 1<<20)).Decode(&failure) != nil || failure.Error == "" {
		return nil, fmt.Errorf("%s answers %s; is --url the address of a leaseq dashboard?", address.Redacted(), human.Line(reply.Status))
	}
	if reply.StatusCode == http.StatusUnauthorized {
		return nil, fmt.Errorf("%s; put them in --url, or for leaseq serve set %s and %s", human.Line(failure.Error), keyIDVariable, keySecretVariable)
	}
	return nil, errors.New(human.Line(failure.Error))
}
