package leaseq

import (
	"strings"

	"github.com/leaseq/leaseq/internal/index"
)

// dedupKeys is the keys that make a send a duplicate.
type dedupKeys struct {
	holders   index.Map[string, uint64] // the seq of each key's message, stored or not; never 0
	lingering index.Timeline[string]    // keys whose message is gone, by (send time, seq)
}

// holder returns the message that holds key, or 0.
func (s *store[T]) holder(key string) uint64 {
	if key == "" {
		return 0
	}
	return s.keys.holders.Get(key)
}

// holdKey takes the key, if any, of a new message that has extras.
func (s *store[T]) holdKey(seq uint64, r *record) {
	if key := r.extras.dedupKey; key != "" {
		s.keys.holders.Set(key, seq)
	}
}

// releaseKey forgets a dropped message's key, now or at the end of its window.
func (s *store[T]) releaseKey(seq uint64, r *record) {
	key := r.extras.dedupKey
	if key == "" {
		return
	}
	if s.now >= r.enqueued.Add(s.config.DedupWindow) {
		s.keys.holders.Delete(key)
		return
	}
	key = strings.Clone(key) // it may be a slice of the body
	m := index.Mark[string]{Value: key, At: r.enqueued, Rank: seq}
	s.linger(m)
	if s.changes != nil {
		s.changes.keysHeld = append(s.changes.keysHeld, m)
	}
}

func (s *store[T]) linger(m index.Mark[string]) {
	s.keys.holders.Set(m.Value, m.Rank) // replaces the map's copy of the key too
	s.keys.lingering.Add(m)
	s.nextChange = min(s.nextChange, m.At.Add(s.config.DedupWindow))
}

func (s *store[T]) forgetOldestKey() {
	m := s.keys.lingering.First()
	s.keys.lingering.Remove(m.At, m.Rank)
	s.keys.holders.Delete(m.Value)
	if s.changes != nil {
		s.changes.keysDropped = append(s.changes.keysDropped, m.Rank)
	}
}

// roomNeeded returns how many of the drafts are not duplicates, of a message or of each other.
func (s *store[T]) roomNeeded(drafts []draft[T]) int {
	need := 0
	seen := map[string]bool{}
	for i := range drafts {
		key := drafts[i].DedupKey
		if key == "" {
			need++
		} else if s.holder(key) == 0 && !seen[key] {
			need++
			seen[key] = true
		}
	}
	return need
}
