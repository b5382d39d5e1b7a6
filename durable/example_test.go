package durable_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/durable"
)

func ExampleOpen() {
	type Reminder struct{ To, Text string }
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "reminders")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "reminders.db")

	q, err := durable.Open(path, codec.JSON[Reminder](), leaseq.Config{})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := q.Send(ctx, Reminder{To: "ops", Text: "renew the certificate"}); err != nil {
		log.Fatal(err)
	}
	q.Close() // a crash here would lose nothing either

	q, err = durable.Open(path, codec.JSON[Reminder](), leaseq.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer q.Close()
	d, err := q.Receive(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s: %s\n", d.Body.To, d.Body.Text)
	// Output: ops: renew the certificate
}
