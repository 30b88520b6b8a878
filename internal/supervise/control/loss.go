package control

// Lost tasks. A closed connection means that the process has ended. Silence may
// as well mean that we are the ones who are cut off, or who were frozen.

import (
	"cmp"
	"slices"
	"time"

	"github.com/rankshim/rankshim/internal/start/roster"
	"github.com/rankshim/rankshim/internal/supervise/policy"
	"github.com/rankshim/rankshim/internal/sys/hostlist"
)

func (c *coordinator) lose(e Lost) {
	t := &c.tasks[e.Task]
	if t.lost {
		return
	}
	c.answer(e.Task)
	c.lost++
	t.lost, t.loss = true, e.Loss
	c.end.watching = c.end.watching && c.lost < len(c.tasks)-1
	if c.phase == finished && e.Loss == Closed {
		return
	}
	c.cancelStep(e.Loss)
	if e.Loss != Closed {
		c.giveUp.start(c.now + coordinatorTurn)
	}
	if e.Loss == Silent { // one that has dropped us has killed its workers already
		c.fencedAt = c.now + c.Fence
	}
	if e.Loss == Dropped {
		c.find(policy.Dropped, "", c.vanished(e.Task))
	} else {
		c.find(policy.Lost, "", c.vanished(e.Task))
	}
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
	c.addEnding(Ending{Kind: vanished, Exit: c.vanished(e.Task), at: at, task: e.Task})
}

func givenUp(node string, after time.Duration) Verdict {
	return failure(nobody(StatusOwn, "has ended without "+node+", which was silent for "+after.String()))
}

func (c *coordinator) vanished(task int) Exit {
	return c.first(task).vanish(c.lossText(c.tasks[task].loss))
}

// lossIsClear is false while more tasks may be about to fall silent. That is
// ruled out once all that are left have reported the end of their workers.
func (c *coordinator) lossIsClear() bool {
	if !c.giveUp.on || c.giveUp.at <= c.now {
		return true
	}
	heard := func(e Ending) bool {
		return e.Kind != vanished && e.at >= c.giveUp.at-coordinatorTurn && c.Job.Nodes[e.task] != c.Node
	}
	return c.otherNodesLeft() == 0 || slices.ContainsFunc(c.run.endings, heard)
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

// lossVerdict completes v, which is empty if no worker was running.
func (c *coordinator) lossVerdict(v Verdict) Verdict {
	var lost []roster.Process
	first := -1
	for task, t := range c.tasks {
		if t.lost {
			lost = append(lost, c.plans()[task].Processes...)
		}
		if t.lost && (first < 0 || t.loss > c.tasks[first].loss) {
			first = task
		}
	}
	if v.Failure != nil && !v.Failure.Vanished {
		v.Lost = roster.Names(lost)
		return v
	}
	cause := c.vanished(first)
	if c.isolated() {
		cause = c.lostContact("all other nodes (" + hostlist.Fold(c.silentNodes()) + ")")
	} else if c.tasks[first].loss == Dropped { // it is alive, and we may have been frozen
		cause = c.lostContact(cause.Node)
	}
	v.Status, v.Failure, v.Lost = StatusOwn, &cause, roster.Names(lost)
	return v
}

func (s *shared) lostContact(with string) Exit {
	return nobody(StatusOwn, "lost contact between "+s.Node+" and "+with+" for "+s.NodeTimeout.String())
}

// loseCoordinator is the supervisor's side. It comes to the verdict by itself.
func (s *supervisor) loseCoordinator(loss Loss) {
	s.alone = true
	deputy := s.Task == s.coordinator.Deputy && loss != Dropped && (!s.Managed || loss == Closed)
	s.end.warned = s.end.warned && deputy
	if deputy {
		s.cancelStep(loss)
	}
	// It cannot see the other tasks' workers, which may be saving a checkpoint.
	if (s.end.warned || s.end.CancelStep) && s.signal.active(s.now) && s.coordinator.Others && !s.final {
		s.end.wait = max(s.end.wait, s.Grace)
	}
	if s.final {
		return
	}
	cause := Exit{Name: "rankshim", Node: s.coordinator.Node}
	if s.coordinator.First != nil {
		cause = identify(*s.coordinator.First, s.coordinator.Node)
	}
	cause = cause.vanish(s.lossText(loss))
	// The attempt may have started without us. The coordinator then waits out the silence, and so does not speak first.
	if loss == Silent && s.Patient && s.phase == preparing {
		cause = s.lostContact(s.coordinator.Node)
	}
	v := failure(cause)
	v.Lost = s.coordinator.All
	if loss == Dropped { // the coordinator has said so
		v = givenUp(s.Node, s.NodeTimeout)
	}
	attempt := *cmp.Or(s.next, &s.attempt) // the last attempt may have its verdict
	var turn time.Duration
	if loss == Silent {
		turn = deputyTurn
	}
	switch {
	case s.Managed && loss != Closed:
		// The job goes on elsewhere, and two attempts must not train at once.
		if s.level != await {
			s.stop(killNow)
		}
	case deputy:
		s.end.deputys, s.end.afterSilence = &Save{Attempt: attempt, Verdict: v}, loss == Silent
		s.end.turn.start(s.now + turn)
	case s.SeparateLogs && s.Node != s.coordinator.Node && s.FirstOnNode:
		s.tell(attempt, v)
	case !s.SeparateLogs && loss != Dropped: // mpirun ends all tasks when one fails
		s.end.linger.start(s.now + turn + time.Second)
	}
	s.stopAlone(s.coordinator.All)
	s.conclude(verdictMessage{Verdict: v})
}

// stopAlone decides as the coordinator would have.
func (s *supervisor) stopAlone(ended string) {
	if s.level == termKill || s.level == killNow || s.level == letRun && !s.signal.active(s.now) {
		s.stop(termKill)
		return
	}
	s.stop(await)
	if running := s.unfinished(); running != nil {
		s.do(Notice{Kind: AwaitingWorkers, Who: roster.Names(running), Ended: ended, Signal: cmp.Or(s.signal.signal, TERM)})
	}
}

func (s *shared) lossText(loss Loss) string {
	if loss == Closed {
		return "its connection closed"
	}
	return "no word from it for " + s.NodeTimeout.String()
}
