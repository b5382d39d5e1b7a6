package main

import (
	"errors"
	"fmt"
	"slices"
)

var (
	errLost       = errors.New("message lost")
	errDuplicated = errors.New("message duplicated")
	errSurplus    = fmt.Errorf("%w: more messages were handled than were sent", errDuplicated)
)

func leftOver(n int) error {
	return fmt.Errorf("%w: %d messages remain in the queue after all have arrived", errDuplicated, n)
}

// An arrivalLog records the numbers of the messages that arrive. It has one slot for each
// message sent. Each goroutine writes to its own slots, so recording an arrival takes one
// write and no lock.
type arrivalLog []int32

const noArrival = -1

func newArrivalLog(n int) arrivalLog {
	return slices.Repeat(arrivalLog{noArrival}, n)
}

// check fails unless each of the messages 0 to len(l)-1 arrived exactly once.
func (l arrivalLog) check() error {
	seen := make([]bool, len(l))
	for _, number := range l {
		if number < 0 || int(number) >= len(l) {
			continue // The slot is empty or the body was damaged. The check below finds the missing message.
		}
		if seen[number] {
			return fmt.Errorf("%w: message %d arrived twice", errDuplicated, number)
		}
		seen[number] = true
	}
	if number := slices.Index(seen, false); number >= 0 {
		return fmt.Errorf("%w: message %d never arrived", errLost, number)
	}
	return nil
}
