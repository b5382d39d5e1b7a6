package main

import (
	"errors"
	"fmt"
	"slices"
)

var (
	errLost     = errors.New("lost")
	errRepeated = errors.New("repeated")
)

// A ledger has a slot for each message sent, which takes the number of one that
// arrived. Each goroutine fills slots of its own, so an entry costs one store.
type ledger []int32

const blank = -1

func newLedger(n int) ledger {
	return slices.Repeat(ledger{blank}, n)
}

// check fails unless each of the messages 0 to len(l)-1 arrived exactly once.
func (l ledger) check() error {
	seen := make([]bool, len(l))
	for _, number := range l {
		if number < 0 || int(number) >= len(l) {
			continue // Its slot was some message's, which is now missing.
		}
		if seen[number] {
			return fmt.Errorf("%w: message %d arrived twice", errRepeated, number)
		}
		seen[number] = true
	}
	if number := slices.Index(seen, false); number >= 0 {
		return fmt.Errorf("%w: message %d never arrived", errLost, number)
	}
	return nil
}
