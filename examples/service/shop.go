package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/jobs"
)

type order struct {
	Tenant string
	Number int
}

func (o order) String() string { return fmt.Sprintf("%s/%d", o.Tenant, o.Number) }

// The arguments of the jobs.
type (
	invoice struct{ Order order }
	email   struct{ Order order }
	webhook struct{ Order order }
	contact struct{ Order order }
	sale    struct{ Order order }
	report  struct{}
)

// A shop is the business logic. It is all fake: each step takes some time, and says what it did.
type shop struct {
	orders <-chan order // stands in for HTTP requests
	say    func(what string)
}

var errAllDone = errors.New("all the orders are done")

// serve stands in for the web server. If s.orders is closed, it waits for the jobs, and ends the service with errAllDone.
func (s *shop) serve(ctx context.Context, work *leaseq.Queue[jobs.Job], contacts *leaseq.Queue[contact], sales *leaseq.Queue[sale]) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case o, open := <-s.orders:
			if !open {
				err := errors.Join(work.Drain(ctx), contacts.Drain(ctx), sales.Drain(ctx))
				if ctx.Err() != nil {
					return nil
				}
				return cmp.Or(err, errAllDone)
			}
			// A stop must not leave an order half sent. To survive a crash too, see the outbox in docs/recipes.md.
			ctx := context.WithoutCancel(ctx)
			inOrder := leaseq.WithGroup(o.Tenant) // a tenant's jobs run one at a time, in the order sent
			_, err1 := pdfJob.Send(ctx, work, invoice{o}, inOrder)
			_, err2 := emailJob.Send(ctx, work, email{o}, inOrder)
			_, err3 := webhookJob.Send(ctx, work, webhook{o}, inOrder)
			_, err4 := contacts.Send(ctx, contact{o})
			_, err5 := sales.Send(ctx, sale{o})
			if err := errors.Join(err1, err2, err3, err4, err5); err != nil {
				return err
			}
		}
	}
}

// How the webhook endpoints of these two tenants behave. The others always work.
const (
	flakyTenant  = "flaky"  // fails each webhook's first attempt
	silentTenant = "silent" // never replies
)

func (s *shop) renderPDF(ctx context.Context, m leaseq.Message[invoice]) error {
	return s.pretend(ctx, 400*time.Millisecond, "pdf", m.Body.Order)
}

func (s *shop) sendEmail(ctx context.Context, m leaseq.Message[email]) error {
	return s.pretend(ctx, 100*time.Millisecond, "email", m.Body.Order)
}

func (s *shop) postWebhook(ctx context.Context, m leaseq.Message[webhook]) error {
	switch o := m.Body.Order; {
	case o.Tenant == flakyTenant && m.DequeueCount == 1:
		return fmt.Errorf("webhook %v: 503 Service Unavailable", o)
	case o.Tenant == silentTenant:
		<-ctx.Done()
		return ctx.Err()
	default:
		return s.pretend(ctx, 50*time.Millisecond, "webhook", o)
	}
}

func (s *shop) writeReport(ctx context.Context, _ leaseq.Message[report]) error {
	return s.pretend(ctx, time.Minute, "report", "of the day's sales")
}

// updateCRM calls an API that allows two requests a second.
func (s *shop) updateCRM(ctx context.Context, m leaseq.Message[contact]) error {
	return s.pretend(ctx, 20*time.Millisecond, "crm", m.Body.Order)
}

// insertSales writes all its rows with one statement.
func (s *shop) insertSales(ctx context.Context, ms []leaseq.Message[sale]) error {
	return s.pretend(ctx, 20*time.Millisecond, "insert", fmt.Sprint(len(ms), " rows"))
}

func (s *shop) pretend(ctx context.Context, d time.Duration, step string, subject any) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		s.say(fmt.Sprint(step, " ", subject))
		return nil
	}
}
