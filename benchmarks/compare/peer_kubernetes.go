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
	note: "Holds integer keys, not bodies, and merges equal ones. No lease: a key that is never marked done never returns. " +
		"No priority. Workloads with delays use its delaying variant. Metrics are off.",
	open: func(setup) (queue, error) { return &keyQueue{workqueue.NewTyped[int]()}, nil },
}

var delayingWorkqueuePeer = workqueuePeer.variant(func(setup) (queue, error) {
	q := workqueue.NewTypedDelayingQueue[int]()
	return &delayingKeyQueue{keyQueue{q}, q}, nil
})

var priorityqueuePeer = &peer{
	name: "priorityqueue", module: "sigs.k8s.io/controller-runtime",
	note: "Holds integer keys, not bodies, and merges equal ones. Delays and priorities, but no lease. " +
		"Adds in the background, which the clock waits for. Metrics are off.",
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

func (k *keyQueue) take() (int, error) {
	number, closed := k.q.Get()
	if closed {
		return 0, errClosed
	}
	k.q.Done(number)
	return number, nil
}

func (k *keyQueue) left() (int, error) { return k.q.Len(), nil }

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

// ranks[p] is priority p for a queue whose higher numbers go first. It takes a
// pointer, and one into this table saves it an allocation.
var ranks = func() (r [17]int) {
	for priority := range r {
		r[priority] = usualPriority - priority
	}
	return r
}()

func (p *priorityKeyQueue) schedule(number int, delay time.Duration, priority int) error {
	p.priority.AddWithOpts(priorityqueue.AddOpts{After: delay, Priority: &ranks[priority]}, number)
	return nil
}

func (p *priorityKeyQueue) flush() error {
	p.priority.Len() // It first files whatever was added.
	return nil
}
