package main

import (
	"fmt"
	"math"
	"strconv"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"golang.org/x/text/number"
)

// A unit says what a figure means and how to print it.
type unit int

const (
	duration  unit = iota // ns per message
	rate                  // ns per message, printed as messages per second
	byteCount             // bytes per message
	diskSize              // bytes in all
	count
	percent // 1 is 100%
	factor
)

// isCost reports whether lower values are better, and a ratio between two peers is meaningful.
func (u unit) isCost() bool { return u == duration || u == rate || u == byteCount }

func (u unit) format(v float64) string {
	switch u {
	case duration:
		switch {
		case v >= 999_500:
			return rounded(v/1e6) + " ms"
		case v >= 999.5:
			return rounded(v/1e3) + " µs"
		}
		return rounded(v) + " ns"
	case rate:
		if perSecond := 1e9 / v; perSecond < 999_500 {
			return rounded(perSecond) + "/s"
		}
		return rounded(1e3/v) + "M/s"
	case byteCount:
		return rounded(v) + " B"
	case diskSize:
		return rounded(v/1e6) + " MB"
	case count:
		return rounded(math.Round(v*10) / 10)
	case percent:
		return fmt.Sprintf("%d%%", int(math.Round(100*v)))
	default:
		if v < 10 {
			return fmt.Sprintf("%.2f×", v)
		}
		return rounded(v) + "×"
	}
}

// english prints numbers with commas between the thousands.
var english = message.NewPrinter(language.English)

// rounded prints v to three significant digits.
func rounded(v float64) string {
	v, _ = strconv.ParseFloat(fmt.Sprintf("%.3g", v), 64) // package number drops a digit when it rounds 999.6 up
	return english.Sprint(number.Decimal(v, number.Precision(3)))
}
