package main

import (
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const natsModule = "github.com/nats-io/nats-server/v2"

var natsPeer = &peer{
	name: "NATS", module: natsModule, copiesBodies: true,
	note: "A whole JetStream server, embedded with no listener, and a work-queue stream in memory. It has leases and delays, but no priorities. " +
		"A send waits for the server's reply. Receivers share one prefetching iterator, and do not wait for their acknowledgements.",
	open: func(s setup) (queue, error) {
		return openNATS(s, jetstream.StreamConfig{Storage: jetstream.MemoryStorage})
	},
}

var natsSchedulingPeer = natsPeer.variant(func(s setup) (queue, error) {
	return openNATS(s, jetstream.StreamConfig{Storage: jetstream.MemoryStorage, AllowMsgSchedules: true, AllowRollup: true})
})

var natsFilePeer = &peer{
	name: "NATS", module: natsModule,
	note: "The embedded server's file store with SyncAlways. Receivers prefetch, so a lease is not synced before its message is used. " +
		"A delete waits for the server's reply. A batch is 16 asynchronous sends, or 16 acknowledgements of which only the last waits for a reply.",
	open: func(s setup) (queue, error) {
		return openNATS(s, jetstream.StreamConfig{Storage: jetstream.FileStorage})
	},
}

const (
	natsReady   = "jobs.ready"
	natsDelayed = "jobs.delayed." // Each schedule needs a subject of its own.
)

type natsQueue struct {
	bodies
	durable  bool
	server   *server.Server
	conn     *nats.Conn
	js       jetstream.JetStream
	consumer jetstream.Consumer
	// messages starts to prefetch at the first receive, so that it does not slow the sends that fill the queue.
	messages func() (jetstream.MessagesContext, error)
}

func openNATS(s setup, stream jetstream.StreamConfig) (_ queue, err error) {
	n := &natsQueue{bodies: s.bodies, durable: stream.Storage == jetstream.FileStorage}
	n.server, err = server.NewServer(&server.Options{
		DontListen: true, NoSigs: true, NoLog: true, JetStream: true, StoreDir: s.dir, SyncAlways: n.durable,
	})
	if err != nil {
		return nil, err
	}
	n.server.Start()
	defer func() {
		if err != nil {
			n.server.Shutdown()
		}
	}()
	if !n.server.ReadyForConnections(10 * time.Second) {
		return nil, errors.New("the NATS server did not start")
	}
	if n.conn, err = nats.Connect("", nats.InProcessServer(n.server), nats.NoReconnect()); err != nil {
		return nil, err
	}
	if n.js, err = jetstream.New(n.conn); err != nil {
		return nil, err
	}
	stream.Name, stream.Subjects, stream.Retention = "jobs", []string{"jobs.>"}, jetstream.WorkQueuePolicy
	if _, err = n.js.CreateStream(background, stream); err != nil {
		return nil, err
	}
	n.consumer, err = n.js.CreateConsumer(background, stream.Name, jetstream.ConsumerConfig{
		Durable: "jobs", FilterSubject: natsReady, AckPolicy: jetstream.AckExplicitPolicy, AckWait: leaseTime, MaxAckPending: -1,
	})
	n.messages = sync.OnceValues(func() (jetstream.MessagesContext, error) { return n.consumer.Messages() })
	return n, err
}

func (n *natsQueue) send(number int) error {
	_, err := n.js.Publish(background, natsReady, n.bodyBytes(number))
	return err
}

func (n *natsQueue) schedule(number int, delay time.Duration, _ int) error {
	_, err := n.js.Publish(background, natsDelayed+strconv.Itoa(number), n.bodyBytes(number),
		jetstream.WithScheduleAt(time.Now().Add(delay)), jetstream.WithScheduleTarget(natsReady))
	return err
}

func (n *natsQueue) consume() (int, error) { return n.next(n.durable) }

// next receives a message and acknowledges it. With confirm it waits for the server's reply.
func (n *natsQueue) next(confirm bool) (int, error) {
	messages, err := n.messages()
	if err != nil {
		return 0, err
	}
	msg, err := messages.Next()
	if err != nil {
		return 0, err
	}
	if confirm {
		return numberOf(msg.Data()), msg.DoubleAck(background)
	}
	return numberOf(msg.Data()), msg.Ack()
}

func (n *natsQueue) sendBatch(first int) (err error) {
	var replies [batchSize]jetstream.PubAckFuture
	for i := range replies {
		if replies[i], err = n.js.PublishAsync(natsReady, n.bodyBytes(first+i)); err != nil {
			return err
		}
	}
	for _, reply := range replies {
		select {
		case <-reply.Ok():
		case err := <-reply.Err():
			return err
		}
	}
	return nil
}

func (n *natsQueue) consumeBatch(numbers *[batchSize]int) (err error) {
	for i := range numbers {
		if numbers[i], err = n.next(i == batchSize-1); err != nil {
			return err
		}
	}
	return nil
}

func (n *natsQueue) flush() error { return n.conn.Flush() }

func (n *natsQueue) remaining() (int, error) {
	info, err := n.consumer.Info(background)
	if err != nil {
		return 0, err
	}
	return int(info.NumPending) + info.NumAckPending, nil
}

func (n *natsQueue) close() error {
	messages, err := n.messages()
	if err == nil {
		messages.Stop()
	}
	n.conn.Close()
	n.server.Shutdown()
	n.server.WaitForShutdown()
	return err
}
