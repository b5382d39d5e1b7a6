package main

import (
	"context"
	"errors"
	"time"

	"gocloud.dev/pubsub"
	"gocloud.dev/pubsub/mempubsub"
)

var mempubsubPeer = &peer{
	name: "mempubsub", module: "gocloud.dev",
	note: "It has leases, but no ordering, delays or priorities. It prefetches, and acknowledges in the background. " +
		"It sleeps 250 ms when it finds nothing, so it runs only the workloads that build a backlog.",
	open: func(s setup) (queue, error) {
		topic := mempubsub.NewTopic()
		return &mempubsubQueue{s.bodies, topic, mempubsub.NewSubscription(topic, leaseTime)}, nil
	},
}

type mempubsubQueue struct {
	bodies
	topic        *pubsub.Topic
	subscription *pubsub.Subscription
}

func (m *mempubsubQueue) send(number int) error {
	return m.topic.Send(background, &pubsub.Message{Body: m.bodyBytes(number)})
}

func (m *mempubsubQueue) consume() (int, error) {
	msg, err := m.subscription.Receive(background)
	if err != nil {
		return 0, err
	}
	msg.Ack()
	return numberOf(msg.Body), nil
}

// remaining tries to receive one more message, because mempubsub cannot count them.
func (m *mempubsubQueue) remaining() (int, error) {
	ctx, cancel := context.WithTimeout(background, 20*time.Millisecond)
	defer cancel()
	msg, err := m.subscription.Receive(ctx)
	if ctx.Err() != nil {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	msg.Nack()
	return 1, nil
}

func (m *mempubsubQueue) close() error {
	// Wait for any sleeping poll to end, or it would keep this queue in the heap during the next run.
	defer time.Sleep(260 * time.Millisecond)
	return errors.Join(m.subscription.Shutdown(background), m.topic.Shutdown(background))
}
