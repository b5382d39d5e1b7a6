package mnsclient_test

import (
	"errors"
	"testing"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/leaseqtest"
	"github.com/leaseq/leaseq/mnsclient"
	"github.com/leaseq/leaseq/mnsserver"
)

func TestAQueueThatIsDeclaredFIFOSendsAndReceivesGroups(t *testing.T) {
	server := leaseqtest.NewServerWith(t, mnsserver.Config{Queues: []mnsserver.QueueConfig{{Name: "q", FIFO: true}}})
	ctx, client := t.Context(), newClient(t, configFor(server))
	q, undeclared := mnsclient.NewFIFOQueue(client, "q", codec.String()), mnsclient.NewQueue(client, "q", codec.String())
	fails(t, errOf(q.Send(ctx, "m")), leaseq.ErrInvalidArgument)
	fails(t, errOf(q.Send(ctx, "m", leaseq.WithGroup("\x00"))), leaseq.ErrInvalidArgument)
	fails(t, errOf(undeclared.Send(ctx, "m")), leaseq.ErrInvalidArgument)
	fails(t, errOf(undeclared.Send(ctx, "m", leaseq.WithGroup("g"))), errors.ErrUnsupported)

	const group = " <a>\r"
	ok(t, errOf(q.Send(ctx, "1", leaseq.WithGroup(group))))
	ok(t, errOf(q.SendBatch(ctx, []leaseq.Outgoing[string]{{Body: "2", Options: []leaseq.SendOption{leaseq.WithGroup(group)}}})))
	for _, want := range []string{"1", "2"} {
		got, err := q.ReceiveBatch(ctx, 16, noWait)
		ok(t, err)
		equal(t, len(got), 1)
		equal(t, got[0].Body+got[0].Group, want+group)
		ok(t, q.Delete(ctx, got[0].Receipt))
	}
}
