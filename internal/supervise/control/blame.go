package control

// Who is to blame. Times alone mislead: a rank closes its sockets before it is
// seen to exit, and its peers may die of that sooner. So the evidence is taken
// in this order, and with none, nobody is named:
//
//  1. The first failure that does not tell of a lost peer or a collective's
//     timeout. Among failures close in time, a crash or a kill comes first.
//  2. A process that we stopped, but that had raised an exception or crashed.
//  3. A survivor that the failed ranks were waiting for; see stall.Awaited.
//  4. A process that exited with status 0 just before its peers missed it.
//  5. The only process whose lost connection may not have been to a peer.

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/rankshim/rankshim/internal/hang/stall"
	"github.com/rankshim/rankshim/internal/start/roster"
)

const (
	closeInTime = time.Second
	// leftEarly is how long peers may compute before they miss a rank that has left.
	leftEarly = time.Minute
)

// blame names the cause among an attempt's endings, of which at least one failed.
// survivors are the ranks that were running when the stop came.
func blame(endings []Ending, survivors []stall.Summary, signalled bool) Verdict {
	slices.SortStableFunc(endings, func(a, b Ending) int { return cmp.Compare(a.at, b.at) })
	failed := only(endings, Ending.failed)
	if cause := cmp.Or(ownFailure(failed), dying(endings, failed[0])); cause != nil {
		return failure(*cause)
	}
	first := failed[0].Exit
	hang, timedOut := awaited(endings, survivors)
	var v Verdict
	if len(hang.Suspects) > 0 {
		v = failure(suspect(hang, first.Status, "kept the other ranks waiting"))
		v.Report = append(report(hang.Cause(), hang), "first to fail: "+first.Name+" on "+first.Node+" "+first.How)
	} else {
		v = failure(lastResort(endings, failed[0], signalled, timedOut))
		v.Status = first.Status
	}
	if len(hang.Suspects) > 0 || timedOut {
		v.Hang = new(hang.Hang())
	}
	return v
}

func ownFailure(failed []Ending) *Exit {
	own := only(failed, func(e Ending) bool { return !e.secondary() })
	if len(own) == 0 {
		return nil
	}
	for _, e := range own {
		// A task that told of a failure and was then lost is not its own cause.
		afterwards := e.Kind == vanished && e.task == own[0].task
		if e.crashed() && e.at-own[0].at < closeInTime && !afterwards {
			return &e.Exit
		}
	}
	return &own[0].Exit
}

// dying finds a process that was on its way out when we stopped it.
func dying(endings []Ending, first Ending) *Exit {
	found := only(endings, func(e Ending) bool { return e.wasStopped() && (e.crashed() || e.Raised && !e.secondary()) })
	if len(found) == 0 {
		return nil
	}
	return new(found[0].asCause(first))
}

// asCause gives a process that we stopped the status of the first failure.
func (e Ending) asCause(first Ending) Exit {
	if !e.wasStopped() || e.crashed() {
		return e.Exit
	}
	e.Exit.Signal = ""
	return e.Exit.with(first.Exit.Status, "raised an exception, and was stopped before it had exited")
}

// lastResort looks for a rank that left early or lost a connection of its own, and else names nobody.
func lastResort(endings []Ending, first Ending, signalled, timedOut bool) Exit {
	left := only(endings, func(e Ending) bool {
		return e.Kind == byItself && e.Exit.Status == 0 && (timedOut || e.at > first.at-leftEarly) && e.Exit.Role == string(roster.Worker)
	})
	couldBe := only(endings, func(e Ending) bool { return e.wasStopped() && !e.secondary() })
	if len(left) > 0 && !signalled && (left[0].at <= first.at || len(couldBe) == 0) {
		return left[0].Exit.with(0, "exited with status 0 while other ranks still needed it")
	}
	unsure := only(endings, func(e Ending) bool { return e.MayBeOwn && (e.failed() || e.Raised) })
	if len(unsure) == 1 && !timedOut {
		return unsure[0].asCause(first)
	}
	if len(left) == 0 && len(only(endings, func(e Ending) bool { return e.failed() || e.wasStopped() })) == 1 {
		return first.Exit
	}
	why := "it lost a connection"
	if first.TimedOut {
		why = "it timed out in a collective"
	}
	e := nobody(first.Exit.Status, fmt.Sprintf("failed, and no rank can be singled out: %s on %s %s after %s",
		first.Exit.Name, first.Exit.Node, first.Exit.How, why))
	e.Stderr, e.Stdout, e.Log = first.Exit.Stderr, first.Exit.Stdout, first.Exit.Log
	return e
}

func (e Ending) wasStopped() bool { return e.Kind == stopped || e.Kind == unkillable }
func (e Ending) failed() bool     { return !e.wasStopped() && e.Exit.Status != 0 }
func (e Ending) secondary() bool  { return (e.LostPeer || e.TimedOut) && !e.crashed() }

// crashed leaves out ABRT and PIPE, which are how peers react to a loss, and our own KILL.
func (e Ending) crashed() bool {
	return e.Kind == vanished || e.Exit.Signal == "SIGKILL" && e.Kind == byItself ||
		slices.Contains([]string{"SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE"}, e.Exit.Signal)
}

func only(endings []Ending, keep func(Ending) bool) (kept []Ending) {
	for _, e := range endings {
		if keep(e) {
			kept = append(kept, e)
		}
	}
	return kept
}

func nameEndings(endings []Ending) string {
	processes := make([]roster.Process, len(endings))
	for i, e := range endings {
		processes[i] = e.Exit.process()
	}
	return roster.Names(processes)
}
