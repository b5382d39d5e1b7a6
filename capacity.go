package leaseq

import "fmt"

// checkRoomLocked says whether a send with other senders ahead of it can be stored
// now. If not, it is to wait, unless there is an error.
func (q *Queue[T]) checkRoomLocked(drafts []draft[T], ahead int) (fits bool, err error) {
	capacity, stored := q.store.config.MaxMessages, q.store.entries.Len()
	if capacity == 0 || ahead == 0 && len(drafts) <= capacity-stored {
		return true, nil
	}
	need, deadLetters := q.store.roomNeeded(drafts), q.store.count[dead]
	switch {
	case need == 0 || ahead == 0 && need <= capacity-stored:
		return true, nil
	case need > capacity:
		return false, fmt.Errorf("%w: a batch of %d can never fit, since MaxMessages is %d", ErrFull, need, capacity)
	case need > capacity-deadLetters:
		return false, fmt.Errorf("%w: MaxMessages is %d, and %d Dead messages leave no room for %d until they are redriven or removed",
			ErrFull, capacity, deadLetters, need)
	}
	for i := range drafts {
		if drafts[i].FailIfFull {
			return false, fmt.Errorf("%w: MaxMessages is %d, with %d stored and %d senders waiting", ErrFull, capacity, stored, ahead)
		}
	}
	return false, nil
}

// admitSendersLocked stores what waiting senders brought, in order, while it fits.
func (q *Queue[T]) admitSendersLocked() {
	for w := q.firstLocked(&q.senders); w != nil; w = q.firstLocked(&q.senders) {
		fits, err := q.checkRoomLocked(w.drafts, 0)
		if fits {
			q.enqueueLocked(w.drafts, w.sent)
		} else if err == nil {
			q.failHopelessSendersLocked()
			return
		}
		q.finishLocked(w, err)
	}
}

// failHopelessSendersLocked ends the waits, behind the first, that can no longer
// succeed. It walks the line only if Dead messages leave too little room for some.
func (q *Queue[T]) failHopelessSendersLocked() {
	if q.largestSend <= q.store.config.MaxMessages-q.store.count[dead] {
		return
	}
	q.largestSend = 0
	for w := q.senders.first; w != nil; {
		next := w.next
		if _, err := q.checkRoomLocked(w.drafts, 0); err != nil {
			q.finishLocked(w, err)
		} else {
			q.largestSend = max(q.largestSend, len(w.drafts))
		}
		w = next
	}
}
