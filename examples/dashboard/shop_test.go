package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"regexp"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leaseq/leaseq/admin"
)

func TestTheShopHasMessagesOfEveryKindToShow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dashboard, err := admin.New(admin.Config{Authorize: func(*http.Request) error { return nil }})
		if err != nil {
			t.Fatal(err)
		}
		ctx, stop := context.WithCancel(t.Context())
		done := make(chan error)
		go func() { done <- runShop(ctx, dashboard) }()
		metrics := httptest.NewRecorder()
		for range 20 {
			time.Sleep(time.Second)
			dashboard.ServeHTTP(metrics, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		}
		for _, state := range []string{"ready", "running", "scheduled", "retrying", "blocked", "dead"} {
			if !regexp.MustCompile(`state="` + state + `"\} [1-9]`).Match(metrics.Body.Bytes()) {
				t.Errorf("no message was %s in the first 20 s", state)
			}
		}
		if stop(); <-done != nil {
			t.Error("the shop did not stop cleanly")
		}
	})
}
