package index

// A Table can find the earliest of the times that its values have. Each page keeps a
// lower bound on the times of its values. Stamp lowers the bound, and Earliest raises
// the bounds that are out of date, so a value that loses its time costs nothing.

// Stamp tells the table that the value numbered seq now has the time at.
func (t *Table[V]) Stamp(seq uint64, at Instant) {
	if p := t.page(seq / blockSize); at < p.bound {
		t.setBound(p, at)
	}
}

// Earliest returns the earliest time that timeOf gives for any value. timeOf must
// return the time of the value's last Stamp, or Never if that no longer applies.
func (t *Table[V]) Earliest(timeOf func(*V) Instant) Instant {
	for t.bounds.Next() != Never {
		p, earliest := t.page(t.bounds.First().TieBreak), Never
		for rest := p.live; rest != 0 && earliest > p.bound; rest &= rest - 1 {
			earliest = min(earliest, timeOf(p.value(rest&-rest)))
		}
		if earliest <= p.bound {
			return earliest
		}
		t.setBound(p, earliest)
	}
	return Never
}

func (t *Table[V]) setBound(p *page[V], bound Instant) {
	if p.bound != Never {
		t.bounds.Remove(p.bound, p.block)
	}
	if p.bound = bound; bound != Never {
		t.bounds.Add(Mark[struct{}]{At: bound, TieBreak: p.block})
	}
}
