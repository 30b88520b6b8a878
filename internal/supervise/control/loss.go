package control

// Lost tasks. A closed connection means that the process has ended. Silence may
// as well mean that we are the ones who are cut off, or who were frozen.

import (
	"cmp"
	"slices"
	"time"

	"github.com/rankshim/rankshim/internal/start/plan"
	"github.com/rankshim/rankshim/internal/sys/hostlist"
)

func (c *coordinator) lose(e Lost) {
	t := &c.tasks[e.Task]
	if t.lost {
		return
	}
	c.answer(e.Task)
	c.lost++
	t.lost, t.loss, t.whileStalled = true, e.Loss, c.stalled()
	if e.Loss != Closed {
		c.giveUp.start(c.now + coordinatorTurn)
	}
	if c.contest != nil && e.Loss == Dropped && e.Task == c.Job.deputy(c.Task) {
		c.contest.ours = false
	}
	c.condemnLost(e.Task)
	if c.phase != running {
		return
	}
	for worker, ended := range c.run.tasks[e.Task].ended {
		if !ended {
			c.run.tasks[e.Task].ended[worker] = true
			c.run.running--
		}
	}
	at := c.now
	if e.Loss != Closed {
		at -= c.NodeTimeout
	}
	c.addEnding(ending{Kind: vanished, Exit: c.vanished(e.Task), at: at, task: e.Task})
}

func (c *coordinator) vanished(task int) Exit {
	return c.Job.first(c.attempt.Runner, task).vanish(c.lossText(c.tasks[task].loss))
}

// lossIsClear is false while more tasks may be about to fall silent. That is
// ruled out once all that are left have reported the end of their workers.
func (c *coordinator) lossIsClear() bool {
	if !c.giveUp.on || c.giveUp.at <= c.now {
		return true
	}
	heard := func(e ending) bool {
		return e.Kind != vanished && e.at >= c.giveUp.at-coordinatorTurn && c.Job.Nodes[e.task] != c.Node
	}
	return c.otherNodesLeft() == 0 || !c.wasFrozen() && slices.ContainsFunc(c.run.endings, heard)
}

func (c *coordinator) otherNodesLeft() (tasks int) {
	for task, t := range c.tasks {
		if !t.lost && c.Job.Nodes[task] != c.Node {
			tasks++
		}
	}
	return tasks
}

// silentNodes lists the other nodes that have a task which fell silent.
func (c *coordinator) silentNodes() []string {
	var nodes []string
	for task, t := range c.tasks {
		if t.lost && t.loss != Closed && c.Job.Nodes[task] != c.Node {
			nodes = append(nodes, c.Job.Nodes[task])
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

func (c *coordinator) isolated() bool { return c.otherNodesLeft() == 0 && len(c.silentNodes()) > 1 }

func (c *coordinator) wasFrozen() bool {
	return slices.ContainsFunc(c.tasks, func(t taskRecord) bool { return t.lost && t.loss == Dropped && t.whileStalled })
}

// lossVerdict completes v, which is empty if no worker was running.
func (c *coordinator) lossVerdict(v Verdict) Verdict {
	var lost []plan.Process
	first := -1
	for task, t := range c.tasks {
		if t.lost {
			lost = append(lost, c.plans()[task].Processes...)
		}
		if t.lost && (first < 0 || t.loss != Closed && c.tasks[first].loss == Closed) {
			first = task
		}
	}
	if v.Failure != nil && !v.Failure.Vanished {
		v.Lost = nameAll(lost)
		return v
	}
	cause := c.vanished(first)
	switch {
	case c.wasFrozen():
		cause, lost = c.Job.first(c.attempt.Runner, c.Task).vanish(c.lossText(Silent)), c.plans()[c.Task].Processes
		v.Stopped = ""
	case c.isolated():
		cause = nobody(StatusOwn, "lost contact between "+c.Node+" and all other nodes ("+hostlist.Fold(c.silentNodes())+") for "+c.NodeTimeout.String())
	}
	v.Status, v.Failure, v.Lost = StatusOwn, &cause, nameAll(lost)
	return v
}

// contested returns nil unless the deputy may be reporting our own loss.
func (c *coordinator) contested(v Verdict) *contest {
	task := c.Job.deputy(c.Task)
	deputy := c.tasks[task]
	var turn time.Duration
	switch {
	case c.Pool != nil || v.Failure == nil && !deputy.lost:
		return nil
	case !deputy.lost && c.stalled():
		turn = thawedTurn
	case !deputy.lost || deputy.loss == Closed:
		return nil
	case c.isolated() && !c.wasFrozen():
		turn = isolatedTurn
	}
	apart := c.SeparateLogs && c.Job.Nodes[task] != c.Node
	return &contest{attempt: c.attempt, verdict: v, ours: deputy.loss != Dropped, apart: apart, turn: timer{c.now + turn, true}}
}

// loseCoordinator is the agent's side. It comes to the verdict by itself.
func (a *agent) loseCoordinator(loss Loss) {
	a.alone = true
	deputy := a.Task == a.coordinator.Deputy && loss != Dropped
	if deputy && !a.Driven && !a.signal.active(a.now) && (!a.final || a.status != 0) {
		a.cancelStep(loss)
	}
	if a.final {
		return
	}
	v := failure(a.coordinator.First.vanish(a.lossText(loss)))
	v.Lost = a.coordinator.All
	if loss == Dropped { // the coordinator has said so
		v = failure(nobody(StatusOwn, "has ended without "+a.Node+", which was silent for "+a.NodeTimeout.String()))
	}
	attempt := a.attempt
	if a.next != nil { // the last attempt has its verdict
		attempt = *a.next
	}
	var turn time.Duration
	if loss == Silent {
		turn = deputyTurn
	}
	apart := a.SeparateLogs && a.Node != a.coordinator.First.Node
	switch {
	case a.Driven && loss != Closed:
		// The job goes on elsewhere, and two attempts must not train at once.
		if a.level != await {
			a.stop(killNow)
		}
	case deputy && (loss == Silent || a.stalled()):
		a.contest = &contest{attempt: attempt, verdict: v, ours: true, apart: apart, turn: timer{a.now + turn, true}}
	case deputy:
		a.do(Tell{attempt, v})
		a.do(Save{attempt, v})
		a.recordVerdict(attempt, v)
	case apart && a.FirstOnNode:
		a.do(Tell{attempt, v})
	case !a.SeparateLogs && loss != Dropped:
		a.linger.start(a.now + turn + linger)
	}
	a.stopAlone(a.coordinator.All)
	a.conclude(verdictMessage{Verdict: v})
}

// stopAlone decides as the coordinator would have.
func (a *agent) stopAlone(ended string) {
	if a.level == termKill || a.level == killNow || a.level == letRun && !a.signal.active(a.now) {
		a.stop(termKill)
		return
	}
	a.stop(await)
	if running := a.unfinished(); running != nil {
		a.do(Notice{Kind: AwaitingWorkers, Who: nameAll(running), Ended: ended, Signal: cmp.Or(a.signal.signal, TERM)})
	}
}

func (s *shared) lossText(loss Loss) string {
	if loss == Closed {
		return "its connection closed"
	}
	return "no word from it for " + s.NodeTimeout.String()
}
