package browsertests

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/admin"
)

var screenshots = flag.String("screenshots", "", "save a picture of every page in this `folder`")

func TestEveryPageFitsItsWindow(t *testing.T) {
	b := newTab(t, admin.Config{})
	long := strings.Repeat("long", 60)
	q := b.addQueue("emails")
	text := sendDead(t, q, `{"to":"a@example.com","tags":["`+long+`"]}`, "smtp: 550 no such user\n"+long,
		leaseq.WithGroup(long), leaseq.WithAttributes(map[string]string{"region": "eu", "trace": long}))
	binary := sendDead(t, q, "\x89PNG\r\n\x1a\n\x00"+long, "not an email")
	send(t, q, "a b", leaseq.WithDelay(time.Hour))
	check(t, q.Pause(t.Context()))
	b.addQueue(long)
	b.dashboard.AddUnavailable("reports", errors.New("open reports.db: permission denied"))

	for _, window := range []struct {
		width  int64
		scheme string
	}{{1280, "light"}, {1280, "dark"}, {800, "light"}, {360, "light"}, {360, "dark"}} {
		b.do(chromedp.EmulateViewport(window.width, 700))
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: window.scheme}},
		})
		check(t, err)
		for name, page := range map[string]string{
			"overview": "", "dead": "queue?queue=emails&state=dead", "scheduled": "queue?queue=emails&state=scheduled", "empty": "queue?queue=" + long,
			"unavailable": "queue?queue=reports", "text": "details?id=" + text.String(), "binary": "details?id=" + binary.String(),
			"send": "compose?queue=emails", "error": "queue?queue=nothing", "confirm": "queue?queue=emails",
		} {
			if b.open(page); name == "confirm" {
				b.follow("#purge")
			}
			if beyond := b.evaluate("document.documentElement.scrollWidth - document.documentElement.clientWidth"); beyond != "0" {
				t.Errorf("at %d px, the page %q is %s px too wide", window.width, name, beyond)
			}
			if *screenshots != "" {
				picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
				check(t, err)
				check(t, os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%d-%s-%s.png", window.width, window.scheme, name)), picture, 0o600))
			}
		}
	}
}
