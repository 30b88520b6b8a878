package control

// A task's supervisor: it starts and stops the task's workers as the coordinator
// says, and tells it how they end. cleanup.go has what follows the verdict.

import (
	"time"

	"github.com/rankshim/rankshim/internal/start/roster"
)

// killLimit is how long a process may outlive KILL, stuck in a driver.
const killLimit = 10 * time.Second

type supervisor struct {
	*shared
	phase       phase
	coordinator roster.Coordinator
	ownAttempt

	signals    int // from outside, in the whole job
	interrupts int
	direct     recentSignal // the last that was not relayed
	forwards   []delayed

	// What the last verdict said.
	status int
	final  bool
	next   *Attempt

	spoiled string // see cleanMessage
	alone   bool   // the coordinator has finished, or is lost
}

// ownAttempt lasts for one attempt.
type ownAttempt struct {
	attempt Attempt
	plan    roster.TaskPlan
	claim   Claim
	running []bool // by worker
	left    int
	failed  bool // a worker has
	stalled bool // see noteProgress

	failedChore Did
	choreDue    timer // see did

	signal   recentSignal
	level    stopLevel
	escalate timer // to the next level, or at the last to giving up
	watch    watch
	gpus     GPUs  // the last answer
	freeBy   timer // their memory
	cleanup  cleanup
}

type delayed struct {
	signal Signal
	due    time.Duration
}

func (s *supervisor) step(event Event) {
	if s.phase == finished {
		return
	}
	switch e := event.(type) {
	case Received:
		if e.From == s.coordinator.Task && !s.alone {
			s.receive(e.Message)
		}
	case Lost:
		if e.Task == s.coordinator.Task && !s.alone {
			s.loseCoordinator(e.Loss)
		}
	case Signalled:
		s.direct = recentSignal{e.Signal, s.now + 3*signalSpread}
		if e.Signal == INT {
			s.interrupts++
		}
		s.signalled(e.Signal, e.Signal == INT && s.interrupts > 1)
	case Claimed:
		s.report(Message{Ready: &readyMessage{Ports: e.Ports, Err: e.Err}})
	case Did:
		s.did(e)
	case GPUs:
		s.heardGPUs(e)
	case Witnessed:
		s.forward(e)
	case Looked:
		s.looked(e)
	case Ending:
		s.exited(e)
	case Swept:
		s.swept(e)
	case Warned:
		s.report(Message{Warned: &e})
		if s.alone && s.Task == s.coordinator.Deputy {
			s.do(Notice{Kind: Trouble, Text: e.Text})
		}
	}
	for len(s.forwards) > 0 && s.forwards[0].due <= s.now {
		s.do(Witness{s.forwards[0].signal})
		s.forwards = s.forwards[1:]
	}
	if s.watch.next.fires(s.now) && s.phase == running && s.left > 0 {
		s.do(Look{Routine})
	}
	if s.choreDue.fires(s.now) && s.phase == preparing && s.cleanup.signal == 0 {
		s.report(Message{Ready: &readyMessage{Did: s.failedChore}})
	}
	if s.escalate.fires(s.now) {
		s.escalateStop()
	}
	s.clean()
}

func (s *supervisor) deadline() time.Duration {
	if s.phase == finished {
		return never
	}
	at := earliest(s.escalate, s.cleanup.sweep, s.watch.next, s.choreDue)
	if len(s.forwards) > 0 {
		at = min(at, s.forwards[0].due)
	}
	return at
}

func (s *supervisor) report(m Message) {
	if !s.alone {
		s.send(s.coordinator.Task, m)
	}
}

func (s *supervisor) receive(m Message) {
	switch {
	case m.Prepare != nil:
		s.prepare(*m.Prepare)
	case m.Start != nil:
		s.start(*m.Start)
	case m.Stop != nil:
		// A stop that was sent before the coordinator heard of our latest signal is
		// ignored. It sends another when it does.
		crossed := m.Stop.Signals < s.signals && s.level <= await && m.Stop.How != killNow
		if !crossed || m.Stop.How == await {
			s.stopAfter(m.Stop.How, m.Stop.Look)
		}
	case m.Look != Routine && s.left > 0:
		s.do(Look{m.Look})
	case m.AskGPUs:
		s.do(AskGPUs{})
	case m.Relay != 0 && (s.direct.signal != m.Relay || !s.direct.active(s.now)):
		s.signalled(m.Relay, false) // after a second INT, the coordinator tells us to kill
	case m.Notice != nil:
		s.do(*m.Notice)
	case m.Verdict != nil:
		if m.Verdict.Echo {
			m.Verdict.Verdict.Report = m.Verdict.Report
			s.do(Tell{m.Verdict.Attempt, m.Verdict.Verdict})
		}
		s.conclude(*m.Verdict)
	case m.Finish:
		s.alone, s.end.warned = true, s.end.warned && s.Job != nil // the coordinator has seen to that
		if s.next != nil {                                         // the job goes on in a new step, so srun should report no failure
			s.status = 0
		}
	}
}

func (s *supervisor) prepare(m prepareMessage) {
	unheard := s.cleanup.signal
	s.phase, s.next, s.coordinator = preparing, nil, m.Coordinator
	s.ownAttempt = ownAttempt{attempt: m.Attempt, plan: m.Plan, claim: Claim{!m.First, m.Attempt, m.Plan}}
	s.cleanup.signal = unheard
	switch {
	case m.Chore == "":
		s.report(Message{Ready: new(readyMessage)})
	case m.Chore != claimPorts:
		s.do(Do{m.Chore})
	case m.First && s.MaxRestarts > 0 && !s.Exec:
		s.do(AskGPUs{First: true})
	default:
		s.do(s.claim)
	}
}

// did holds a failure back for a moment. If a signal is on its way to us, the chore has
// probably had it first, and its failure says nothing about the node.
func (s *supervisor) did(e Did) {
	s.failedChore = e
	switch {
	case e.How == "":
		s.report(Message{Ready: &readyMessage{Did: e}})
	case e.Signal != 0:
		s.choreDue.start(s.now + signalSpread)
	default:
		s.choreDue.start(s.now + signalSkew)
	}
}

func (s *supervisor) start(m startMessage) {
	s.silence.patient = m.Patient
	start := Start{s.attempt, s.plan, m.Ports, m.Checkpoint}
	if sig := s.cleanup.signal; s.Exec && sig != 0 {
		s.phase = finished
		s.do(Release{})
		s.tell(s.attempt, failure(Exit{Name: "rankshim", Node: s.Node}.with(128+int(sig),
			"got "+sig.String()+" before the trainer had started")))
		s.do(Finish{Status: 128 + int(sig)})
		return
	} else if s.Exec {
		s.phase = finished
		s.do(Exec{start})
		return
	}
	s.phase = running
	if sig := s.cleanup.signal; sig != 0 {
		for worker, p := range s.plan.Processes {
			exit := identify(p, s.Node).with(128+int(sig), HowNotStarted+sig.String()+" came first")
			s.report(Message{Exited: &Ending{Worker: worker, Kind: cancelled, Exit: exit}})
		}
		return
	}
	s.left, s.running = len(s.plan.Processes), make([]bool, len(s.plan.Processes))
	for worker := range s.running {
		s.running[worker] = true
	}
	if s.left > 0 {
		s.do(Spawn{start})
		s.watch.next.start(s.now + s.lookPeriod())
	}
}

func (s *supervisor) signalled(sig Signal, force bool) {
	s.signals++
	s.report(Message{Signal: &signalMessage{Signal: sig, Late: s.level > await, Force: force}})
	s.signal.note(sig, s.now, &s.Config)
	s.end.linger = timer{}
	if sig.endsJob() || !s.final && !s.alone && s.Job == nil {
		s.noteForRequeue(sig) // in case it is the deputy
	}
	if s.phase != running {
		s.cleanup.signal = sig
	}
	if force {
		s.stop(killNow)
	} else if s.running != nil {
		s.forwards = append(s.forwards, delayed{sig, s.now + signalSkew})
	}
}

// forward sees that each worker has a signal once. Workers have sessions of their
// own, so a terminal and mpirun reach them only through us.
func (s *supervisor) forward(e Witnessed) {
	switch sig := e.Signal; {
	case sig.IsWarning() && s.SaveSignal != 0 && sig != s.SaveSignal: // they ignore the warning itself
		s.do(Forward{s.SaveSignal, Trainers})
	case e.ByAll:
		s.do(Forward{sig, Nobody})
	case sig == TERM: // a trainer that is saving still needs its loader
		s.do(Forward{sig, Trainers})
	case sig.IsWarning(): // a trainer may save and go on, so its wrapper must live
		s.do(Forward{sig, Handlers})
	default:
		s.do(Forward{sig, Groups})
	}
}

func (s *supervisor) stop(level stopLevel) { s.stopAfter(level, Routine) }

// stopAfter takes a last look before the TERM, unless its purpose is Routine.
func (s *supervisor) stopAfter(level stopLevel, look Purpose) {
	if level <= s.level {
		return
	}
	s.level = level
	switch {
	case s.left == 0 || level == await:
	case level == killNow:
		s.watch.termDue = false
		s.do(Stop{KILL})
		s.escalate = timer{s.now + killLimit, true}
	case look != Routine:
		s.watch.termDue = true
		s.do(Look{look})
		s.escalate = timer{s.now + lookLimit, true}
	default:
		s.terminate()
	}
}

func (s *supervisor) terminate() {
	s.watch.termDue = false
	s.do(Stop{TERM})
	s.escalate = timer{s.now + s.Grace, true}
}

func (s *supervisor) escalateStop() {
	if s.watch.termDue {
		s.terminate()
		return
	}
	if s.level < killNow {
		s.stop(max(s.level+1, termKill))
		return
	}
	if stuck := s.unfinished(); stuck != nil {
		s.do(Notice{Kind: Unkillable, Who: roster.Names(stuck)})
		s.do(Abandon{})
		s.cleanup.unkillable = true
	}
	for worker, running := range s.running {
		if running {
			s.ended(Ending{Worker: worker, Kind: unkillable, Exit: identify(s.plan.Processes[worker], s.Node)})
		}
	}
}

func (s *supervisor) unfinished() (processes []roster.Process) {
	for worker, running := range s.running {
		if running {
			processes = append(processes, s.plan.Processes[worker])
		}
	}
	return processes
}
