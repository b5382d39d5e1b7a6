package mnsclient_test

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/leaseqtest"
	"github.com/leaseq/leaseq/mnsclient"
)

func TestDurationsRoundUpToWholeSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, c := range []struct {
			option leaseq.SendOption
			want   string
		}{
			{leaseq.FailIfFull(), ""},
			{leaseq.WithDelay(0), "<DelaySeconds>0"},
			{leaseq.WithDelay(1), "<DelaySeconds>1"},
			{leaseq.WithDelay(2 * time.Second), "<DelaySeconds>2"},
			{leaseq.WithDeliveryTime(time.Now().Add(2001 * time.Millisecond)), "<DelaySeconds>3"},
			{leaseq.WithDeliveryTime(time.Time{}), "<DelaySeconds>0"},
		} {
			q, s := scripted(t, stored)
			ok(t, errOf(q.Send(t.Context(), "m", c.option)))
			equal(t, regexp.MustCompile(`<DelaySeconds>\d+`).FindString(bodyOf(t, s, 0)), c.want)
		}
		for d, want := range map[time.Duration]string{0: "1", 1: "1", 1001 * time.Millisecond: "2", 12 * time.Hour: "43200"} {
			q, s := scripted(t, delivered)
			ok(t, errOf(q.ChangeVisibility(t.Context(), receipt("h"), d)))
			equal(t, s.requests[0].URL.Query().Get("VisibilityTimeout"), want)
		}
	})
}

func TestWhatTheServiceCannotTakeIsRefusedWithoutARequest(t *testing.T) {
	q, s := scripted(t, stored)
	send := func(body string, opts ...leaseq.SendOption) error {
		batch := []leaseq.Outgoing[string]{{Body: "fine"}, {Body: body, Options: opts}}
		mentions(t, errOf(q.SendBatch(t.Context(), batch)), "index 1")
		return errOf(q.Send(t.Context(), body, opts...))
	}
	fails(t, send("m", leaseq.WithGroup("g")), errors.ErrUnsupported)
	fails(t, send("m", leaseq.WithDedupKey("k")), errors.ErrUnsupported)
	fails(t, send("m", leaseq.WithCoalesceKey("k")), errors.ErrUnsupported)
	for _, body := range []string{"\xff", "a\x00", "\x1b[0m", "\uffff"} {
		fails(t, send(body), leaseq.ErrInvalidArgument)
		mentions(t, send(body), "codec.Base64")
	}
	many := map[string]string{}
	for i := range 51 {
		many[fmt.Sprint(i)] = ""
	}
	for _, attributes := range []map[string]string{{"a b": "v"}, {"": "v"}, {"k": "\x00"}, {"k": strings.Repeat("x", 4097)}, many} {
		fails(t, send("m", leaseq.WithAttributes(attributes)), leaseq.ErrInvalidArgument)
	}
	half := leaseq.Outgoing[string]{Body: strings.Repeat("x", 32769)}
	client := newClient(t, s.config())
	for _, err := range []error{
		send("m", leaseq.WithDelay(math.MaxInt64)),
		send("m", leaseq.WithDeliveryTime(time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC))),
		errOf(q.SendBatch(t.Context(), []leaseq.Outgoing[string]{half, half})),
		errOf(q.Receive(t.Context(), leaseq.WithVisibility(0))),
		errOf(mnsclient.NewQueue(client, "q", codec.JSON[float64]()).Send(t.Context(), math.NaN())),
	} {
		fails(t, err, leaseq.ErrInvalidArgument)
	}
	equal(t, len(s.requests), 0)
}

func TestEveryCallFailsIfNewQueueHadABadArgument(t *testing.T) {
	s := &script{steps: []step{broken}}
	client, ctx, r := newClient(t, s.config()), t.Context(), receipt("h")
	for _, q := range []*queue{
		mnsclient.NewQueue(nil, "q", codec.String()),
		mnsclient.NewQueue[string](client, "q", nil),
		mnsclient.NewQueue(client, "", codec.String()),
		mnsclient.NewQueue(client, "../other?x=", codec.String()),
	} {
		for _, err := range []error{
			errOf(q.Send(ctx, "m")), errOf(q.SendBatch(ctx, make([]leaseq.Outgoing[string], 1))),
			errOf(q.Receive(ctx)), errOf(q.ReceiveBatch(ctx, 1)), errOf(q.Peek(ctx)), errOf(q.PeekBatch(ctx, 1)),
			q.Delete(ctx, r), q.DeleteBatch(ctx, []leaseq.Receipt{r}), errOf(q.ChangeVisibility(ctx, r, 0)),
		} {
			fails(t, err, leaseq.ErrInvalidArgument)
		}
	}
	fails(t, client.DeleteQueue(ctx, "q/messages"), leaseq.ErrInvalidArgument)
	equal(t, len(s.requests), 0)
}

func TestBase64CarriesAnyBytesInTheFormOfTheOtherSDKs(t *testing.T) {
	s := leaseqtest.NewServer(t, "q")
	q := mnsclient.NewQueue(newClient(t, configFor(s)), "q", codec.Base64(codec.Bytes()))
	ok(t, errOf(q.Send(t.Context(), []byte{0, 0xff, 1})))
	raw, err := s.Queue("q").Peek(t.Context())
	ok(t, err)
	equal(t, raw.Body, "AP8B")
	d, err := q.Receive(t.Context())
	ok(t, err)
	equal(t, d.Body, []byte{0, 0xff, 1})
}
