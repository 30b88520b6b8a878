// The whole job. When in doubt it is busy rather than hung, and nobody is named.

package stall

import (
	"math"
	"slices"
	"time"
)

// A State is the judgement on a job.
type State string

// The states, of which only Hung is reported unasked.
const (
	Healthy State = "healthy"
	Busy    State = "stalled but busy"
	Hung    State = "hung"
)

// A Verdict is a judgement and its evidence.
type Verdict struct {
	State    State
	For      time.Duration // for how long it has been hung
	Suspects []Summary     // the ranks that the others wait for; none if nobody can be named
	Groups   []Group       // all ranks: the suspects' groups first, then the larger
	Waiters  int           // how many ranks are known to wait
}

// Judge says whether a job has been hung for the window. A job that is stalled
// but busy has suspects too. Ranks are listed in the order given.
func Judge(ranks []Summary, window time.Duration) Verdict {
	waiting := waiters(ranks, window)
	v := Verdict{State: Healthy}
	quiet := time.Duration(math.MaxInt64)
	var still, working []Summary
	for i, s := range ranks {
		own := s.Idle
		if waiting[i] {
			own, s.Wait = s.NoData, Collective
			v.Waiters++
		}
		if !s.Exited {
			quiet = min(quiet, own)
		}
		if !s.Exited && !s.Serves && s.Still >= window {
			v.State = Busy
		}
		switch {
		case s.Exited || own >= window:
			still = append(still, s)
		case !s.Serves && !s.Waiting():
			working = append(working, s)
		}
	}
	switch {
	case v.State == Busy && quiet >= window:
		v.State, v.For, v.Suspects = Hung, quiet, blame(still)
	case v.State == Busy && v.Waiters > 0:
		v.Suspects = lagging(still, working, len(ranks))
	}
	v.Groups = group(ranks, v.Suspects)
	return v
}

// waiters says which ranks wait for others. A spin looks like a long computation
// in one native call, so it counts only if there is other evidence of a wait.
func waiters(ranks []Summary, window time.Duration) []bool {
	spins := func(s Summary) bool {
		return s.NoData >= window && s.Idle < window && !s.Serves &&
			(s.Wait == Device || s.Wait == "" && s.State == "R" && len(s.Stack) > 0)
	}
	spinners := map[string]int{}
	var waitsSleep, waitsSpin, someoneIdle, someoneHeld bool
	for _, s := range ranks {
		idle := s.Idle >= window
		switch {
		case s.Serves && s.Wait != Frozen:
		case spins(s):
			spinners[s.place()]++
		case s.Waiting():
			waitsSleep, waitsSpin = waitsSleep || idle, waitsSpin || !idle && s.NoData >= window
		case idle:
			someoneIdle, someoneHeld = true, someoneHeld || s.Wait == Loader || s.Wait == Frozen
		}
	}
	waiting := make([]bool, len(ranks))
	for i, s := range ranks {
		switch {
		case !spins(s):
			waiting[i] = s.Waiting() && s.NoData >= window && !s.Serves
		case s.Wait == Device || spinners[s.place()] > 1:
			waiting[i] = s.GPU || !waitsSleep && (waitsSpin || someoneIdle)
		default:
			waiting[i] = s.GPU && someoneHeld && !waitsSleep
		}
	}
	return waiting
}

// blame picks the suspects among ranks of which none makes progress.
func blame(ranks []Summary) []Summary {
	if frozen := filter(ranks, func(s Summary) bool { return s.Wait == Frozen }); len(frozen) > 0 {
		return frozen
	}
	ranks = filter(ranks, func(s Summary) bool { return !s.Serves })
	live := filter(ranks, func(s Summary) bool { return !s.Exited })
	others := filter(live, func(s Summary) bool { return !s.Waiting() })
	stuck := filter(others, Summary.stuck)
	if len(others) == len(live) {
		return blameWithoutWaiters(ranks, stuck)
	}
	// The rest are in native code, and may be waiting as well.
	unclear := filter(others, func(s Summary) bool { return s.NoStacks == "" || s.NoStacks == NotPython })
	switch {
	case len(stuck) > 0:
		return stuck
	case len(others) == 0 && len(live) < len(ranks):
		return filter(ranks, func(s Summary) bool { return s.Exited })
	case len(others) == 0:
		return minority(ranks)
	case len(unclear) == len(others) && 2*len(unclear) <= len(ranks) && onePlace(unclear):
		return unclear
	}
	return nil
}

// blameWithoutWaiters allows for waits that are not recognised, such as a poll for a file.
func blameWithoutWaiters(ranks, stuck []Summary) []Summary {
	loading := filter(stuck, func(s Summary) bool { return s.Wait == Loader })
	odd := minority(ranks)
	switch {
	case len(ranks) == 1:
		return ranks
	case len(loading) > 0:
		return loading
	case len(stuck) > 0 && 2*len(stuck) <= len(ranks) && onePlace(stuck):
		return stuck
	case len(stuck) > 0:
		return filter(odd, Summary.stuck)
	}
	return filter(odd, func(s Summary) bool { return s.NoStacks == "" })
}

// stuck reports whether a rank is evidently held by something other than its peers.
func (s Summary) stuck() bool { return s.Wait != "" && !s.Waiting() && s.NoStacks == "" }

// minority returns the ranks that are not where most are, if they are all in one other place.
func minority(ranks []Summary) []Summary {
	count := map[string]int{}
	for _, s := range ranks {
		count[s.place()]++
	}
	if len(count) != 2 {
		return nil
	}
	return filter(ranks, func(s Summary) bool { return 2*count[s.place()] < len(ranks) })
}

func onePlace(ranks []Summary) bool {
	return !slices.ContainsFunc(ranks, func(s Summary) bool { return s.place() != ranks[0].place() })
}

// lagging picks who is waited for while some ranks work.
func lagging(still, working []Summary, all int) []Summary {
	held := filter(still, func(s Summary) bool { return s.Wait == Frozen || s.stuck() && !s.Serves })
	if len(held) > 0 || 2*len(working) > all {
		return held
	}
	return working
}

func filter(ranks []Summary, keep func(Summary) bool) (kept []Summary) {
	for _, s := range ranks {
		if keep(s) {
			kept = append(kept, s)
		}
	}
	return kept
}
