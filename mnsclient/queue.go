package mnsclient

import (
	"cmp"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/internal/mns"
)

// Queue sends and receives the messages of one remote queue. It is safe for concurrent use.
type Queue[T any] struct {
	client *Client
	name   string
	codec  codec.Codec[T]
	fifo   bool
	err    error // set if NewQueue had a bad argument; every call returns it
}

var _ leaseq.Interface[string] = (*Queue[string])(nil)

// NewQueue returns the named queue, which encodes and decodes its bodies with the given codec.
// It sends no request and reports no error itself. The queue's calls return
// [leaseq.ErrQueueNotFound] if the queue does not exist, and [leaseq.ErrInvalidArgument] if an
// argument of NewQueue was bad.
func NewQueue[T any](c *Client, name string, body codec.Codec[T]) *Queue[T] {
	q := &Queue[T]{client: c, name: name, codec: body, err: asInvalidArgument(mns.CheckQueueName(name))}
	if c == nil || body == nil {
		q.err = invalidArgument("NewQueue needs a client and a codec")
	}
	return q
}

// NewFIFOQueue is [NewQueue] for a queue that was made a FIFO queue in the service's console. Each
// send needs [leaseq.WithGroup], and each message has its Group. The API does not
// tell what kind a queue is, and an ordinary one takes the groups but keeps no order.
func NewFIFOQueue[T any](c *Client, name string, body codec.Codec[T]) *Queue[T] {
	q := NewQueue(c, name, body)
	q.fifo = true
	return q
}

func (q *Queue[T]) request(operation, method string, kind requestKind) *request {
	return &request{operation: operation, queue: q.name, resource: "/messages", method: method, kind: kind}
}

func (q *Queue[T]) checkBatch(n int) error {
	return cmp.Or(q.err, asInvalidArgument(mns.BatchRange.Check("the batch's size", n)))
}
