package admin

import (
	"slices"
	"strconv"

	"github.com/leaseq/leaseq/internal/human"
)

// A chart is lines that share a scale, in an SVG view box of chartWidth by chartHeight.
type chart struct {
	Lines []chartLine // none until there are two samples
	Peak  float64
	Span  string // how far back it goes
}

type chartLine struct{ Name, Points string }

// The templates have these numbers too.
const (
	chartWidth  = 1000
	chartHeight = 100
	chartPoints = 60
)

// charts returns the number of ready messages, and the rates, over the last hour.
func (s *status) charts() (ready, rates chart) {
	if s.err != nil {
		return ready, rates
	}
	samples := s.queue.history.upTo(s.sample(), chartPoints)
	if len(samples) < 2 {
		return ready, rates
	}
	var waiting, sent, done, failed []float64
	for i, sample := range samples {
		end := max(i, 1) // the first point repeats the second's rates
		r := samples[end].ratesSince(samples[end-1])
		waiting, sent, done, failed = append(waiting, float64(sample.ready)), append(sent, r.Sent), append(done, r.Done), append(failed, r.Failed)
	}
	return newChart(samples, []string{"ready"}, waiting), newChart(samples, []string{"sent", "done", "failed"}, sent, done, failed)
}

func newChart(samples []sample, names []string, lines ...[]float64) chart {
	start, span := samples[0].at, samples[len(samples)-1].at-samples[0].at
	c := chart{Span: human.Duration(span), Peak: slices.Max(slices.Concat(lines...))}
	for i, values := range lines {
		if i > 0 && slices.Max(values) == 0 { // a flat line of failures would look like trouble
			continue
		}
		var points []byte
		for j, value := range values {
			y := chartHeight
			if c.Peak > 0 {
				y -= int(value / c.Peak * chartHeight)
			}
			points = strconv.AppendInt(append(points, ' '), int64((samples[j].at-start)*chartWidth/span), 10)
			points = strconv.AppendInt(append(points, ','), int64(y), 10)
		}
		c.Lines = append(c.Lines, chartLine{names[i], string(points)})
	}
	return c
}
