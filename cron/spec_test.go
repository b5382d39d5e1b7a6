package cron

import (
	"slices"
	"testing"
	"time"
)

func mustParse(t *testing.T, spec string) schedule {
	t.Helper()
	s, err := parseSpec(newParser(), spec)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestTickTimes(t *testing.T) {
	const layout = "2006-01-02 15:04"
	for _, c := range []struct {
		name, spec string
		times      []string // in UTC: where to start, and then the ticks
	}{
		{"7 is Sunday", "0 0 * * 7", []string{"2027-01-01 00:00", "2027-01-03 00:00"}},
		{"a range to 7", "0 0 * * 6-7", []string{"2027-01-01 00:00", "2027-01-02 00:00", "2027-01-03 00:00", "2027-01-09 00:00"}},
		{"either day field", "0 0 5 * MON", []string{"2027-01-01 00:00", "2027-01-04 00:00", "2027-01-05 00:00"}},
		{"spaces and tabs", " CRON_TZ=Asia/Kolkata\t0  9 * * * ", []string{"2027-01-01 00:00", "2027-01-01 03:30"}},
		{"February 29", "CRON_TZ=Europe/Berlin 0 12 29 2 *", []string{"2096-03-01 00:00", "2104-02-29 11:00"}},
		{"an interval counts from the epoch", "@every 7h", []string{"1969-12-31 12:34", "1969-12-31 17:00", "1970-01-01 00:00", "1970-01-01 07:00"}},
		{"a skipped time", "CRON_TZ=Europe/Berlin 30 2 * * *", []string{"2027-03-27 00:00", "2027-03-27 01:30", "2027-03-28 01:00", "2027-03-29 00:30"}},
		{"a repeated time", "CRON_TZ=Europe/Berlin 30 2 * * *", []string{"2027-10-30 12:00", "2027-10-31 00:30", "2027-11-01 01:30"}},
		{"from within the repeat", "CRON_TZ=Europe/Berlin 30 2 * * *", []string{"2027-10-31 01:10", "2027-11-01 01:30"}},
		{"a skipped midnight", "CRON_TZ=America/Havana @daily", []string{"2027-03-13 12:00", "2027-03-14 05:00", "2027-03-15 04:00"}},
		{"a skipped day", "CRON_TZ=Pacific/Apia 0 12 * * *", []string{"2011-12-29 23:00", "2011-12-30 10:00", "2011-12-30 22:00"}},
		{"hourly through a repeat", "CRON_TZ=Europe/Berlin 30 * * * *", []string{"2027-10-31 00:00", "2027-10-31 00:30", "2027-10-31 01:30", "2027-10-31 02:30"}},
		{"hourly through a skip", "CRON_TZ=Europe/Berlin 30 * * * *", []string{"2027-03-28 00:00", "2027-03-28 00:30", "2027-03-28 01:30"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := mustParse(t, c.spec)
			at, err := time.Parse(layout, c.times[0])
			if err != nil {
				t.Fatal(err)
			}
			for _, want := range c.times[1:] {
				if at = s.next(at); at.Format(layout) != want || !isTick(s, at) || isTick(s, at.Add(time.Second)) {
					t.Fatalf("got %v, want a tick at %s", at, want)
				}
			}
		})
	}
}

func TestTheDefaultZoneIsUTCWhateverTheClockSays(t *testing.T) {
	from := time.Date(2027, 1, 1, 12, 0, 0, 0, time.FixedZone("east", 5*3600))
	if got, want := mustParse(t, "@daily").next(from), time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC); !got.Equal(want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// The years include a leap year in which zones are given by a rule, and not by a table.
func TestADailyTimeTicksOnceOnEveryDay(t *testing.T) {
	for _, name := range []string{"Europe/Berlin", "America/New_York", "America/Santiago", "America/Havana", "Australia/Lord_Howe", "Africa/Casablanca", "Antarctica/Troll"} {
		zone, err := time.LoadLocation(name)
		if err != nil {
			t.Fatal(err)
		}
		for _, clock := range []string{"0 0", "30 0", "0 1", "45 1", "0 2", "15 2", "0 3", "30 23"} {
			s := mustParse(t, "CRON_TZ="+name+" "+clock+" * * *")
			at := time.Date(2039, 1, 1, 0, 0, 0, 0, zone).Add(-time.Second)
			for d := range 3 * 365 {
				from := at
				at = s.next(from)
				want := time.Date(2039, 1, 1+d, 0, 0, 0, 0, time.UTC).Format(time.DateOnly)
				if got := at.In(zone).Format(time.DateOnly); got != want {
					t.Fatalf("%s %s: got %v, want a tick on %s", name, clock, at.In(zone), want)
				}
				starts := []time.Time{from.Add(40 * time.Minute), from.Add(70 * time.Minute), at.Add(-time.Nanosecond)}
				if slices.ContainsFunc(starts, func(start time.Time) bool { return !s.next(start).Equal(at) }) && d > 0 {
					t.Fatalf("%s %s: the tick at %v depends on where the search starts", name, clock, at.In(zone))
				}
			}
		}
	}
}

func FuzzSpec(f *testing.F) {
	for _, spec := range []string{"*/5 1-3 * JAN-MAR 7", "TZ=", "CRON_TZ=Europe/Berlin 30 2 * * *", "@every 2562047h", "0 0 , * *"} {
		f.Add(spec, uint32(1_800_000_000))
	}
	f.Fuzz(func(t *testing.T, spec string, unix uint32) {
		s, err := parseSpec(newParser(), spec)
		if err != nil {
			return
		}
		from := time.Unix(int64(unix), 0)
		if next := s.next(from); !next.After(from) || !isTick(s, next) {
			t.Errorf("after %v comes %v", from, next)
		}
	})
}
