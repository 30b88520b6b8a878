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
	Working  int           // and how many have lately done something else
	Finished bool          // every rank's script has ended, and none by an exception
	NCCL     []string      // its account, in words
	GPUs     map[Rank]GPU  // the one that each rank uses, as far as is known
}

// Judge says whether a job has been hung for the window: every rank waits for the others or
// does nothing. A job that is stalled but busy has suspects too. Ranks are listed in the order given.
func Judge(workers []Summary, window time.Duration, e Evidence) Verdict {
	ranks := Expand(workers)
	return newJudge(ranks, window, e).verdict(ranks, e)
}

// AtWorst is Judge for a job whose trainers may have picked other GPUs than they were given. If it finds
// no hang, then nothing that NCCL could say of their GPUs would end the job.
func AtWorst(workers []Summary, window time.Duration, e Evidence) Verdict {
	ranks := Expand(workers)
	j := newJudge(ranks, window, e)
	j.supposeWaiting(ranks, e)
	return j.verdict(ranks, e)
}

func (j *judge) verdict(ranks []Summary, e Evidence) Verdict {
	window := j.window
	v := Verdict{State: Healthy, Finished: true, GPUs: map[Rank]GPU{}}
	quiet := time.Duration(math.MaxInt64)
	var still, working []Summary
	for _, s := range ranks {
		own := s.Idle
		v.GPUs[s.Rank] = gpusOf(e.Ranks[s.Key()], j.standings[s.Key()])[0]
		if j.waits(s) {
			j.noteWaiter(s)
			own, s.Wait = s.NoData, Collective
			v.Waiters++
		} else if !s.Exited && !s.Serves && s.Idle < window/2 {
			v.Working++
		}
		v.Finished = v.Finished && (s.Exited || s.Serves || s.Finished && !s.raised())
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
		v.State, v.For, v.Suspects = Hung, quiet, j.blame(still)
	case v.State == Busy && v.Waiters > 0:
		v.Suspects = lagging(still, working, len(ranks))
	}
	if v.State == Hung || v.Suspects != nil {
		v.NCCL = j.tell(v.Suspects, j.hostsRanAhead(ranks))
	}
	v.Groups = group(ranks, v.Suspects)
	return v
}

// A judge has what the whole job shows, to tell a rank that waits by spinning from one that computes.
type judge struct {
	ledger
	window   time.Duration
	uses     map[string]use // by Summary.Key
	spinners map[string]int // by place

	waitsSleep, waitsSpin bool // how the ranks in known waits do so
	someoneIdle           bool
	someoneAway           bool // stuck, or busy with something that the others would wait for
}

func newJudge(ranks []Summary, window time.Duration, e Evidence) *judge {
	j := &judge{ledger: e.ledger(ranks), window: window, spinners: map[string]int{}}
	j.uses = e.uses(ranks, j.ledger)
	for _, s := range ranks {
		idle := s.Idle >= window
		switch {
		case s.Exited || s.Serves && s.Wait != Frozen:
		case j.spins(s):
			j.spinners[s.place()]++
		case s.Waiting():
			j.waitsSleep, j.waitsSpin = j.waitsSleep || idle, j.waitsSpin || !idle && s.NoData >= window
		default: // one that polls may be waiting for a rank that computes
			j.someoneIdle = j.someoneIdle || idle
			j.someoneAway = j.someoneAway || s.NoData < window && s.Working > 0 || idle && s.stuck() && !s.Polls
		}
	}
	return j
}

func (j *judge) spins(s Summary) bool { return s.Spins && s.NoData >= j.window && s.Idle < j.window }

// waits says whether a rank that has stalled waits for others. One that spins in a native call, such as
// loss.item(), may wait or compute, so the evidence is taken in the order of its strength.
func (j *judge) waits(s Summary) bool {
	switch {
	case s.Serves || s.NoData < j.window:
		return false
	case j.leads(s) && (j.spins(s) || s.Idle >= j.window && s.Wait != Frozen):
		return true
	case !j.spins(s):
		// This covers a collective's call, whatever the GPU's load: NCCL sets up on the host.
		return s.Waiting() || j.sleepsForGPU(s)
	case j.uses[s.Key()] != unknownUse:
		return j.uses[s.Key()] == gpuWaits
	case j.standings[s.Key()].level && !j.waitsSleep: // a sleeper may wait in a collective that NCCL does not count
		return true
	case !s.Below && (s.Wait == Device || j.spinners[s.place()] > 1): // a worker's children may all compute, and be no ranks
		return s.GPU || !j.waitsSleep && (j.waitsSpin || j.someoneIdle)
	}
	return s.GPU && j.someoneAway
}

// sleepsForGPU allows for CUDA's blocking waits. A job has them in all ranks or in none, so
// beside a rank that spins, a sleeper is held by something else, such as a lock.
func (j *judge) sleepsForGPU(s Summary) bool {
	return s.Wait == "" && s.Idle >= j.window && j.uses[s.Key()] == gpuWaits && len(j.spinners) == 0 && !j.waitsSpin
}

// noteWaiter takes a waiter that is in no collective's call to wait for its own GPU, unless NVML shows otherwise.
func (j *judge) noteWaiter(s Summary) {
	if s.GPU && j.uses[s.Key()] == unknownUse && s.Wait != Collective {
		j.uses[s.Key()] = gpuWaits
	}
}

// holdsUp is true of a rank that lags for a reason of its own. Hosts run ahead of their GPUs, so after a
// link dies, the rank that waits soonest for its GPU, as to log the loss, has launched the fewest.
func (j *judge) holdsUp(s Summary) bool { return j.lags(s) && j.uses[s.Key()] != gpuWaits }

func (j *judge) hostsRanAhead(ranks []Summary) bool {
	return slices.ContainsFunc(ranks, j.lags) && !slices.ContainsFunc(ranks, j.holdsUp)
}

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

func filter(ranks []Summary, keep func(Summary) bool) (kept []Summary) {
	for _, s := range ranks {
		if keep(s) {
			kept = append(kept, s)
		}
	}
	return kept
}
