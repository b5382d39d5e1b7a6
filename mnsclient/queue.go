package mnsclient

import (
	"cmp"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/internal/mns"
)

// Queue is the messages of one remote queue. It is safe for concurrent use.
type Queue[T any] struct {
	client *Client
	name   string
	codec  codec.Codec[T]
	err    error // what is wrong with those three
}

var _ leaseq.Interface[string] = (*Queue[string])(nil)

// NewQueue returns the named queue, whose bodies go through the codec. It sends no
// request: if the queue is missing, its calls give [leaseq.ErrQueueNotFound], and
// if an argument is bad, [leaseq.ErrInvalidArgument].
func NewQueue[T any](c *Client, name string, body codec.Codec[T]) *Queue[T] {
	q := &Queue[T]{client: c, name: name, codec: body, err: refused(mns.CheckQueueName(name))}
	if c == nil || body == nil {
		q.err = invalid("NewQueue needs a client and a codec")
	}
	return q
}

func (q *Queue[T]) request(operation, method string, e effect) *request {
	return &request{operation: operation, queue: q.name, resource: "/messages", method: method, effect: e}
}

func (q *Queue[T]) checkBatch(n int) error {
	return cmp.Or(q.err, refused(mns.BatchRange.Check("the batch's size", n)))
}
