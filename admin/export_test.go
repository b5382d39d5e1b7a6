package admin

import (
	"math/rand/v2"
	"time"
)

// FillHistories gives every queue an hour of samples.
func (h *Handler) FillHistories() {
	for _, q := range h.sorted() {
		for age := historySpan; age > 0; age -= sampleInterval {
			q.history.add(sample{at: time.Since(processStart) - age, ready: rand.Uint32N(1000)})
		}
	}
}
