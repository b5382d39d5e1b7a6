package mnsserver

import (
	"bytes"
	"net/http"
	"strings"

	"github.com/leaseq/leaseq/internal/mns"
)

func (x *exchange) requestedAttributes() (requested mns.QueueAttributes, err error) {
	if len(bytes.TrimSpace(x.body)) > 0 {
		_, err = mns.DecodeRequest(x.body, &requested)
	}
	return requested, err
}

func (s *Server) setQueue(x *exchange) error {
	requested, err := x.requestedAttributes()
	if err != nil {
		return err
	}
	return x.noContent(s.registry.change(x.queueName, &requested))
}

func (s *Server) createQueue(x *exchange) error {
	requested, err := x.requestedAttributes()
	if err != nil {
		return err
	}
	_, isNew, err := s.registry.create(x.queueName, Attributes{}.withDefaults().with(&requested))
	if err != nil {
		return err
	}
	x.w.Header().Set("Location", x.queueURL(x.queueName))
	if !isNew {
		return x.noContent(nil)
	}
	x.w.WriteHeader(http.StatusCreated)
	return nil
}

func (s *Server) getQueue(x *exchange) error {
	h, err := s.registry.get(x.queueName)
	if err != nil {
		return err
	}
	x.reply(http.StatusOK, h.describe())
	return nil
}

func (s *Server) deleteQueue(x *exchange) error {
	return x.noContent(s.registry.remove(x.queueName))
}

// listQueues answers ListQueue. A marker is the name of the first queue on its page, so it stays
// valid when queues are created or deleted.
func (s *Server) listQueues(x *exchange) error {
	pageSize, err := x.header(mns.HeaderRetNumber).number(mns.PageRange, mns.PageRange.Max)
	if err != nil {
		return err
	}
	withMeta, err := x.header(mns.HeaderWithMeta).flag()
	if err != nil {
		return err
	}
	const listedQueueBytes = 2048
	if err := x.reserve(pageSize * listedQueueBytes); err != nil {
		return err
	}
	queues, err := s.registry.sorted()
	if err != nil {
		return err
	}
	prefix, marker := x.header(mns.HeaderPrefix).value, x.header(mns.HeaderMarker).value
	var page mns.QueueList
	for _, h := range queues {
		if h.Name < marker || !strings.HasPrefix(h.Name, prefix) {
			continue
		}
		if len(page.Queues) == pageSize {
			page.NextMarker = h.Name
			break
		}
		listed := mns.ListedQueue{QueueURL: x.queueURL(h.Name)}
		if withMeta && h.queue != nil {
			listed.Queue = h.describe()
		}
		page.Queues = append(page.Queues, listed)
	}
	x.reply(http.StatusOK, &page)
	return nil
}

func (h *servedQueue) describe() *mns.Queue {
	stats := h.queue.Stats()
	return &mns.Queue{
		QueueName:        h.Name,
		CreateTime:       h.CreateTime.Unix(),
		LastModifyTime:   h.LastModifyTime.Unix(),
		QueueAttributes:  h.Attributes.wire(),
		ActiveMessages:   stats.Active,
		InactiveMessages: stats.Inactive,
		DelayMessages:    stats.Delayed,
	}
}

func (x *exchange) queueURL(name string) string { return x.baseURL() + "/queues/" + name }
