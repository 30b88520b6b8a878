package control

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rankshim/rankshim/internal/start/roster"
)

// What must never happen in a simulated job, and what must happen in the end.

// checkClean holds whenever a task goes on to another attempt, or ends.
func (w *world) checkClean(t *simTask, when string) {
	if t.busy() || t.inChore || t.claimed || t.spawned {
		w.fail("task %d had processes (%t), ports (%t) or descriptors (%t) %s", t.index, t.busy() || t.inChore, t.claimed, t.spawned, when)
	}
}

// checkEnd reports whether the job has ended. If not, it must have said what it waits for.
func (w *world) checkEnd() bool {
	if !slices.ContainsFunc(w.tasks, func(t *simTask) bool { return !t.gone() }) {
		return true
	}
	said := slices.ContainsFunc(w.notices, func(n Notice) bool { return n.Kind == AwaitingWorkers })
	running := slices.ContainsFunc(w.tasks, func(t *simTask) bool {
		return slices.ContainsFunc(t.workers, func(p *simWorker) bool { return !p.ended })
	})
	// A lone worker that never finishes its checkpoint has nobody to be awaited by.
	untouched := !slices.ContainsFunc(w.tasks, func(t *simTask) bool {
		return t.killed || t.severed || slices.ContainsFunc(t.workers, func(p *simWorker) bool { return p.ended })
	})
	w.checkRelay()
	if !running || len(w.signals) == 0 || !said && !untouched && !w.waitsByRight() {
		w.fail("the job never ended, and did not say that it waits for a checkpoint")
	}
	return false
}

// waitsByRight is true if only successes have come, after a forgotten signal or before any.
func (w *world) waitsByRight() bool {
	c := w.tasks[w.coordinator].coordinator
	return c.phase == running && !c.run.failed && !c.run.awaiting && !w.tasks[w.coordinator].killed
}

// mustBeSaved is true of the schedules in which nothing else bears on a checkpoint.
func (w *world) mustBeSaved() bool {
	return len(w.signals) == 1 && w.signals[0].at > 150*ms && // else some workers never start
		w.struckAt > w.now && !w.chaos && !w.has(stallTask, blipNode) && !slices.ContainsFunc(w.faults, fault.fatal)
}

func (w *world) connected(t *simTask) bool { return t.finished && !t.severed && !t.execed }

// checkRelay is for a job that has not ended. If a task has, on request, the others must have been asked too.
func (w *world) checkRelay() {
	asked := slices.ContainsFunc(w.tasks, func(t *simTask) bool {
		return slices.ContainsFunc(t.signalled, Signal.endsJob) && t.spawned && !t.busy() && !t.killed && !t.severed
	})
	for _, t := range w.tasks {
		if asked && !w.chaos && !t.gone() && t.supervisor.left > 0 && t.supervisor.signals == 0 && t.supervisor.level < termKill {
			w.fail("a task has ended on a signal, but task %d never had it", t.index)
		}
	}
}

func (w *world) checkExec() {
	for _, t := range w.tasks {
		if w.config.Exec && !t.execed && w.sick == "" && len(w.signals) == 0 && !slices.ContainsFunc(w.faults, fault.fatal) {
			w.fail("task %d did not become its trainer, though nothing was wrong", t.index)
		}
	}
}

// checkCancel wants srun freed of a node that is gone, and no other step cancelled.
func (w *world) checkCancel() {
	switch mine := w.config.OwnsStep && !w.config.Managed; {
	case w.cancelled && (!mine || !slices.ContainsFunc(w.faults, fault.fatal)):
		w.fail("the step was cancelled, though no node was lost")
	case mine && w.silence && !w.cancelled && !w.chaos && !w.config.Exec:
		w.fail("a node fell silent, but the step was not cancelled")
	}
}

// checkRecord wants one last verdict, which the statuses agree with and which nothing follows.
func (w *world) checkRecord() {
	coordinator := w.tasks[w.coordinator]
	var last *Record
	for i, r := range w.records {
		if last != nil && w.logDir && r.Attempt != nil && !w.has(stickLogDir) && !w.chaos {
			w.fail("the record has %s after %s", describe(r), describe(last))
		}
		if r.Event == "success" && r.Runner == len(w.runners)-1 || r.Event == "failure" && !r.Verdict.Restart && !w.goesOn(*r.Verdict) {
			last = &w.records[i]
		}
	}
	if w.frozenOut && coordinator.status == 0 && !w.chaos {
		w.fail("the coordinator succeeded after it had been given up")
	}
	// A coordinator that is killed while it saves may have told the others already, and leaves no file.
	if !w.logDir || w.has(stickLogDir) || w.chaos || w.relaunch != nil || coordinator.killed && coordinator.end.saving {
		return
	}
	runner := 0
	for name := range w.files {
		runner = max(runner, name.runner)
	}
	saved, ok := w.files[file{runner, -1}]
	for _, t := range w.tasks {
		// If the deputy has come to a verdict of its own, the file may be of either side.
		agrees := saved.Status == t.status || w.tasks[w.deputy].severed && saved.Status == w.tasks[w.deputy].status
		if w.connected(t) && (!ok || saved.Restart || !agrees && !coordinator.killed) {
			w.fail("task %d ended with %d, but verdict.json has %s (%t)", t.index, t.status, describe(saved), ok)
		}
	}
}

func (w *world) checkStatus() {
	coordinator := w.tasks[w.coordinator]
	for _, t := range w.tasks {
		for _, other := range w.tasks[:t.index] {
			if w.connected(t) && w.connected(other) && t.status != other.status && (!coordinator.killed || !w.chaos) {
				w.fail("task %d ended with %d, and task %d with %d", other.index, other.status, t.index, t.status)
			}
		}
	}
}

// goesOn is true of a verdict on a start, after which a manager tries again. It has no file.
func (w *world) goesOn(v Verdict) bool { return w.pool != nil && !slices.Contains(w.toSave, v.Failure) }

func (w *world) checkTelling() {
	if w.chaos { // several tasks may each be cut off, or killed as they speak
		return
	}
	for i, a := range w.told {
		for _, b := range w.told[:i] {
			apart := w.config.SeparateLogs && w.nodes[a.task] != w.nodes[b.task]
			// Each side of a partition is told, and so is a deputy whose coordinator died as it spoke.
			sides := a.task != b.task && (w.tasks[a.task].severed || w.tasks[b.task].severed || w.tasks[b.task].killed)
			if a.attempt == b.attempt && !apart && !sides && !w.goesOn(b.verdict) {
				w.fail("attempt %v was told by task %d and by task %d", a.attempt, b.task, a.task)
			}
		}
	}
	for _, saved := range w.files { // a task may be killed between saving and telling
		if saved.Failure != nil && !w.has(killTask) && !slices.ContainsFunc(w.told, func(v telling) bool { return describe(v.verdict) == describe(saved) }) {
			w.fail("a file has %s, which nobody was told", describe(saved))
		}
	}
	for _, t := range w.tasks {
		if t.finished && t.status != 0 && len(w.told) == 0 && (!t.severed || len(w.files) == 0 && w.tasks[w.coordinator].status != 0) {
			w.fail("task %d ended with %d, and nothing was told", t.index, t.status)
		}
	}
}

func (w *world) checkBlame() {
	if w.chaos {
		return
	}
	verdicts := slices.Clone(w.told)
	if w.logDir && !w.has(stickLogDir) { // a task that is cut off may guess wrong, but must not get to save it
		verdicts = slices.DeleteFunc(verdicts, func(v telling) bool { return w.tasks[v.task].severed })
		for name, v := range w.files {
			verdicts = append(verdicts, telling{task: w.coordinator, attempt: Attempt{name.runner, name.restart}, verdict: v})
		}
	}
	for _, v := range verdicts {
		if f := v.verdict.Failure; f != nil && f.Name != "the job" && !w.guilty(v) {
			w.fail("task %d blames %s on %s, which %s", v.task, f.Name, f.Node, f.How)
		}
	}
}

func (w *world) guilty(v telling) bool {
	f := v.verdict.Failure
	switch {
	case f.Name == string(FindCheckpoint) && w.folderVanishes: // the search is right to fail
		return true
	case f.OfChore():
		return w.isSick(f.Node) || f.Node == "" && w.sick != "" || w.has(stallTask, freezeTask, cutNode, cutNodeBarely) // it may time out
	case f.How == howUnkillable:
		return w.stuck
	case strings.HasPrefix(f.How, HowNotStarted): // a signal came first, or see checkStep
		return len(w.signals) > 0 || w.pool != nil
	case len(w.signals) > 0 && w.habit != survives && !f.Vanished: // a rank that the signal has ended
		if SignalOf(f.Status) != 0 || f.Status == 99 || strings.HasPrefix(f.How, "exited with status 0") || w.habit == savesForever {
			return true
		}
	}
	for attempt, c := range w.bugs {
		if attempt.Runner == v.attempt.Runner && (attempt == v.attempt || v.attempt.Restart < 0) && f.Name == fmt.Sprint("rank ", c.rank) {
			return true
		}
	}
	for _, fault := range w.faults {
		// The two ends of a cut cannot be told apart, unless the coordinator has a third node to look at.
		blind := w.tasks[v.task].severed || len(slices.Compact(slices.Sorted(slices.Values(w.nodes)))) <= 2
		switch fault.kind {
		case killTask, freezeTask:
			return f.Node == w.nodes[fault.task] && (f.Role == "" || slices.ContainsFunc(w.runners[0].Tasks[fault.task].Processes, func(p roster.Process) bool { return p.Index == f.Index }))
		case cutNode:
			return f.Node == w.nodes[fault.task] || blind
		case cutNodeBarely: // some of the coordinator's connections may survive its own cut
			return f.Node == w.nodes[fault.task] || blind || w.nodes[fault.task] == w.nodes[w.coordinator]
		}
	}
	return false
}

func (w *world) checkRequeue() {
	warned := slices.ContainsFunc(w.signals, func(s outsideSignal) bool { return s.signal.IsWarning() })
	told := slices.ContainsFunc(w.told, func(v telling) bool { return v.task == w.coordinator && strings.HasPrefix(v.verdict.Signal, "SIGUSR") })
	knows := slices.ContainsFunc(w.warned, func(t *simTask) bool { return !t.killed })
	switch {
	case w.requeues > 1 && !slices.ContainsFunc(w.faults, fault.fatal) || w.requeues > 0 && (!warned || !w.config.Requeue):
		w.fail("the job was requeued %d times, with a warning: %t", w.requeues, warned)
	case w.requeues == 0 && w.config.Requeue && w.relaunch == nil && !w.chaos && (w.tasks[w.coordinator].finished || w.tasks[w.deputy].finished) && (told || knows && len(w.signals) == 1 && w.signals[0].task == Everybody):
		w.fail("the job was not requeued")
	}
	if w.sick != "" && len(w.attempts) > 0 && w.pool == nil {
		w.fail("workers started although a check had failed on %s", w.sick)
	}
}

// checkHangs holds where nothing but the trainer goes wrong.
func (w *world) checkHangs() {
	if len(w.faults)+len(w.signals) > 0 {
		return
	}
	timeout := w.config.HangTimeout
	for _, v := range w.told {
		since, hung := w.hung[v.attempt]
		hung = hung && !w.goesOn(v.verdict) // else it is of the step before
		if hung && (v.verdict.Hang == nil || !slices.Equal(v.verdict.Hang.Suspects, []int{w.bugs[v.attempt].rank})) {
			w.fail("rank %d hung, but the verdict is %s", w.bugs[v.attempt].rank, describe(v.verdict))
		}
		if late := v.at - since - timeout; hung && v.verdict.Status == StatusHung && (late < 0 || late > max(timeout/10, 2*time.Second)) {
			w.fail("a hang was told %v after it was due", late)
		}
		if hung && timeout > warnAfter && !w.timesOut && !slices.ContainsFunc(w.notices, func(n Notice) bool { return n.Kind == Hung }) {
			w.fail("a hang of over five minutes got no warning")
		}
	}
}

// checkRestarts compares the attempts with those that the bugs call for, where
// no machine fails and any signal is survived and forgotten in time.
func (w *world) checkRestarts() {
	for _, sig := range w.signals {
		forgotten := sig.at + max(10*w.config.Grace, time.Second) + 100*ms
		if w.habit != survives || sig.signal == TERM || sig.signal == INT || sig.at < 150*ms || forgotten > min(w.struckAt, w.length) ||
			w.has(stallTask, blipNode, suspendJob) { // which can put the start off until the signal has come
			return
		}
	}
	if w.chaos || w.config.Exec || w.sick != "" || w.folderVanishes || w.config.warningEnds() && len(w.signals) > 0 || slices.ContainsFunc(w.faults, fault.fatal) {
		return
	}
	var want []Attempt
	succeeds := true
	for next := (Attempt{}); succeeds && next.Runner < len(w.runners); {
		want = append(want, next)
		if _, buggy := w.bugs[next]; !buggy {
			next = Attempt{Runner: next.Runner + 1}
		} else if next.Restart++; next.Restart > w.config.MaxRestarts || w.mpi || slices.ContainsFunc(w.nodes, w.hasBadGPU) {
			succeeds = false
		}
	}
	if !slices.Equal(w.attempts, want) || succeeds != (w.tasks[0].status == 0) {
		w.fail("want the attempts %v and success %t, got %v and status %d", want, succeeds, w.attempts, w.tasks[0].status)
	}
	warned := slices.ContainsFunc(w.notices, func(n Notice) bool { return n.Kind == Warning })
	if warned != (want[len(want)-1].Runner == 1) {
		w.fail("the second runner's warning was printed: %t", warned)
	}
}

// checkPatience wants a healthy job to outlast a silence, unless the user has set its timeout.
func (w *world) checkPatience() {
	if !w.config.Patient || w.config.Exec || w.chaos || w.sick != "" || len(w.bugs)+len(w.signals) > 0 || len(w.runners) > 1 || len(w.faults) != 1 {
		return
	}
	f := w.faults[0]
	if f.kind == killTask || f.at < 200*ms || f.span >= w.config.NodeTimeout+w.config.Timeout {
		return
	}
	for _, t := range w.tasks {
		if t.status != 0 || w.cancelled {
			w.fail("task %d ended with %d or was cancelled, though its workers made progress", t.index, t.status)
		}
	}
}
