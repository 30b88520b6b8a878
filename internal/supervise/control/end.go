package control

// How a job ends, whoever ends it: the coordinator, or its deputy if it is lost.
// The verdict is saved, told and recorded. Once nothing runs, the job is requeued if
// it was warned, and its step is cancelled if srun would wait for a lost node.
//
// When a connection falls silent, neither end knows which is cut off, and each
// comes to a verdict. The first file stands, and its author alone records it. So
// whoever can see more saves sooner.

import "time"

const (
	// How long each waits after a silence. A coordinator that has lost every other
	// node is probably the one that is cut off.
	coordinatorTurn = 2 * time.Second
	deputyTurn      = 5 * time.Second
	isolatedTurn    = 8 * time.Second
	// saveLimit is how long a verdict waits to learn whether its file was the first.
	saveLimit = 2 * time.Second

	// When a node is lost, srun waits until Slurm finds so too, minutes later. So
	// the step is cancelled, but not before it has had time to end by itself.
	cancelAfterClose   = 3 * time.Second
	cancelAfterSilence = 10 * time.Second
)

type jobEnd struct {
	Finish
	saving      *Save // the verdict, until it is told
	turn        timer // to save it
	limit       timer // to tell it in any case
	uncontested bool
	// overruled says that another task has ended the job.
	overruled bool

	warned   bool // USR1 or USR2 has come, with --requeue
	warnedAt time.Duration
	ended    bool // so has a signal that may be the job's cancellation
	requeue  progress
	watching bool          // for a node that falls silent before it has hung up
	wait     time.Duration // for the other tasks, once this one is done
	linger   timer
}

type progress int

const (
	notBegun progress = iota
	begun
	done
)

func (e *jobEnd) deadline() time.Duration { return earliest(e.turn, e.limit, e.linger) }

// announce takes an attempt's verdict. Until saving is nil again, nothing may follow from it.
func (s *shared) announce(attempt Attempt, v Verdict, after time.Duration) {
	if s.end.saving = (&Save{attempt, v}); after > 0 {
		s.end.turn.start(s.now + after)
	} else {
		s.save()
	}
}

func (s *shared) save() {
	s.do(*s.end.saving)
	s.end.limit.start(s.now + saveLimit)
}

func (s *shared) stepEnd(event Event) {
	e := &s.end
	if e.turn.fires(s.now) {
		s.save()
	}
	e.linger.fires(s.now)
	due := e.limit.fires(s.now)
	switch event := event.(type) {
	case Saved:
		if !event.Taken {
			s.record(event.Attempt, event.Verdict)
		}
		if e.limit.on && e.saving.Attempt == event.Attempt { // or it is too late to act on
			due, e.overruled = true, e.overruled || event.Taken
		}
	case Requeued:
		if e.requeue = done; event.Done {
			s.do(Record{Event: "requeue", Text: event.Text})
		}
		s.do(Notice{Kind: Requeueing, Text: event.Text})
	}
	if due {
		if !e.overruled || e.uncontested || s.SeparateLogs {
			s.tell(e.saving.Attempt, e.saving.Verdict)
		}
		e.saving, e.limit = nil, timer{}
	}
}

func (s *shared) tell(attempt Attempt, v Verdict) {
	if v.Failure != nil && (s.Failed == nil || s.Pool != nil) { // else the rendezvous has told it
		s.do(Tell{attempt, v})
	}
}

func (s *shared) noteForRequeue(sig Signal) {
	s.end.ended = s.end.ended || sig.endsJob()
	if !s.end.warned && sig.IsWarning() && s.Requeue {
		s.end.warned, s.end.warnedAt = true, max(s.now-signalSpread, 0)
	}
}

// requeued asks for that if it is due, and reports whether it is out of the way.
func (s *shared) requeued() bool {
	if s.end.warned && s.end.requeue == notBegun {
		s.end.requeue = begun
		s.do(Requeue{s.end.ended, s.now - s.end.warnedAt})
	}
	return s.end.requeue != begun
}

// cancelStep leaves a step alone if a script in it may have work to do after a
// supervisor's death, which need not be its node's.
func (s *shared) cancelStep(loss Loss) {
	switch {
	case !s.OwnsStep || s.Driven || loss == Dropped:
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
