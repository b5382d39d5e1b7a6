package admin_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/admin"
)

func Example() {
	emails, err := leaseq.New[string](leaseq.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer emails.Close()

	dashboard, err := admin.New(admin.Config{Authorize: admin.LoopbackOnly})
	if err != nil {
		log.Fatal(err)
	}
	admin.Add(dashboard, "emails", emails)
	mux := http.NewServeMux()
	mux.Handle("/admin/", dashboard)

	server := httptest.NewServer(mux)
	defer server.Close()
	reply, err := http.Post(server.URL+"/admin/api/pause?queue=emails", "", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer reply.Body.Close()
	fmt.Println(reply.Status, emails.Stats().Paused)
	// Output: 200 OK true
}
