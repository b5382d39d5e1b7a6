package mnsclient_test

import (
	"context"
	"crypto/rand"
	"os"
	"testing"
	"time"

	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/leaseqtest"
	"github.com/leaseq/leaseq/mnsclient"
)

func TestTheClientConformsThroughTheServer(t *testing.T) {
	t.Parallel()
	leaseqtest.Conformance(t, func(t *testing.T) leaseqtest.Subject {
		t.Parallel()
		q, s := newServedQueue(t)
		return leaseqtest.Subject{Queue: q, Advance: s.Clock.Add}
	})
}

// Only this test uses these variables, so credentials that were set for another purpose never
// start it.
func TestTheLiveServiceConforms(t *testing.T) {
	cfg := mnsclient.Config{
		Endpoint:        os.Getenv("LEASEQ_LIVE_ENDPOINT"),
		AccessKeyID:     os.Getenv("LEASEQ_LIVE_ACCESS_KEY_ID"),
		AccessKeySecret: os.Getenv("LEASEQ_LIVE_ACCESS_KEY_SECRET"),
		SecurityToken:   os.Getenv("LEASEQ_LIVE_SECURITY_TOKEN"),
	}
	if cfg.Endpoint == "" || cfg.AccessKeyID == "" || cfg.AccessKeySecret == "" {
		t.Skip("set LEASEQ_LIVE_ENDPOINT, LEASEQ_LIVE_ACCESS_KEY_ID and LEASEQ_LIVE_ACCESS_KEY_SECRET")
	}
	client := newClient(t, cfg)
	leaseqtest.Conformance(t, func(t *testing.T) leaseqtest.Subject {
		t.Parallel()
		name := "leaseq-conformance-" + rand.Text()
		t.Cleanup(func() { ok(t, client.DeleteQueue(context.WithoutCancel(t.Context()), name)) })
		ok(t, client.CreateQueue(t.Context(), name))
		return leaseqtest.Subject{
			Queue:   mnsclient.NewQueue(client, name, codec.String()),
			Advance: time.Sleep, Slack: time.Second, BestEffortOrder: true,
		}
	})
}
