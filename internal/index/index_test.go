package index

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// Each container goes through the same waves of growth and decay beside a plain map.
func TestContainersAgreeWithAMap(t *testing.T) {
	defer func(degree int) { Degree = degree }(Degree)
	for seed := range uint64(20) {
		Degree = []int{2, 32}[seed%2]
		random := rand.New(rand.NewPCG(seed, 0))
		var (
			table    Table[uint64]
			set      Set
			timeline Timeline[uint64]
			shrinks  Map[uint64, bool]
			want     = map[uint64]Instant{}
			next     uint64
		)
		for range 12 {
			before, setBefore, timelineBefore := slices.Sorted(maps.Keys(want)), set.Snapshot(), timeline.Snapshot()
			marksBefore := slices.Collect(timeline.All())

			var added []uint64
			for range random.IntN(1 << random.IntN(12)) {
				next += 1 + random.Uint64N(1+seed*seed*seed)
				*table.Append(next) = next
				added = append(added, next)
			}
			for _, seq := range inSomeOrder(random, added) {
				want[seq] = Instant(random.IntN(100))
				table.Stamp(seq, want[seq])
				set.Add(seq)
				timeline.Add(Mark[uint64]{seq, want[seq], seq})
				shrinks.Set(seq, true)
			}
			all := inSomeOrder(random, slices.Sorted(maps.Keys(want)))
			for _, seq := range all[:len(all)-len(all)>>random.IntN(12)] {
				table.Delete(seq)
				set.Remove(seq)
				timeline.Remove(want[seq], seq)
				shrinks.Delete(seq)
				delete(want, seq)
			}

			for _, seq := range all {
				_, kept := want[seq]
				if v := table.Get(seq); (v != nil) != kept || kept && *v != seq || shrinks.Get(seq) != kept {
					t.Fatalf("seed %d: %d is wrong in the Table or the Map", seed, seq)
				}
			}
			members := slices.Sorted(maps.Keys(want))
			var marks []Mark[uint64]
			for _, seq := range members {
				marks = append(marks, Mark[uint64]{seq, want[seq], seq})
			}
			slices.SortStableFunc(marks, func(a, b Mark[uint64]) int { return int(a.At - b.At) })
			earliest, half := Never, len(want)/2
			if len(want) > 0 {
				earliest = marks[0].At
				if found, _ := timeline.Seek(Mark[uint64]{At: marks[half].At, TieBreak: marks[half].TieBreak}); found != marks[half] ||
					!slices.Equal(slices.Collect(set.From(members[half])), members[half:]) {
					t.Fatalf("seed %d: starting from the middle goes wrong", seed)
				}
			}
			_, pastTheEnd := timeline.Seek(Mark[uint64]{At: Never})
			for claim, ok := range map[string]bool{
				"the earliest time": table.Earliest(func(seq *uint64) Instant { return want[*seq] }) == earliest,
				"the end":           !pastTheEnd,
				"the lengths":       table.Len() == len(want) && timeline.Len() == len(want) && shrinks.Len() == len(want),
				"the Set":           slices.Equal(slices.Collect(set.From(0)), members) && set.Empty() == (len(want) == 0),
				"the Timeline":      slices.Equal(slices.Collect(timeline.All()), marks),
				"the first of each": len(want) == 0 || set.Min() == members[0] && timeline.First() == marks[0],
				"the snapshots":     slices.Equal(slices.Collect(setBefore.From(0)), before) && slices.Equal(slices.Collect(timelineBefore.All()), marksBefore),
			} {
				if !ok {
					t.Fatalf("seed %d: wrong: %s", seed, claim)
				}
			}
		}
	}
}

func inSomeOrder(random *rand.Rand, seqs []uint64) []uint64 {
	switch random.IntN(3) {
	case 0:
		slices.Reverse(seqs)
	case 1:
		random.Shuffle(len(seqs), func(i, j int) { seqs[i], seqs[j] = seqs[j], seqs[i] })
	}
	return seqs
}

func TestInstantsSaturate(t *testing.T) {
	for _, c := range []struct {
		t    Instant
		d    time.Duration
		want Instant
	}{{1, 2, 3}, {1, -2, -1}, {1, math.MaxInt64, Never}, {Never, 0, Never}, {-1, math.MinInt64, math.MinInt64}} {
		if got := c.t.Add(c.d); got != c.want {
			t.Errorf("%d + %d is %d, want %d", c.t, c.d, got, c.want)
		}
	}
}

func TestTrimGivesBackAMapsRoomAndKeepsItsItems(t *testing.T) {
	var m Map[int, string]
	m.Resize(100 * smallMap)
	m.Set(1, "kept")
	if m.Trim(); m.peak != 1 || m.Get(1) != "kept" {
		t.Errorf("the map has room for %d items, and holds %v", m.peak, m.items)
	}
}
