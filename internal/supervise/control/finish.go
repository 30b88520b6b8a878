package control

// The coordinator after an attempt: a restart, the next runner, a new step, a
// requeue, or the end.

// proceed is called when nothing is left of the attempt on any node. No task
// exits sooner, since mpirun would then kill the others with output unwritten.
func (c *coordinator) proceed() {
	switch {
	case c.next == nil && !c.requeued():
	case c.next == nil:
		c.finish()
	case c.newStep && c.cancel == nil && len(c.bad) == 0:
		c.end.Relaunch = &Relaunch{*c.next, max(c.fencedAt-c.now, 0), c.From.Trial}
		c.finish()
	default:
		c.prepareNext()
	}
}

func (c *coordinator) finish() {
	c.phase = finished
	c.end.watching = c.OwnsStep && !c.Driven && c.lost < len(c.tasks)-1
	c.send(Everybody, Message{Finish: true})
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
	c.prepare(false)
}
