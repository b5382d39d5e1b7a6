package mnsserver

import (
	"net/http"
	"strings"

	"github.com/leaseq/leaseq/internal/mns"
)

const (
	accountRecord  = "account"
	maxBucketBytes = 63 // as in Alibaba's object store
)

// An account's JSON is its record in a [TopicStore]. The bucket is reported, but has no effect.
type account struct {
	Version       int    `json:"version"`
	LoggingBucket string `json:"loggingBucket"`
}

func (s *Server) loadAccount(records map[string][]byte) {
	var a account
	if record, exists := records[accountRecord]; exists {
		if err := readRecord(record, &a, &a.Version); err != nil {
			s.cfg.Logger.Error("the account's record cannot be read, so it has no LoggingBucket", "error", err)
		}
	}
	s.account.Store(&a)
}

func (s *Server) getAccount(x *exchange) error {
	x.reply(http.StatusOK, &mns.Account{LoggingBucket: &s.account.Load().LoggingBucket})
	return nil
}

func (s *Server) setAccount(x *exchange) error {
	var requested mns.Account
	if err := x.decodeOptional(&requested); err != nil || requested.LoggingBucket == nil {
		return x.noContent(err)
	}
	a := &account{recordVersion, strings.TrimSpace(*requested.LoggingBucket)}
	if err := (mns.Range{Max: maxBucketBytes}).Check("the length of LoggingBucket", len(a.LoggingBucket)); err != nil {
		return err
	}
	s.registry.changeMu.Lock()
	defer s.registry.changeMu.Unlock()
	if s.registry.closed() {
		return errStopped
	}
	err := saveRecord(s.topics.store, accountRecord, a)
	if err == nil {
		s.account.Store(a)
	}
	return x.noContent(err)
}

// openService answers the call that activates the hosted service, which some SDKs' samples begin with.
func (*Server) openService(x *exchange) error {
	x.reply(http.StatusOK, &mns.OpenService{OrderID: "1"})
	return nil
}
