//go:build interop

package interop

import (
	"encoding/base64"
	"errors"
	"html"
	"strings"
	"testing"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/mnsclient"
)

var edgeCaseBodies = []string{"", " outer spaces\t", "a\r\nb\rc\n", `<a b="c">&amp;']]></a>`, "日本語 😀", strings.Repeat("x", 65536)}

// connectBoth returns the Go client and the Node SDK, on the same queue of a new server.
func connectBoth[T any](t *testing.T, body codec.Codec[T]) (*mnsclient.Queue[T], *sdk) {
	t.Helper()
	endpoint := startServer(t)
	client, err := mnsclient.New(mnsclient.Config{Endpoint: endpoint, AccessKeyID: keyID, AccessKeySecret: keySecret})
	check(t, err)
	t.Cleanup(client.CloseIdleConnections)
	return mnsclient.NewQueue(client, "q", body), newSDK(t, endpoint, keyID, keySecret)
}

func TestNodeReceivesWhatGoSends(t *testing.T) {
	t.Parallel()
	q, node := connectBoth(t, codec.String())
	for _, text := range edgeCaseBodies {
		sent, err := q.Send(t.Context(), text, leaseq.WithPriority(3))
		check(t, err)
		got := body[object](node.call("receiveMessage", "q").is(200))
		has(t, got, object{"MessageId": sent.ID.String(), "MessageBody": text, "Priority": "3"})

		var receipt leaseq.Receipt
		check(t, receipt.UnmarshalText([]byte(got["ReceiptHandle"])))
		check(t, q.Delete(t.Context(), receipt))
	}

	_, err := q.Send(t.Context(), "m", leaseq.WithAttributes(map[string]string{"tenant": "a&b"}))
	check(t, err)
	got := body[struct{ UserProperties []map[string][]object }](node.call("receiveMessage", "q").is(200))
	has(t, got.UserProperties[0]["PropertyValue"][0], object{"Name": "tenant", "Value": "a&b", "Type": "STRING"})
}

func TestGoReceivesWhatNodeSends(t *testing.T) {
	t.Parallel()
	q, node := connectBoth(t, codec.String())
	for _, text := range edgeCaseBodies {
		text = text[:min(len(text), 65_000)] // the property counts too
		sent := body[object](node.call("sendMessage", "q", map[string]any{
			"MessageBody":    html.EscapeString(text), // the SDK escapes nothing
			"Priority":       "3",
			"UserProperties": map[string]object{"PropertyValue": {"Name": "attempt", "Value": "2", "Type": "NUMBER"}},
		}).is(201))
		d, err := q.Receive(t.Context(), leaseq.WithWait(0), leaseq.WithVisibility(time.Hour))
		check(t, err)
		if d.ID.String() != sent["MessageId"] || d.Body != text || d.Priority != 3 || d.Attributes["attempt"] != "2" {
			t.Errorf("sent %.100q and received %.100v", text, d.Message)
		}
		node.call("deleteMessage", "q", d.Receipt.String()).is(204)
	}
}

func TestBatchesOfBase64PassBothWays(t *testing.T) {
	t.Parallel()
	q, node := connectBoth(t, codec.Base64(codec.String()))
	const binary = "\x00\xff\xfe"
	encoded := base64.StdEncoding.EncodeToString([]byte(binary))

	_, err := q.SendBatch(t.Context(), []leaseq.Outgoing[string]{{Body: binary}, {Body: "a"}})
	check(t, err)
	columnIs(t, body[[]object](node.call("batchReceiveMessage", "q", 16).is(200)), "MessageBody", encoded, "YQ==")

	node.call("batchSendMessage", "q", []object{{"MessageBody": "not Base64!"}, {"MessageBody": encoded}}).is(201)
	good, err := q.ReceiveBatch(t.Context(), 16, leaseq.WithWait(0))
	var bad *leaseq.DecodeError
	if len(good) != 1 || good[0].Body != binary || !errors.As(err, &bad) || bad.Raw != "not Base64!" {
		t.Fatalf("got %v and the error %v", good, err)
	}
	check(t, q.DeleteBatch(t.Context(), []leaseq.Receipt{good[0].Receipt, bad.Lease.Receipt}))
}
