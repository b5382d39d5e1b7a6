package cron

import (
	"errors"
	"fmt"
	"math/bits"
	"strings"
	"time"

	gocron "github.com/netresearch/go-cron"
)

// A schedule gives the times of an entry's ticks, which are whole seconds. They depend
// on nothing but the Spec, so every replica finds the same ones, whenever it started.
type schedule interface {
	// next returns the first tick after t.
	next(t time.Time) time.Time
}

func isTick(s schedule, t time.Time) bool { return s.next(t.Add(-time.Second)).Equal(t) }

func newParser() gocron.Parser {
	// DowOrDom is the standard rule: if both day fields are restricted, either one may match.
	return gocron.MustNewParser(gocron.Minute | gocron.Hour | gocron.Dom | gocron.Month | gocron.Dow | gocron.Descriptor | gocron.DowOrDom).
		WithMinEveryInterval(time.Nanosecond). // or it would drop a fraction of a second silently
		WithMaxSearchYears(8).                 // the longest wait for February 29
		WithCache()
}

func parseSpec(parser gocron.Parser, spec string) (schedule, error) {
	s, err := parseZoned(parser, strings.Join(strings.Fields(spec), " "))
	if err != nil {
		return nil, fmt.Errorf("spec %q: %w", spec, err)
	}
	return s, nil
}

func parseZoned(parser gocron.Parser, spec string) (schedule, error) {
	if spec != "" && !strings.HasPrefix(spec, "CRON_TZ=") && !strings.HasPrefix(spec, "TZ=") {
		spec = "CRON_TZ=UTC " + spec // the parser's default is the machine's zone
	}
	parsed, err := parser.Parse(spec)
	if err != nil {
		return nil, err
	}
	switch parsed := parsed.(type) {
	case gocron.ConstantDelaySchedule:
		if parsed.Delay%time.Second != 0 {
			return nil, errors.New("the interval must be a whole number of seconds")
		}
		return interval(parsed.Delay / time.Second), nil
	case *gocron.SpecSchedule:
		return newCalendar(*parsed)
	}
	return nil, errors.New("it names no time")
}

// An interval ticks at each multiple of this many seconds since the Unix epoch.
type interval int64

func (i interval) next(t time.Time) time.Time {
	now, period := t.Unix(), int64(i)
	sinceLast := (now%period + period) % period // now can be negative on a mock clock
	return time.Unix(now-sinceLast+period, 0).UTC()
}

// A calendar ticks when the clocks of a zone show certain times. The parser's own search runs a
// repeated time twice, so it is used only on clock readings, which are written as times in UTC.
type calendar struct {
	readings gocron.SpecSchedule
	zone     *time.Location

	// everyHour means that the schedule keeps its pace through a change of the clocks. Otherwise a skipped
	// time ticks at the moment of the change, and a repeated time ticks only when it first comes.
	everyHour bool
}

func newCalendar(fields gocron.SpecSchedule) (schedule, error) {
	const hourBits = 1<<24 - 1
	c := &calendar{readings: fields, zone: fields.Location, everyHour: bits.OnesCount64(fields.Hour&hourBits) == 24}
	c.readings.Location = time.UTC
	switch {
	case c.zone == time.Local:
		return nil, errors.New("the zone Local can differ between replicas; name a zone")
	case c.readings.Next(time.Unix(0, 0).UTC()).IsZero():
		return nil, errors.New("no date matches it")
	}
	return c, nil
}

// next searches one period of constant offset from UTC after another.
func (c *calendar) next(after time.Time) time.Time {
	for within := after; ; {
		start, end := c.period(within)
		offset := c.offset(within)
		from := after.Add(offset)
		if !c.everyHour && !start.IsZero() {
			last := start.Add(-time.Second)
			from = latest(from, last.Add(c.offset(last))) // pass over readings that the period before has shown
		}
		reading := c.readings.Next(from.UTC())
		if tick := reading.Add(-offset); end.IsZero() || tick.Before(end) {
			return tick
		}
		if skipped := reading.Before(end.Add(c.offset(end))); skipped && !c.everyHour {
			return end.UTC()
		}
		within, after = end, end.Add(-time.Second)
	}
}

// period returns bounds around t between which the offset does not change. A zero time means no bound.
func (c *calendar) period(t time.Time) (start, end time.Time) {
	start, end = t.In(c.zone).ZoneBounds()
	if !end.IsZero() && !end.After(t) {
		end = end.Add(24 * time.Hour) // where a zone is given by a rule, ZoneBounds ends a leap year a day early
	}
	return start, end
}

func (c *calendar) offset(t time.Time) time.Duration {
	_, seconds := t.In(c.zone).Zone()
	return time.Duration(seconds) * time.Second
}
