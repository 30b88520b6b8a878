package control

// The coordinator after an attempt: a restart, the next runner, a new step, a
// requeue, or the end.

import "time"

const (
	// When a node is lost, srun waits until Slurm finds so too, minutes later. So
	// the step is cancelled, but not before it has had time to end by itself.
	cancelAfterClose   = 3 * time.Second
	cancelAfterSilence = 10 * time.Second
)

// preemption lasts for the whole job.
type preemption struct {
	warned   bool // USR1 or USR2 has come, with --requeue
	ended    bool // so has a signal that may be the job's cancellation
	requeued bool
	late     timer // a warning that the workers have acted on may reach us after their exit
}

func (c *coordinator) notePreemption(sig Signal) {
	switch {
	case !sig.IsWarning():
		c.preemption.ended = c.preemption.ended || sig == TERM || sig == INT
	case c.Requeue && (c.phase != cleaning || c.next != nil || c.preemption.late.on):
		c.preemption.warned = true
	}
}

// proceed is called when nothing is left of the attempt on any node. No task
// exits sooner, since mpirun would then kill the others with output unwritten.
func (c *coordinator) proceed() {
	switch {
	case c.next == nil && c.preemption.warned && !c.preemption.requeued:
		c.phase, c.preemption.requeued = requeueing, true
		c.do(Requeue{AfterTERM: c.preemption.ended})
	case c.next == nil:
		c.freeStep()
		c.finish()
	case c.newStep && c.cancel == nil && len(c.bad) == 0:
		c.end.Relaunch = &Relaunch{*c.next, max(c.fencedAt-c.now, 0)}
		c.finish()
	default:
		c.prepareNext()
	}
}

func (c *coordinator) finish() {
	c.phase = finished
	c.send(Everybody, Message{Finish: true})
}

func (c *coordinator) freeStep() {
	for _, t := range c.tasks {
		if t.lost && c.verdict.Status != 0 && !c.wasFrozen() {
			c.cancelStep(t.loss)
		}
	}
}

// cancelStep leaves a step alone if a script in it may have work to do after a
// supervisor's death, which need not be its node's.
func (s *shared) cancelStep(loss Loss) {
	switch {
	case !s.OwnsStep || s.Pool != nil || loss == Dropped:
	case loss == Silent:
		s.cancelAfter = cancelAfterSilence
	case !s.Wrapped:
		s.cancelAfter = max(s.cancelAfter, cancelAfterClose)
	}
}

func (c *coordinator) prepareNext() {
	cancel, runner := c.cancel, c.Job.Runners[c.next.Runner]
	c.begin(*c.next)
	c.cancel = cancel
	if c.attempt.Restart == 0 && runner.Err != "" {
		c.refuse(nobody(StatusOwn, HowNotStarted+runner.Err))
	}
	if c.cancel != nil || c.anyLost() || len(c.bad) > 0 {
		c.advancePreparing()
		return
	}
	if c.attempt.Restart == 0 {
		for _, text := range runner.Warnings {
			c.do(Notice{Kind: Warning, Text: text})
		}
	}
	info := c.Job.CoordinatorInfo(c.attempt.Runner, c.Task)
	c.toEach(func(task int) Message {
		return Message{Prepare: &prepareMessage{c.attempt, Assignment{runner.Tasks[task], info}}}
	})
}
