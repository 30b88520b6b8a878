// What the counts of one communicator show. They are of launches, and a host may be a hundred
// launches ahead of its GPU. But ranks that make the same calls pass through the same counts, so
// none of them can be ahead of another in one kind and behind it in a second.

package ras

import (
	"maps"
	"slices"

	"github.com/rankshim/rankshim/internal/hang/stall"
)

// maxDifferent bounds the comparison of each set of counts with every other.
const maxDifferent = 256

// counts has the launches of each kind of collective.
type counts [maxKinds]uint64

// leadsIn returns a kind of which c has more than other, or -1.
func (c counts) leadsIn(other counts) int {
	for kind := range c {
		if c[kind] > other[kind] {
			return kind
		}
	}
	return -1
}

func (c counts) contradicts(other counts) bool { return c.leadsIn(other) >= 0 && other.leadsIn(c) >= 0 }

// gaps has an entry for each kind of which the members have launched different numbers.
func gaps(members []member, kinds []string) (found []stall.Gap) {
	if len(members) < 2 {
		return nil
	}
	for kind, name := range kinds {
		least := members[0].counts[kind]
		for _, m := range members {
			least = min(least, m.counts[kind])
		}
		ahead := peersOf(members, func(c counts) bool { return c[kind] > least })
		if ahead != nil {
			behind := peersOf(members, func(c counts) bool { return c[kind] == least })
			found = append(found, stall.Gap{Kind: name, Number: least + 1, Behind: behind, Ahead: ahead})
		}
	}
	return found
}

// mismatch finds members that have made different calls. The odd ones contradict the most others.
func mismatch(members []member, kinds []string) (m stall.Mismatch, found bool) {
	sizes := map[counts]int{}
	for _, each := range members {
		sizes[each.counts]++
		if len(sizes) > maxDifferent {
			return m, false
		}
	}
	different := slices.SortedFunc(maps.Keys(sizes), func(a, b counts) int { return slices.Compare(a[:], b[:]) })
	var odd counts
	most := 0
	for _, c := range different {
		opposed := 0
		for _, other := range different {
			if c.contradicts(other) {
				opposed += sizes[other]
			}
		}
		if opposed > most {
			odd, most = c, opposed
		}
	}
	if most == 0 {
		return m, false
	}
	usual := different[slices.IndexFunc(different, odd.contradicts)]
	return stall.Mismatch{
		Called: kinds[odd.leadsIn(usual)], Odd: peersOf(members, usual.contradicts),
		Instead: kinds[usual.leadsIn(odd)], Others: peersOf(members, odd.contradicts),
	}, true
}

func peersOf(members []member, keep func(counts) bool) (peers []int) {
	for _, m := range members {
		if keep(m.counts) {
			peers = append(peers, m.peer)
		}
	}
	return peers
}
