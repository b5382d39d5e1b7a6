package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/leaseq/leaseq/mnsserver"
)

var serverPeer = &peer{
	name: leaseqName,
	note: "The mnsserver package. It reads and writes XML, and computes an MD5 of each body. Signatures are off.",
	open: func(s setup) (queue, error) {
		server, err := mnsserver.New(mnsserver.Config{Unsigned: true})
		if err != nil {
			return nil, err
		}
		if _, err := server.CreateQueue(mnsName, mnsserver.Attributes{VisibilityTimeout: int(leaseTime.Seconds())}); err != nil {
			return nil, errors.Join(err, server.Close())
		}
		return &serverQueue{mnsQueue{s.bodies, newLoopback(server)}, server}, nil
	},
}

type serverQueue struct {
	mnsQueue
	mns *mnsserver.Server
}

func (s *serverQueue) remaining() (int, error) {
	q, err := s.mns.Queue(mnsName)
	if err != nil {
		return 0, err
	}
	return (&leaseqQueue{q: q}).remaining()
}

func (s *serverQueue) close() error { return errors.Join(s.mns.Close(), s.loopback.close()) }

const (
	mnsName         = "jobs"
	mnsMessagesPath = "/queues/" + mnsName + "/messages"
	mnsType         = "text/xml"
)

// mnsQueue speaks the MNS REST API.
type mnsQueue struct {
	bodies
	loopback
}

func (m *mnsQueue) send(number int) error {
	_, err := m.call(http.MethodPost, mnsMessagesPath, mnsType, "<Message><MessageBody>"+m.body(number)+"</MessageBody></Message>")
	return err
}

func (m *mnsQueue) consume() (int, error) {
	reply, err := m.call(http.MethodGet, mnsMessagesPath, mnsType, "")
	if err != nil {
		return 0, err
	}
	receipt := url.QueryEscape(textAfter(reply, "<ReceiptHandle>"))
	_, err = m.call(http.MethodDelete, mnsMessagesPath+"?ReceiptHandle="+receipt, mnsType, "")
	return numberOf(textAfter(reply, "<MessageBody>")), err
}

func (m *mnsQueue) delayInBulk(first, n int) error {
	for from := first; from < first+n; from += batchSize {
		var batch strings.Builder
		for number := from; number < min(from+batchSize, first+n); number++ {
			fmt.Fprintf(&batch, "<Message><MessageBody>%s</MessageBody><DelaySeconds>%.0f</DelaySeconds></Message>", m.body(number), longDelay.Seconds())
		}
		if _, err := m.call(http.MethodPost, mnsMessagesPath, mnsType, "<Messages>"+batch.String()+"</Messages>"); err != nil {
			return err
		}
	}
	return nil
}
