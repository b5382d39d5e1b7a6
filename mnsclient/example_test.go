package mnsclient_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http/httptest"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/mnsclient"
	"github.com/leaseq/leaseq/mnsserver"
)

func must[V any](v V, err error) V {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func Example() {
	// A local server stands in for https://ACCOUNT.mns.REGION.aliyuncs.com.
	service := httptest.NewServer(must(mnsserver.New(mnsserver.Config{Keys: map[string]string{"id": "secret"}})))
	defer service.Close()

	ctx := context.Background()
	client := must(mnsclient.New(mnsclient.Config{Endpoint: service.URL, AccessKeyID: "id", AccessKeySecret: "secret"}))
	if err := client.CreateQueue(ctx, "emails", mnsclient.VisibilityTimeout(time.Minute)); err != nil {
		log.Fatal(err)
	}

	type Email struct{ To string }
	var q leaseq.Interface[Email] = mnsclient.NewQueue(client, "emails", codec.JSON[Email]())
	must(q.Send(ctx, Email{To: "ops@example.com"}))
	d := must(q.Receive(ctx))
	fmt.Println(d.Body.To, q.Delete(ctx, d.Receipt))
	// Output: ops@example.com <nil>
}

func ExampleQueue_ReceiveBatch() {
	service := httptest.NewServer(must(mnsserver.New(mnsserver.Config{Unsigned: true})))
	defer service.Close()
	ctx := context.Background()
	client := must(mnsclient.New(mnsclient.Config{Endpoint: service.URL}))
	if err := client.CreateQueue(ctx, "numbers"); err != nil {
		log.Fatal(err)
	}
	texts := mnsclient.NewQueue(client, "numbers", codec.String())
	must(texts.SendBatch(ctx, []leaseq.Outgoing[string]{{Body: "1"}, {Body: "two"}, {Body: "3"}}))

	// Deliveries and an error can come together.
	q := mnsclient.NewQueue(client, "numbers", codec.JSON[int]())
	deliveries, err := q.ReceiveBatch(ctx, 16)
	for _, d := range deliveries {
		fmt.Println(d.Body)
	}
	if bad := new(leaseq.DecodeError); errors.As(err, &bad) {
		fmt.Println("dropping", bad.Raw, q.Delete(ctx, bad.Lease.Receipt))
	}
	// Output:
	// 1
	// 3
	// dropping two <nil>
}
