package control

// How a job ends, whoever ends it: the coordinator, or its deputy if it is lost.
// The verdict is saved, told and recorded. Once nothing runs, the job is requeued if
// it was warned, and its step is cancelled if srun would wait for a lost node.
//
// When a connection falls silent, neither end knows which is cut off, and each comes
// to a verdict. The first file stands, and its author alone tells and records it.

import (
	"cmp"
	"time"

	"github.com/rankshim/rankshim/internal/supervise/policy"
)

const (
	// How long each waits after a silence. The coordinator sees more, so it goes first.
	coordinatorTurn = 2 * time.Second
	deputyTurn      = 5 * time.Second

	// When a node is lost, srun waits until Slurm finds so too, minutes later. So
	// the step is cancelled, but not before it has had time to end by itself.
	cancelAfterClose   = 3 * time.Second
	cancelAfterSilence = 10 * time.Second
)

type jobEnd struct {
	Finish
	deputys      *Save // the deputy's verdict, until its turn
	afterSilence bool
	turn         timer
	saving       bool
	untold       *Save // until it is known whose file was first

	warned   bool // USR1 or USR2 has come, with --requeue
	warnedAt time.Duration
	ended    bool // so has a signal that may be the job's cancellation
	requeue  progress
	refusal  string        // of the requeue
	watching bool          // for a node that falls silent before it has hung up
	wait     time.Duration // for the other tasks, once this one is done
	linger   timer
}

type progress int

const (
	notBegun progress = iota
	reviewing
	begun
	done
)

func (e *jobEnd) deadline() time.Duration { return earliest(e.turn, e.linger) }

// announce tells a verdict at once, unless the other side of a silence may have saved one.
func (s *shared) announce(a Save, afterSilence bool) {
	switch {
	case a.Amends:
		s.do(Tell{a.Attempt, a.Verdict})
	case afterSilence && !s.SeparateLogs:
		s.end.untold = &a
	default:
		s.tell(a.Attempt, a.Verdict)
	}
	s.end.saving = true
	s.do(a)
}

func (s *shared) stepEnd(event Event) {
	e := &s.end
	if e.turn.fires(s.now) {
		s.announce(*e.deputys, e.afterSilence)
	}
	e.linger.fires(s.now)
	switch event := event.(type) {
	case Saved:
		e.saving = false
		if event.Taken {
			e.untold = nil
		} else {
			s.tellUntold()
			s.record(event.Save)
		}
	case Reviewed:
		s.requeue(event)
	case Requeued:
		e.requeue = done
		if event.Done {
			s.do(Record{Event: "requeue", Text: event.Text})
		}
		s.do(Notice{Kind: Requeueing, Text: event.Text})
	}
}

func (s *shared) tellUntold() {
	if a := s.end.untold; a != nil {
		s.end.untold = nil
		s.tell(a.Attempt, a.Verdict)
	}
}

func (s *shared) tell(attempt Attempt, v Verdict) {
	if v.Failure != nil && (s.Failed == nil || s.Managed) { // else the rendezvous has told it
		s.do(Tell{attempt, v})
	}
}

func (s *shared) noteForRequeue(sig Signal) {
	s.end.ended = s.end.ended || sig.endsJob()
	if !s.end.warned && sig.IsWarning() && s.Requeue {
		s.end.warned, s.end.warnedAt = true, max(s.now-signalSpread, 0)
	}
}

// requeued starts a requeue if one is due. It is true unless a requeue is still under way.
func (s *shared) requeued() bool {
	switch {
	case s.end.requeue != notBegun || !s.end.warned:
	case s.Checkpoint && s.Past != nil: // a deputy does not know the job's past
		s.end.requeue = reviewing
		s.do(Review{})
	default:
		s.requeue(Reviewed{})
	}
	return s.end.requeue == notBegun || s.end.requeue == done
}

func (s *shared) requeue(e Reviewed) {
	report := policy.Report{Outcome: policy.Over, Warned: s.end.warned, Requeues: s.Requeues, Matches: e.Matches, Reviewed: e.OK}
	d, past := policy.Next(s.rules(), *cmp.Or(s.Past, new(policy.Past)), report)
	if d.Do != policy.Requeue {
		s.end.requeue, s.end.refusal = done, d.Refusal
		return
	}
	a := Requeue{AfterTERM: s.end.ended, Warned: s.now - s.end.warnedAt}
	if e.OK {
		a.Remember = &past.Resuming
	}
	s.end.requeue, s.end.Requeueing = begun, true
	s.do(a)
}

// cancelStep leaves a step alone if a script in it may have work to do after a
// supervisor's death, which need not be its node's.
func (s *shared) cancelStep(loss Loss) {
	switch {
	case !s.OwnsStep || s.Managed || loss == Dropped:
	case loss == Silent:
		s.end.CancelStep, s.end.wait = true, max(s.end.wait, cancelAfterSilence)
	case !s.Wrapped:
		s.end.CancelStep, s.end.wait = true, max(s.end.wait, cancelAfterClose)
	}
}

// leave reports whether the task, which has nothing left to run or write, is gone.
func (s *shared) leave(status int) bool {
	e := &s.end
	if e.wait > 0 {
		e.linger, e.wait = timer{s.now + e.wait, true}, 0
	}
	if e.linger.on || e.watching || !s.requeued() {
		return false
	}
	e.Status = status
	s.do(e.Finish)
	return true
}
