// Where each rank's time goes, from stacks that were read at random moments.

package stall

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

const (
	// With 1,024 ranks, 3.5 standard errors would name one in 6% of healthy jobs.
	standardErrors = 5
	leastExcess    = 0.05
	// starved is the share of time in its loader from which a rank counts as waiting for data.
	starved = 0.15
)

// A Spot is a line, and whether the time there is spent on other ranks or on data.
type Spot struct {
	Frame
	Wait Wait `json:"wait,omitempty"` // Collective, Loader or none
}

// A Share is the part of a rank's time that goes to one spot.
type Share struct {
	Spot
	Share float64 `json:"share"`
}

// A Profile is one rank's shares, the largest first.
type Profile struct {
	Samples int     `json:"samples"`
	Shares  []Share `json:"shares"`
}

// SpotOf takes a trainer with a stack. One that spins beside a GPU may wait for it on any line.
func SpotOf(p Process, spins bool) Spot {
	stack := p.Main.Stack
	spot := Spot{Frame: stack[max(0, slices.IndexFunc(stack, Frame.telling))]}
	loader := slices.IndexFunc(stack, func(f Frame) bool { return strings.Contains(f.File, loaderPath) })
	if wait := p.wait(); wait == Collective || wait == Device || loader < 0 && spins {
		spot.Wait = Collective
	} else if loader >= 0 {
		spot.Wait = Loader
		if own := slices.IndexFunc(stack[:loader], Frame.own); own >= 0 {
			spot.Frame = stack[own]
		}
	}
	spot.Counters = 0
	return spot
}

// NewProfile takes the number of samples at each spot.
func NewProfile(counts map[Spot]int) (p Profile) {
	for _, n := range counts {
		p.Samples += n
	}
	for spot, n := range counts {
		p.Shares = append(p.Shares, Share{spot, float64(n) / float64(p.Samples)})
	}
	slices.SortFunc(p.Shares, func(a, b Share) int {
		return cmp.Or(cmp.Compare(b.Share, a.Share), cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
	return p
}

// At returns the share of one spot.
func (p Profile) At(spot Spot) float64 {
	if i := slices.IndexFunc(p.Shares, func(s Share) bool { return s.Spot == spot }); i >= 0 {
		return p.Shares[i].Share
	}
	return 0
}

// Starved reports whether much of the rank's time goes to its data loader.
func (p Profile) Starved() bool {
	share := 0.0
	for _, s := range p.Shares {
		if s.Wait == Loader {
			share += s.Share
		}
	}
	return share >= starved
}

// A Slow rank spends more time on one line than the others, and not in waiting for them.
type Slow struct {
	Position int // among the profiles
	Share
	Others float64 // their median
}

// SlowRanks returns those that stand out, each at the line where it does so most.
func SlowRanks(profiles []Profile) (slow []Slow) {
	sorted := map[Spot][]float64{}
	for i, p := range profiles {
		best := Slow{Position: i}
		for _, s := range p.Shares {
			if s.Wait == Collective || s.Share < leastExcess || len(profiles) < 2 {
				continue
			}
			if sorted[s.Spot] == nil {
				for _, other := range profiles {
					sorted[s.Spot] = append(sorted[s.Spot], other.At(s.Spot))
				}
				slices.Sort(sorted[s.Spot])
			}
			others := sorted[s.Spot][(len(profiles)-1)/2] // their median, if this rank is above it
			excess, mean := s.Share-others, (s.Share+others)/2
			if excess > max(leastExcess, standardErrors*math.Sqrt(2*mean*(1-mean)/float64(p.Samples)), best.Share.Share-best.Others) {
				best.Share, best.Others = s, others
			}
		}
		if best.Share.Share > 0 {
			slow = append(slow, best)
		}
	}
	return slow
}
