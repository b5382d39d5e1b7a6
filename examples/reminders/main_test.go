package main

import (
	"strings"
	"testing"
	"testing/synctest"
)

const want = `set for 09:00: stand-up
set for 10:00: dentist
set for 11:00: call the bank
set for 12:00: lunch
already set: lunch
after moving the dentist and cancelling the call:
  09:00 stand-up
  12:00 lunch
  14:00 dentist
it is 09:00: stand-up
it is 12:00: lunch
it is 14:00: dentist
`

func TestEachRemainingReminderIsDeliveredOnceAtItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		if err := run(t.Context(), &out); err != nil || out.String() != want {
			t.Errorf("the error is %v and the output\n%s\nwant\n%s", err, &out, want)
		}
	})
}
