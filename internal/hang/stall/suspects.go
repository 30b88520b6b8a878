// Whom a stalled job waits for. Nobody is named without evidence.

package stall

import "slices"

// blame picks the suspects among ranks of which none makes progress. They are the first of these groups:
//
//  1. Ranks that are stopped, or in state D.
//  2. The few that have called another collective than the rest, by NCCL's counts.
//  3. Ranks that lag in those counts, lead in no communicator, and do not wait for their own GPUs.
//  4. Ranks that have raised an exception, unless all have.
//  5. Ranks that are stuck in their own loader, thread, child process, read or sleep.
//     These come before groups 3 and 4 if they have no rank in common with them.
//  6. Ranks that have exited with status 0, if all others wait.
//  7. Without GPUs, the ranks in one collective, if most are in one other.
//  8. The ranks that do not wait, if they are at one place and at most half of the job.
//
// A rank that only serves others may idle, and is a suspect only in group 1.
func (j *judge) blame(ranks []Summary) []Summary {
	if frozen := filter(ranks, func(s Summary) bool { return s.Wait == Frozen }); len(frozen) > 0 {
		return frozen
	}
	ranks = filter(ranks, func(s Summary) bool { return !s.Serves })
	live := filter(ranks, func(s Summary) bool { return !s.Exited })
	others := filter(live, func(s Summary) bool { return !s.Waiting() })
	stuck, behind, raised := filter(others, Summary.stuck), filter(live, j.holdsUp), filter(live, Summary.raised)
	// The rest are in native code, and may be waiting as well.
	unclear := filter(others, func(s Summary) bool { return s.NoStacks == "" || s.NoStacks == NotPython })
	switch {
	case slices.ContainsFunc(live, j.odd):
		return filter(live, j.odd)
	case behind != nil && (stuck == nil || slices.ContainsFunc(stuck, j.holdsUp)):
		return prefer(behind, Summary.stuck)
	case raised != nil && len(raised) < len(live) && (stuck == nil || slices.ContainsFunc(stuck, Summary.raised)):
		return prefer(raised, Summary.stuck)
	case len(others) == len(live):
		return blameWithoutWaiters(ranks, stuck)
	case stuck != nil:
		return prefer(stuck, func(s Summary) bool { return !s.Polls })
	case others == nil && len(live) < len(ranks):
		return filter(ranks, func(s Summary) bool { return s.Exited })
	case others == nil && !slices.ContainsFunc(ranks, func(s Summary) bool { return s.GPU }): // there, a waiter may be on any line
		return minority(ranks)
	case len(unclear) == len(others) && 2*len(unclear) <= len(ranks) && onePlace(unclear):
		return unclear
	}
	return nil
}

func (s Summary) raised() bool { return s.Raised != "" }

// prefer keeps all, if none is better.
func prefer(ranks []Summary, better func(Summary) bool) []Summary {
	if slices.ContainsFunc(ranks, better) {
		return filter(ranks, better)
	}
	return ranks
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
