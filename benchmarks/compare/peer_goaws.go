package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/Admiral-Piett/goaws/app"
	"github.com/Admiral-Piett/goaws/app/router"
	"github.com/sirupsen/logrus"
)

var goawsPeer = &peer{
	name: "goaws", module: "github.com/Admiral-Piett/goaws",
	note: "An SQS emulator. It reads forms, writes XML, computes an MD5 of each body, and checks no signatures. Only its router runs: its log " +
		"and its once-a-second check for lapsed leases are off. It scans its messages on each receive and delete.",
	open: func(s setup) (queue, error) {
		logrus.SetLevel(logrus.WarnLevel)
		g := &goawsQueue{s.bodies, newLoopback(router.New())}
		_, err := g.action(fmt.Sprintf("CreateQueue&QueueName=%s&Attribute.1.Name=VisibilityTimeout&Attribute.1.Value=%.0f", goawsName, leaseTime.Seconds()))
		if err != nil {
			return nil, errors.Join(err, g.loopback.close())
		}
		return g, nil
	},
}

// goawsName names a queue in goaws's global table, so only one can be open at a time.
const goawsName = "jobs"

type goawsQueue struct {
	bodies
	loopback
}

func (g *goawsQueue) action(form string) (string, error) {
	return g.call(http.MethodPost, "/queue/"+goawsName, "application/x-www-form-urlencoded", "Action="+form)
}

func (g *goawsQueue) send(number int) error {
	_, err := g.action("SendMessage&MessageBody=" + g.body(number))
	return err
}

func (g *goawsQueue) schedule(number int, delay time.Duration, _ int) error {
	_, err := g.action(fmt.Sprintf("SendMessage&MessageBody=%s&DelaySeconds=%.0f", g.body(number), delay.Seconds()))
	return err
}

func (g *goawsQueue) consume() (int, error) {
	reply, err := g.action("ReceiveMessage")
	if err != nil {
		return 0, err
	}
	receipt := textAfter(reply, "<ReceiptHandle>")
	if receipt == "" {
		return 0, fmt.Errorf("%w: a receive after a send found nothing", errLost)
	}
	_, err = g.action("DeleteMessage&ReceiptHandle=" + url.QueryEscape(receipt))
	return numberOf(textAfter(reply, "<Body>")), err
}

// remaining reads goaws's own table, because its API counts delayed messages with the leased ones.
func (g *goawsQueue) remaining() (n int, _ error) {
	app.SyncQueues.RLock()
	defer app.SyncQueues.RUnlock()
	for _, msg := range app.SyncQueues.Queues[goawsName].Messages {
		if msg.IsReadyForReceipt() {
			n++
		}
	}
	return n, nil
}

func (g *goawsQueue) close() error {
	_, err := g.action("DeleteQueue")
	return errors.Join(err, g.loopback.close())
}
