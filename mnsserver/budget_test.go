package mnsserver

import (
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
)

func TestRequestsThatFillTheBudgetAndThenAllGrowAreServedInTurn(t *testing.T) {
	for _, queues := range []int{1, 20, 100} {
		synctest.Test(t, func(t *testing.T) {
			const first = 2 << 20
			b := budget{byQueue: map[string]int{}}
			var requests sync.WaitGroup
			grow := make(chan struct{})
			for i := range 100 {
				requests.Go(func() {
					h := hold{queue: strconv.Itoa(i % queues)}
					defer b.release(&h)
					errFirst := b.resize(t.Context(), &h, first, budgetWait)
					<-grow
					if err := b.resize(t.Context(), &h, first+mostGrowth, budgetWait); errFirst != nil || err != nil {
						t.Errorf("with %d queues, request %d got %v and then %v", queues, i, errFirst, err)
					}
				})
			}
			synctest.Wait()
			close(grow)
			requests.Wait()
		})
	}
}
