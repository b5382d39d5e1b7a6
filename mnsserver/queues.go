package mnsserver

import (
	"net/http"

	"github.com/leaseq/leaseq/internal/mns"
)

func (s *Server) setQueue(x *exchange) error {
	var requested mns.QueueAttributes
	if err := x.decodeOptional(&requested); err != nil {
		return err
	}
	return x.noContent(s.registry.change(x.queueName, &requested))
}

func (s *Server) createQueue(x *exchange) error {
	var requested mns.QueueAttributes
	if err := x.decodeOptional(&requested); err != nil {
		return err
	}
	_, isNew, err := s.registry.create(x.queueName, Attributes{}.withDefaults().with(&requested))
	return x.created(isNew, err)
}

func (*Server) getQueue(x *exchange, h *servedQueue) error {
	x.reply(http.StatusOK, h.describe())
	return nil
}

func (s *Server) deleteQueue(x *exchange) error {
	return x.noContent(s.registry.remove(x.queueName))
}

func (s *Server) listQueues(x *exchange) error {
	queues, err := s.registry.sorted()
	if err != nil {
		return err
	}
	p, err := pageOf(x, queues, func(h *servedQueue) string { return h.Name })
	if err != nil {
		return err
	}
	list := mns.QueueList{NextMarker: p.nextMarker}
	for _, h := range p.items {
		listed := mns.ListedQueue{QueueURL: x.entryURL(h.Name)}
		if p.withMeta && h.queue != nil {
			listed.Queue = h.describe()
		}
		list.Queues = append(list.Queues, listed)
	}
	x.reply(http.StatusOK, &list)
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
