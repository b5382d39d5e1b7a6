package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/admin"
	"github.com/leaseq/leaseq/internal/mns"
	"github.com/leaseq/leaseq/mnsserver"
)

// withDashboard serves the dashboard, the metrics and the health check beside the MNS API. It does not
// use an [http.ServeMux], which would redirect MNS requests whose paths are not clean.
func withDashboard(api http.Handler, dashboard *admin.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case path == "/metrics", strings.HasPrefix(path, "/admin/"):
			dashboard.ServeHTTP(w, r)
		case path == "/admin", path == "/" && r.Method == http.MethodGet && strings.Contains(r.Header.Get("Accept"), "text/html") && r.Header.Get("Date") == "":
			http.Redirect(w, r, "/admin/", http.StatusSeeOther)
		case path != "/healthz":
			api.ServeHTTP(w, r)
		case dashboard.Health(r.Context()) != nil: // anyone may ask, and the error names a queue
			http.Error(w, "a queue's storage has failed or is full", http.StatusServiceUnavailable)
		default:
			fmt.Fprintln(w, "ok")
		}
	})
}

// authorizeByKey admits a request that has the key as its user name and password, as a browser's
// does, or that is signed with it. A RAM user's key does not count. A server that checks no signatures admits this machine's users.
func authorizeByKey(cfg *mnsserver.Config) func(*http.Request) error {
	keys := cfg.Keys
	for id, secret := range keys {
		signedIn := admin.BasicAuth(id, secret)
		return func(r *http.Request) error {
			if !strings.HasPrefix(r.Header.Get("Authorization"), "MNS ") {
				return signedIn(r)
			}
			if _, err := mns.Verify(r, keys, time.Now()); err != nil {
				return err
			}
			body, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, 2*maxSendBytes))
			r.Body = io.NopCloser(bytes.NewReader(body))
			return cmp.Or(err, mns.CheckContentMD5(r.Header.Get("Content-Md5"), body))
		}
	}
	if cfg.Unsigned {
		return admin.LoopbackOnly
	}
	return func(*http.Request) error {
		return fmt.Errorf("the dashboard needs the account's own key; start the server with %s and %s", keyIDVariable, keySecretVariable)
	}
}

// A watchedStore keeps the dashboard in step with a server's queues, and logs what their retention drops.
type watchedStore struct {
	mnsserver.TopicStore
	dashboard *admin.Handler
	logger    *slog.Logger
	listed    map[string]bool
	unsaved   *leaseq.Queue[string] // the latest new queue, which exists only from its first Save on
}

func (s *watchedStore) List() ([]mnsserver.QueueInfo, error) {
	infos, err := s.TopicStore.List()
	s.listed = map[string]bool{}
	for _, info := range infos {
		s.listed[info.Name] = true
		s.dashboard.AddUnavailable(info.Name, cmp.Or(info.Err, errors.New("it could not be opened; the server's log has the cause")))
	}
	return infos, err
}

func (s *watchedStore) Open(name string, cfg leaseq.Config) (*leaseq.Queue[string], error) {
	expiries, forServer := &expiryLog{logger: s.logger.With("queue", name)}, cfg.OnEvent
	cfg.OnEvent = func(e leaseq.Event) {
		if expiries.record(e); forServer != nil {
			forServer(e)
		}
	}
	q, err := s.TopicStore.Open(name, cfg)
	switch {
	case !s.listed[name]:
		s.unsaved = q
	case err != nil:
		s.dashboard.AddUnavailable(name, err)
	default:
		admin.Add(s.dashboard, name, q)
	}
	return q, err
}

func (s *watchedStore) Save(info mnsserver.QueueInfo) error {
	err := s.TopicStore.Save(info)
	if err == nil && s.unsaved != nil {
		admin.Add(s.dashboard, info.Name, s.unsaved)
	}
	s.unsaved = nil
	return err
}

func (s *watchedStore) Remove(name string) error {
	delete(s.listed, name)
	s.dashboard.Remove(name)
	return s.TopicStore.Remove(name)
}
