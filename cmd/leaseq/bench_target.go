package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/durable"
	"github.com/leaseq/leaseq/internal/mns"
	"github.com/leaseq/leaseq/mnsclient"
)

// benchPrefix starts the name of every queue and folder that bench makes.
const benchPrefix = "leaseq-bench-"

// serverTimeout limits the steps on a server that Ctrl-C does not interrupt.
const serverTimeout = 10 * time.Second

func openBenchTarget(ctx context.Context, o benchOptions) (benchTarget, error) {
	cfg := leaseq.Config{
		VisibilityTimeout: o.Lease(),
		Limits:            leaseq.Limits{BatchSize: o.ReceiveBatch(), BodySize: o.BodySize, BatchBytes: o.Batch * o.BodySize},
	}
	switch {
	case o.endpoint != "":
		return openRemoteTarget(ctx, o)
	case o.postgresURL != "":
		return openPostgresTarget(ctx, o.postgresURL, cfg)
	case o.dataDir != "":
		return openDurableTarget(o.dataDir, cfg)
	}
	q, err := leaseq.New[string](cfg)
	return benchTarget{"memory", q, q.Close}, err
}

func openDurableTarget(dir string, cfg leaseq.Config) (benchTarget, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return benchTarget{}, fmt.Errorf("--data: %w", err)
	}
	folder, err := os.MkdirTemp(dir, benchPrefix)
	if err != nil {
		return benchTarget{}, fmt.Errorf("--data: %w", err)
	}
	q, err := durable.Open(filepath.Join(folder, "messages.db"), codec.String(), cfg)
	if err != nil {
		return benchTarget{}, errors.Join(err, os.RemoveAll(folder))
	}
	return benchTarget{"durable", q, func() error { return errors.Join(q.Close(), os.RemoveAll(folder)) }}, nil
}

func openRemoteTarget(ctx context.Context, o benchOptions) (benchTarget, error) {
	keys, err := keysFromEnvironment()
	if err != nil {
		return benchTarget{}, err
	}
	cfg := mnsclient.Config{Endpoint: o.endpoint}
	for id, secret := range keys {
		cfg.AccessKeyID, cfg.AccessKeySecret = id, secret
	}
	client, err := mnsclient.New(cfg)
	if err != nil {
		return benchTarget{}, usageError{err}
	}

	name := benchPrefix + rand.Text() // 128 random bits, so no existing queue has this name
	remove := func() error {
		defer client.CloseIdleConnections()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), serverTimeout)
		defer cancel()
		if err := client.DeleteQueue(ctx, name); err != nil {
			return fmt.Errorf("queue %s may be left on the server: %w", name, err)
		}
		return nil
	}
	// Use the longest retention, so that a delayed message does not expire and count as lost.
	retention := time.Duration(mns.RetentionRange.Max) * time.Second
	switch err := client.CreateQueue(ctx, name, mnsclient.VisibilityTimeout(o.Lease()), mnsclient.Retention(retention)); {
	case errors.Is(err, mnsclient.ErrUnknownOutcome):
		return benchTarget{}, errors.Join(err, remove())
	case errors.Is(err, leaseq.ErrDenied):
		return benchTarget{}, fmt.Errorf("%w; check %s and %s", err, keyIDVariable, keySecretVariable)
	case err != nil:
		return benchTarget{}, err
	}
	return benchTarget{"endpoint", mnsclient.NewQueue(client, name, codec.String()), remove}, nil
}
