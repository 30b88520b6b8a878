package control

// After the verdict, a supervisor ends what is left, in this order:
//
//  1. Processes that only serve get the grace period to leave by themselves.
//  2. If an outside signal killed a wrapper script, the trainer below it is
//     awaited, as the worker itself would have been.
//  3. Filters, such as the gzip of `> >(gzip >out.gz)`, get to finish.
//  4. After a success, so does a child that is still writing, such as the copy of a checkpoint; see writers.go.
//  5. Other leftovers get TERM, and KILL after the grace period.
//  6. The output is written, for as long as somebody takes it.
//  7. Before a restart, the GPUs' memory gets time to be freed.
//
// The kernel announces none of this, so the supervisor looks again and again.

import (
	"cmp"
	"time"
)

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
	writing
}

func (s *supervisor) conclude(m verdictMessage) {
	switch {
	case m.Verdict.Status == 0 && s.level < termKill:
		s.escalate.start(s.now + s.Grace)
	case s.level == letRun: // the coordinator's stop was ignored, as it crossed a signal
		s.stopAlone("other ranks")
	}
	s.status, s.final, s.next = m.Verdict.Status, m.Next == nil, m.Next
	s.phase = cleaning
	if s.cleanup.step == released { // a verdict between attempts has yet to be written
		s.cleanup = cleanup{signal: s.cleanup.signal}
	}
}

// clean takes the next step, if it is time.
func (s *supervisor) clean() {
	c := &s.cleanup
	switch {
	case s.phase != cleaning:
	case c.step == awaitingWorkers && s.left == 0:
		c.step, c.began, c.since = sweeping, s.now, s.now
		s.do(Sweep{})
	case c.sweep.fires(s.now):
		s.do(Sweep{c.sent})
	case c.step == released && s.alone && s.status == 0 && s.spoiled != "" && s.next == nil: // the coordinator was lost before it could say so
		s.status = StatusOwn
		s.tell(s.attempt, spoiled(s.spoiled))
		fallthrough
	case c.step == released && s.alone:
		if s.leave(s.status) {
			s.phase = finished
		}
	}
}

func (s *supervisor) swept(e Swept) {
	c := &s.cleanup
	if s.phase != cleaning || c.step != sweeping {
		return
	}
	pause := min(max((s.now-c.began)/4, time.Millisecond), 100*time.Millisecond)
	if s.end.saving {
		e.Output++
	}
	switch {
	case len(s.forwards) > 0: // the leftovers may have yet to get the signal
	case e.Leftovers:
		if s.endLeftovers(e) {
			pause = 0
		}
	case s.end.turn.on:
		c.since = s.now
	case e.Output > 0 && s.outputMoves(e.Output):
	case s.awaitsMemory():
		return
	default:
		if e.Output > 0 {
			s.do(Notice{Kind: OutputDiscarded})
		}
		if e.Unwritten {
			e.LostOutput = cmp.Or(e.LostOutput, "nothing reads it")
		}
		if e.LostOutput != "" {
			s.spoiled = "its standard output on " + s.Node + " is not complete: " + e.LostOutput
		}
		c.step, s.end.saving = released, false
		s.do(Release{})
		s.tellUntold() // --log-dir does not answer
		s.report(Message{Clean: &cleanMessage{c.unkillable, s.spoiled}})
		return
	}
	c.sweep.start(s.now + pause)
}

// endLeftovers reports whether there is a new signal to send.
func (s *supervisor) endLeftovers(e Swept) bool {
	c := &s.cleanup
	waited := s.now - c.since
	c.noteWriters(e.Writers, s.now)
	switch {
	case c.sent == KILL && waited >= killLimit:
		s.do(Notice{Kind: Unkillable})
		s.do(Abandon{})
		c.since, c.unkillable = s.now, true
		return false
	case c.sent == KILL:
		return false
	case s.interrupts > 1 || c.sent == TERM && waited >= s.Grace:
		c.sent = KILL
	case c.sent == TERM:
		return false
	case e.Saving && s.level < termKill:
		if !c.said && s.now-c.began >= signalSpread {
			c.said = true
			s.do(Notice{Kind: AwaitingLeftovers, Signal: s.signal.signal})
		}
		c.since = s.now
		return false
	case e.Filters && waited < max(s.Grace, Patience):
		return false
	case s.mayBeWriting() && waited < max(s.Grace, watchForWriter):
		if !c.said && waited >= firstProgress {
			c.said = true
			s.do(Notice{Kind: AwaitingWriter, Who: c.last.Name})
		}
		return false
	default:
		if e.Filters {
			s.do(Notice{Kind: FilterStopped})
		}
		c.sent = TERM
	}
	first := c.sent == TERM || s.interrupts > 1 // else it has had its TERM already
	if first && s.status == 0 && s.spoiled == "" {
		s.judgeWriters()
	}
	c.since = s.now
	return true
}

func (s *supervisor) outputMoves(pending int) bool {
	c := &s.cleanup
	if pending != c.output {
		c.output, c.since = pending, s.now
	}
	limit := max(s.Grace, Patience)
	if c.signal != 0 || s.signal.active(s.now) && !s.signal.signal.IsWarning() {
		limit = impatience
	}
	return s.now-c.since < limit
}
