package control

// After the verdict, an agent ends what is left, in this order:
//
//  1. Processes that only serve get the grace period to leave by themselves.
//  2. If an outside signal killed a wrapper script, the trainer below it is
//     awaited, as the worker itself would have been.
//  3. Filters, such as the gzip of `> >(gzip >out.gz)`, get to finish.
//  4. Other leftovers get TERM, and KILL after the grace period.
//  5. The output is written, for as long as somebody takes it.
//
// The kernel announces none of this, so the agent looks again and again.

import "time"

const (
	// Patience is the least that filters and a stalled reader get, whatever the grace period.
	Patience = 5 * time.Second
	// impatience is what a stalled reader gets once a signal has come.
	impatience = 2 * time.Second
)

type cleanupStep int

const (
	awaitingWorkers cleanupStep = iota
	sweeping
	released
)

type cleanup struct {
	step   cleanupStep
	signal Signal // one that came when no worker could act on it

	sweep      timer
	began      time.Duration
	since      time.Duration // of the present step, or the output's last progress
	sent       Signal        // to the leftovers
	output     int
	unkillable bool
	said       bool // that leftovers are awaited
}

func (a *agent) conclude(m verdictMessage) {
	switch {
	case m.Verdict.Status == 0 && a.level < termKill:
		a.escalate.start(a.now + a.Grace)
	case a.level == letRun: // the coordinator's stop was ignored, as it crossed a signal
		a.stopAlone("other ranks")
	}
	a.status, a.final, a.next = m.Verdict.Status, m.Next == nil, m.Next
	a.phase = cleaning
	if a.cleanup.step == released { // a verdict between attempts has yet to be written
		a.cleanup = cleanup{signal: a.cleanup.signal}
	}
}

// clean takes the next step, if it is time.
func (a *agent) clean() {
	c := &a.cleanup
	switch {
	case a.phase != cleaning:
	case c.step == awaitingWorkers && a.left == 0:
		c.step, c.began, c.since = sweeping, a.now, a.now
		a.do(Sweep{})
	case c.sweep.fires(a.now):
		a.do(Sweep{c.sent})
	case c.step != released || !a.alone:
	case a.cancelAfter > 0:
		a.linger = timer{a.now + a.cancelAfter, true}
		a.cancelAfter, a.end.CancelStep = 0, true
	case !a.linger.on:
		a.phase, a.end.Status = finished, a.status
		a.do(a.end)
	}
}

func (a *agent) swept(e Swept) {
	c := &a.cleanup
	if a.phase != cleaning || c.step != sweeping {
		return
	}
	pause := min(max((a.now-c.began)/4, time.Millisecond), 100*time.Millisecond)
	switch {
	case len(a.forwards) > 0: // the leftovers may have yet to get the signal
	case e.Leftovers:
		if a.endLeftovers(e) {
			pause = 0
		}
	case a.contest != nil:
		c.since = a.now
	case e.Output > 0 && a.outputMoves(e.Output):
	default:
		if e.Output > 0 {
			a.do(Notice{Kind: OutputDiscarded})
		}
		c.step = released
		a.do(Release{})
		a.report(Message{Clean: &cleanMessage{c.unkillable}})
		return
	}
	c.sweep.start(a.now + pause)
}

// endLeftovers reports whether there is a new signal to send.
func (a *agent) endLeftovers(e Swept) bool {
	c := &a.cleanup
	waited := a.now - c.since
	switch {
	case c.sent == KILL && waited >= killLimit:
		a.do(Notice{Kind: Unkillable})
		a.do(Abandon{})
		c.since, c.unkillable = a.now, true
		return false
	case c.sent == KILL:
		return false
	case a.interrupts > 1 || c.sent == TERM && waited >= a.Grace:
		c.sent = KILL
	case c.sent == TERM:
		return false
	case e.Saving && a.level < termKill:
		if !c.said && a.now-c.began >= waitForOwnSignal {
			c.said = true
			a.do(Notice{Kind: AwaitingLeftovers, Signal: a.signal.signal})
		}
		c.since = a.now
		return false
	case e.Filters && waited < max(a.Grace, Patience):
		return false
	default:
		if e.Filters {
			a.do(Notice{Kind: FilterStopped})
		}
		c.sent = TERM
	}
	c.since = a.now
	return true
}

func (a *agent) outputMoves(pending int) bool {
	c := &a.cleanup
	if pending != c.output {
		c.output, c.since = pending, a.now
	}
	limit := max(a.Grace, Patience)
	if c.signal != 0 || a.signal.active(a.now) && !a.signal.signal.IsWarning() {
		limit = impatience
	}
	return a.now-c.since < limit
}
