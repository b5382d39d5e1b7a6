package mnsserver_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/leaseq/leaseq/mnsserver"
)

// A message sent over HTTP is received in Go.
func Example() {
	server, err := mnsserver.New(mnsserver.Config{Unsigned: true})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	jobs, err := server.CreateQueue("jobs", mnsserver.Attributes{VisibilityTimeout: 60})
	if err != nil {
		log.Fatal(err)
	}
	endpoint := httptest.NewServer(server)
	defer endpoint.Close()

	reply, err := http.Post(endpoint.URL+"/queues/jobs/messages", "text/xml",
		strings.NewReader("<Message><MessageBody>resize cat.png</MessageBody></Message>"))
	if err != nil {
		log.Fatal(err)
	}
	defer reply.Body.Close()
	fmt.Println(reply.Status)

	job, err := jobs.Receive(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(job.Body)
	// Output:
	// 201 Created
	// resize cat.png
}
