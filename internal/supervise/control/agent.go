package control

// A task's agent: it starts and stops the task's workers as the coordinator
// says, and tells it how they end. cleanup.go has what follows the verdict.

import (
	"fmt"
	"time"

	"github.com/rankshim/rankshim/internal/start/plan"
)

const (
	// settle is how long Slurm may take to signal all of a step's processes.
	settle = 50 * time.Millisecond
	// killLimit is how long a process may outlive KILL, stuck in a driver.
	killLimit = 10 * time.Second
)

type agent struct {
	*shared
	phase       phase // never concluding
	coordinator *CoordinatorInfo
	agentAttempt

	signals    int // from outside, in the whole job
	interrupts int
	direct     recentSignal // the last that was not relayed
	forwards   []forward

	// What the last verdict said.
	status int
	final  bool
	next   *Attempt

	alone   bool // the coordinator has finished, or is lost
	contest *contest
	linger  timer
}

// agentAttempt lasts for one attempt.
type agentAttempt struct {
	attempt Attempt
	plan    plan.TaskPlan
	check   *Checked
	running []bool // by worker
	left    int

	spawnedAt time.Duration
	// startingUntil is how long a signal that was sent to every process may have
	// missed our youngest workers.
	startingUntil time.Duration
	signal        recentSignal
	level         stopLevel
	escalate      timer // to the next level, or at the last to giving up
	watch         watch
	cleanup       cleanup
}

type forward struct {
	Forward
	due time.Duration
}

func (a *agent) step(event Event) {
	if a.phase == finished {
		return
	}
	switch e := event.(type) {
	case Received:
		if e.From == a.coordinator.Task && !a.alone {
			a.receive(e.Message)
		}
	case Lost:
		if e.Task == a.coordinator.Task && !a.alone {
			a.loseCoordinator(e.Loss)
		}
	case Signalled:
		a.direct = recentSignal{e.Signal, a.now + relayDelay + waitForOwnSignal}
		if e.Signal == INT {
			a.interrupts++
		}
		a.signalled(e.Signal, e.Signal == INT && a.interrupts > 1)
	case Claimed:
		a.report(Message{Ready: &readyMessage{e.Ports, e.Err, a.check}})
	case Checked:
		a.checked(e)
	case Spawned:
		// Slurm lists a step's processes and then signals them, so it can miss a new
		// worker. On a busy node, each of the two may take as long as the spawn did.
		a.startingUntil = a.now + 2*(a.now-a.spawnedAt)
		a.watch.next.start(a.now + a.lookPeriod())
	case Looked:
		a.looked(e)
	case Exited:
		a.exited(e)
	case Swept:
		a.swept(e)
	case Warned:
		a.report(Message{Warned: &e})
		if a.alone && a.Task == a.coordinator.Deputy {
			a.do(Notice{Kind: Trouble, Text: e.Text})
		}
	}
	for len(a.forwards) > 0 && a.forwards[0].due <= a.now {
		a.do(a.forwards[0].Forward)
		a.forwards = a.forwards[1:]
	}
	if a.watch.next.fires(a.now) && a.phase == running && a.left > 0 {
		a.do(Look{Routine})
	}
	if a.escalate.fires(a.now) {
		a.escalateStop()
	}
	if a.contest != nil && a.contest.step(a.shared, event) {
		a.contest = nil
	}
	a.linger.fires(a.now)
	a.clean()
}

func (a *agent) deadline() time.Duration {
	if a.phase == finished {
		return never
	}
	at := min(earliest(a.escalate, a.linger, a.cleanup.sweep, a.watch.next), a.contest.deadline())
	if len(a.forwards) > 0 {
		at = min(at, a.forwards[0].due)
	}
	return at
}

func (a *agent) report(m Message) {
	if !a.alone {
		a.send(a.coordinator.Task, m)
	}
}

func (a *agent) receive(m Message) {
	switch {
	case m.Prepare != nil:
		a.coordinator = m.Prepare.Assignment.Coordinator
		a.prepare(m.Prepare.Attempt, m.Prepare.Assignment)
	case m.Start != nil:
		a.start(*m.Start)
	case m.Stop != nil:
		// A stop that was sent before the coordinator heard of our latest signal is
		// ignored. It sends another when it does.
		crossed := m.Stop.Signals < a.signals && a.level <= await && m.Stop.How != killNow
		if !crossed || m.Stop.How == await {
			a.stopAfter(m.Stop.How, m.Stop.Look)
		}
	case m.SaveStacks && a.left > 0:
		a.do(Look{ForRecord})
	case m.Relay != 0 && (a.direct.signal != m.Relay || !a.direct.active(a.now)):
		a.signalled(m.Relay, false) // after a second INT, the coordinator tells us to kill
	case m.Notice != nil:
		a.do(*m.Notice)
	case m.Verdict != nil:
		if m.Verdict.Echo {
			m.Verdict.Verdict.Report = m.Verdict.Report
			a.do(Tell{m.Verdict.Attempt, m.Verdict.Verdict})
		}
		a.conclude(*m.Verdict)
	case m.Finish:
		a.alone = true
		if a.next != nil { // the job goes on in a new step, so srun should report no failure
			a.status = 0
		}
	}
}

func (a *agent) prepare(attempt Attempt, assignment Assignment) {
	unheard := a.cleanup.signal
	a.phase, a.next = preparing, nil
	a.agentAttempt = agentAttempt{attempt: attempt, plan: assignment.TaskPlan}
	a.cleanup.signal = unheard
	if a.RunsBefore {
		a.RunsBefore = false
		a.do(Check{})
		return
	}
	a.do(Claim{attempt, a.plan})
}

func (a *agent) checked(e Checked) {
	a.check = &e
	switch {
	case a.phase != preparing:
	case e.How != "":
		a.report(Message{Ready: &readyMessage{Check: &e}})
	default:
		a.do(Claim{a.attempt, a.plan})
	}
}

func (a *agent) start(ports Ports) {
	start := Start{a.attempt, a.plan, ports}
	if sig := a.cleanup.signal; a.Exec && sig != 0 {
		a.phase = finished
		a.do(Finish{Status: 128 + int(sig)})
		return
	} else if a.Exec {
		a.phase = finished
		a.do(Exec{start})
		return
	}
	a.phase = running
	if sig := a.cleanup.signal; sig != 0 {
		for worker, p := range a.plan.Processes {
			exit := identify(p, a.Node).with(128+int(sig), HowNotStarted+sig.String()+" came first")
			a.report(Message{Exited: &ending{Worker: worker, Kind: cancelled, Exit: exit}})
		}
		return
	}
	a.left, a.running = len(a.plan.Processes), make([]bool, len(a.plan.Processes))
	for worker := range a.running {
		a.running[worker] = true
	}
	a.spawnedAt, a.startingUntil = a.now, never
	a.do(Spawn{start})
}

func (a *agent) signalled(sig Signal, force bool) {
	a.signals++
	a.report(Message{Signal: &signalMessage{Signal: sig, Late: a.level > await, Force: force}})
	a.signal.note(sig, a.now, &a.Config)
	a.linger = timer{}
	if a.phase != running {
		a.cleanup.signal = sig
	}
	if force {
		a.stop(killNow)
	} else if !a.Exec && a.Pool == nil {
		a.forwards = append(a.forwards, forward{Forward{sig, a.now <= a.startingUntil}, a.now + settle})
	}
}

func (a *agent) exited(e Exited) {
	if e.Worker >= len(a.running) || !a.running[e.Worker] {
		return
	}
	end := ending{Age: e.Age, LostPeer: lostPeer(e.Words.Error), Raised: e.Words.Raised, UsedMPI: e.UsedMPI}
	exit := identify(a.plan.Processes[e.Worker], a.Node).with(e.Status, fmt.Sprintf("exited with status %d", e.Status))
	exit.Signal, exit.GPU, exit.Log = e.Signal, e.GPU, e.Log
	switch {
	case e.Failed:
		exit.How = HowNotStarted + e.Detail
	case e.Signal != "":
		exit.How = "was killed by " + e.Signal
	}
	if e.Detail != "" && !e.Failed {
		exit.How += ": " + e.Detail
	}
	// A KILL that we did not send is a failure of its own, even after our TERM.
	if e.Sent != 0 && (e.Signal != KILL.String() || e.Sent == KILL) {
		end.Kind = stopped
	}
	// NCCL's watchdog aborts, and prints so much that its reason is cut off. So an
	// abort after a long wait counts as a timeout.
	last, seen := a.watch.last[e.Worker]
	end.TimedOut = timedOut(e.Words.Error) || e.Signal == "SIGABRT" && !end.Raised && last.Waiting() && last.Still >= time.Minute
	end.Exit = exit
	if seen && end.secondary() {
		end.Seen = &last
	}
	if end.failed() || end.Raised || end.crashed() {
		end.Exit.Stderr, end.Exit.Stdout = e.Words.Stderr, e.Words.Stdout
	}
	a.ended(e.Worker, end)
}

func (a *agent) ended(worker int, end ending) {
	a.running[worker], end.Worker = false, worker
	a.left--
	if a.phase == running {
		a.report(Message{Exited: &end})
	}
}

func (a *agent) stop(level stopLevel) { a.stopAfter(level, Routine) }

// stopAfter takes a last look before the TERM, unless its purpose is Routine.
func (a *agent) stopAfter(level stopLevel, look Purpose) {
	if level <= a.level {
		return
	}
	before := a.level
	a.level = level
	switch {
	case a.left == 0 || level == await:
	case level == killNow:
		a.watch.termDue = false
		a.do(Stop{KILL})
		a.escalate = timer{a.now + killLimit, true}
	case before == termAwait:
		a.escalate = timer{a.now + a.Grace, true}
	case level == termKill && look != Routine:
		a.watch.termDue = true
		a.do(Look{look})
		a.escalate = timer{a.now + lookLimit, true}
	default:
		a.terminate()
	}
}

func (a *agent) terminate() {
	a.watch.termDue = false
	a.do(Stop{TERM})
	if a.level == termKill {
		a.escalate = timer{a.now + a.Grace, true}
	}
}

func (a *agent) escalateStop() {
	if a.watch.termDue {
		a.terminate()
		return
	}
	if a.level < killNow {
		a.stop(max(a.level+1, termKill))
		return
	}
	if stuck := a.unfinished(); stuck != nil {
		a.do(Notice{Kind: Unkillable, Who: nameAll(stuck)})
		a.do(Abandon{})
		a.cleanup.unkillable = true
	}
	for worker, running := range a.running {
		if running {
			a.ended(worker, ending{Kind: unkillable, Exit: identify(a.plan.Processes[worker], a.Node)})
		}
	}
}

func (a *agent) unfinished() (processes []plan.Process) {
	for worker, running := range a.running {
		if running {
			processes = append(processes, a.plan.Processes[worker])
		}
	}
	return processes
}
