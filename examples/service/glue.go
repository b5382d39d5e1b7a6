package main

import (
	"context"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/cron"
	"github.com/leaseq/leaseq/durable"
	"github.com/leaseq/leaseq/jobs"
	"github.com/leaseq/leaseq/worker"
)

var (
	pdfJob     = jobs.Kind[invoice]{Name: "pdf", Timeout: time.Minute, MaxAttempts: 3}
	emailJob   = jobs.Kind[email]{Name: "email", Timeout: 30 * time.Second, MaxAttempts: 10}
	webhookJob = jobs.Kind[webhook]{Name: "webhook", Timeout: 10 * time.Second, MaxAttempts: 20}
	reportJob  = jobs.Kind[report]{Name: "report", Timeout: time.Hour, MaxAttempts: 3}
)

// run keeps the shop's queues in dir, and works on them until ctx ends or a part fails.
// It then lets the running jobs finish. The rest stay in the files for the next run.
func run(ctx context.Context, dir string, s *shop) error {
	work, err := durable.OpenContext(ctx, filepath.Join(dir, "jobs.db"), codec.JSON[jobs.Job](), leaseq.Config{})
	if err != nil {
		return err
	}
	defer work.Close()
	// A rate limit or a batch size applies to a whole worker, so these two have queues of their own.
	contacts, err := durable.OpenContext(ctx, filepath.Join(dir, "contacts.db"), codec.JSON[contact](), leaseq.Config{})
	if err != nil {
		return err
	}
	defer contacts.Close()
	sales, err := durable.OpenContext(ctx, filepath.Join(dir, "sales.db"), codec.JSON[sale](), leaseq.Config{})
	if err != nil {
		return err
	}
	defer sales.Close()

	var mux jobs.Mux
	pdfJob.Handle(&mux, s.renderPDF)
	emailJob.Handle(&mux, s.sendEmail)
	webhookJob.Handle(&mux, s.postWebhook)
	reportJob.Handle(&mux, s.writeReport)

	nightly := cron.Entry[jobs.Job]{Name: "report", Spec: "0 3 * * *", Body: reportJob.MustJob(report{})} // 03:00 UTC
	twoASecond := worker.Config{Limiter: rate.NewLimiter(2, 1)}
	inBatches := worker.BatchConfig{Size: 100, Wait: time.Second}

	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return s.serve(ctx, work, contacts, sales) })
	g.Go(func() error { return cron.Run(ctx, work, nightly) })
	g.Go(func() error { return worker.Run(ctx, work, mux.Work, worker.Config{Concurrency: 8}) })
	g.Go(func() error { return worker.Run(ctx, contacts, s.updateCRM, twoASecond) })
	g.Go(func() error { return worker.RunBatch(ctx, sales, s.insertSales, inBatches) })
	return g.Wait()
}
