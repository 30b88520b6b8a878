// The whole job. When in doubt it is busy rather than hung.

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
	case !s.isChild() && (s.Wait == Device || j.spinners[s.place()] > 1): // a worker's children may all compute, and be no ranks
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

func filter(ranks []Summary, keep func(Summary) bool) (kept []Summary) {
	for _, s := range ranks {
		if keep(s) {
			kept = append(kept, s)
		}
	}
	return kept
}
