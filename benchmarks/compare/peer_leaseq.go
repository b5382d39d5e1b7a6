package main

import (
	"fmt"
	"time"

	"github.com/leaseq/leaseq"
)

// leaseqName names the peer that all the others are compared with.
const leaseqName = "leaseq"

var leaseqConfig = leaseq.Config{VisibilityTimeout: leaseTime}

var leaseqPeer = &peer{
	name: leaseqName,
	note: "It has leases with receipts, delays and priorities. Each call finishes its work before it returns.",
	open: func(s setup) (queue, error) {
		q, err := leaseq.New[string](leaseqConfig)
		return &leaseqQueue{s.bodies, q}, err
	},
}

type leaseqQueue struct {
	bodies
	q *leaseq.Queue[string]
}

func (l *leaseqQueue) send(number int) error {
	_, err := l.q.Send(background, l.body(number))
	return err
}

func (l *leaseqQueue) schedule(number int, delay time.Duration, priority int) error {
	_, err := l.q.Send(background, l.body(number), leaseq.WithDelay(delay), leaseq.WithPriority(priority))
	return err
}

func (l *leaseqQueue) consume() (int, error) {
	d, err := l.q.Receive(background)
	if err != nil {
		return 0, err
	}
	return numberOf(d.Body), l.q.Delete(background, d.Receipt)
}

func (l *leaseqQueue) sendBatch(first int) error {
	var batch [batchSize]leaseq.Outgoing[string]
	for i := range batch {
		batch[i].Body = l.body(first + i)
	}
	_, err := l.q.SendBatch(background, batch[:])
	return err
}

func (l *leaseqQueue) consumeBatch(numbers *[batchSize]int) error {
	batch, err := l.q.ReceiveBatch(background, batchSize)
	if err != nil {
		return err
	}
	if len(batch) != batchSize {
		return fmt.Errorf("%w: a batch held %d of %d messages", errLost, len(batch), batchSize)
	}
	var receipts [batchSize]leaseq.Receipt
	for i := range batch {
		numbers[i], receipts[i] = numberOf(batch[i].Body), batch[i].Receipt
	}
	return l.q.DeleteBatch(background, receipts[:])
}

func (l *leaseqQueue) remaining() (int, error) {
	stats := l.q.Stats()
	return stats.Active + stats.Inactive, nil
}

func (l *leaseqQueue) close() error { return l.q.Close() }
