// Package human formats values for people to read.
package human

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Count formats n, which must not be negative, with commas between the thousands.
func Count[N int | int64 | uint64](n N) string {
	if n < 1000 {
		return strconv.Itoa(int(n))
	}
	return fmt.Sprintf("%s,%03d", Count(n/1000), n%1000)
}

// Messages returns "1 message" or, for example, "2,000 messages".
func Messages(n int) string {
	if n == 1 {
		return "1 message"
	}
	return Count(n) + " messages"
}

// Rate formats a number of events a second, without the unit.
func Rate(rate float64) string {
	if rate < 100 {
		return strconv.FormatFloat(rate, 'f', 1, 64)
	}
	return Count(int64(rate + 0.5))
}

// Duration formats d, which must not be negative, in one unit and rounded down.
func Duration(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < time.Second:
		return "<1 s"
	case d < 2*time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%d h", d/time.Hour)
	}
	return Count(int64(d/day)) + " days"
}

// Relative returns, for example, "5 min ago" or "in 3 h".
func Relative(t, now time.Time) string {
	if t.After(now) {
		return "in " + Duration(t.Sub(now))
	}
	return Duration(now.Sub(t)) + " ago"
}

// Line returns text as one line that does nothing but show. Invalid UTF-8, and each character
// that could steer a terminal or reorder the text around it, becomes a Go escape such as \x1b.
func Line(text string) string { return escape(text, "") }

// Lines is Line, but keeps line breaks and tabs.
func Lines(text string) string { return escape(strings.ReplaceAll(text, "\r\n", "\n"), "\n\t") }

func escape(text, kept string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		steers := unicode.IsControl(r) || r > unicode.MaxASCII && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
		if steers && !strings.ContainsRune(kept, r) || r == utf8.RuneError && size == 1 {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		} else {
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}

// Cut returns text if it has at most size bytes. Otherwise it cuts it between two characters, and adds an ellipsis.
func Cut(text string, size int) string {
	if len(text) <= size {
		return text
	}
	for back := 1; back < utf8.UTFMax && size > 0 && !utf8.RuneStart(text[size]); back++ {
		size--
	}
	return text[:size] + "…"
}
