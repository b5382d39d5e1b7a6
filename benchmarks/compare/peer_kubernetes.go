package main

import (
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
)

// Both queues hold keys and merge equal ones, so they get the messages' numbers.
// They have no names, which turns their metrics off.

var workqueuePeer = &peer{
	name: "workqueue", module: "k8s.io/client-go",
	note: "It holds integer keys instead of bodies, and merges equal keys. It has no leases, so a key that is never marked done is never delivered again. " +
		"It has no priorities. Workloads with delays use its delaying variant. Metrics are off.",
	open: func(setup) (queue, error) { return &keyQueue{workqueue.NewTyped[int]()}, nil },
}

var delayingWorkqueuePeer = workqueuePeer.variant(func(setup) (queue, error) {
	q := workqueue.NewTypedDelayingQueue[int]()
	return &delayingKeyQueue{keyQueue{q}, q}, nil
})

var priorityqueuePeer = &peer{
	name: "priorityqueue", module: "sigs.k8s.io/controller-runtime",
	note: "It holds integer keys instead of bodies, and merges equal keys. It has delays and priorities, but no leases. " +
		"It adds keys in the background, and the figures include that time. Metrics are off.",
	open: func(setup) (queue, error) {
		q := priorityqueue.New[int]("")
		return &priorityKeyQueue{keyQueue{q}, q}, nil
	},
}

type keyQueue struct {
	q workqueue.TypedInterface[int]
}

func (k *keyQueue) send(number int) error {
	k.q.Add(number)
	return nil
}

func (k *keyQueue) consume() (int, error) {
	number, closed := k.q.Get()
	if closed {
		return 0, errClosed
	}
	k.q.Done(number)
	return number, nil
}

func (k *keyQueue) remaining() (int, error) { return k.q.Len(), nil }

func (k *keyQueue) close() error {
	k.q.ShutDown()
	return nil
}

type delayingKeyQueue struct {
	keyQueue
	delaying workqueue.TypedDelayingInterface[int]
}

func (d *delayingKeyQueue) schedule(number int, delay time.Duration, _ int) error {
	d.delaying.AddAfter(number, delay)
	return nil
}

type priorityKeyQueue struct {
	keyQueue
	priority priorityqueue.PriorityQueue[int]
}

// invertedPriorities[p] is priority p for a queue in which higher numbers go first. That queue
// takes a pointer, and a pointer into this table saves it an allocation.
var invertedPriorities = func() (r [17]int) {
	for priority := range r {
		r[priority] = defaultPriority - priority
	}
	return r
}()

func (p *priorityKeyQueue) schedule(number int, delay time.Duration, priority int) error {
	p.priority.AddWithOpts(priorityqueue.AddOpts{After: delay, Priority: &invertedPriorities[priority]}, number)
	return nil
}

func (p *priorityKeyQueue) flush() error {
	p.priority.Len() // Len first processes all pending adds.
	return nil
}
