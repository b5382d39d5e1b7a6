package main

import (
	"strings"
	"testing"
	"testing/synctest"
)

const want = `0.0s  shop        sends     newsletter (priority 16, the lowest)
0.0s  shop        sends     invoice
0.0s  accounts    sends     welcome mail (delayed by 1.2s)
0.0s  accounts    sends     password reset (priority 1, the highest)
0.0s  consumer 1  receives  password reset (delivery 1)
0.1s  consumer 1  deletes   password reset
0.1s  consumer 1  receives  invoice (delivery 1)
0.2s  consumer 1  crashes   and leaves the invoice undeleted
0.3s  consumer 2  receives  newsletter (delivery 1)
0.4s  consumer 2  deletes   newsletter
0.7s  consumer 2  receives  invoice (delivery 2)
0.8s  consumer 2  deletes   invoice
1.2s  consumer 2  receives  welcome mail (delivery 1)
1.3s  consumer 2  deletes   welcome mail
4 sent, 5 received, 4 deleted
`

func TestItShowsPriorityADelayAndARedelivery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		if err := run(t.Context(), &out); err != nil || out.String() != want {
			t.Errorf("the error is %v and the output\n%s\nwant\n%s", err, &out, want)
		}
	})
}
