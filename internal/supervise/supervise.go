// Package supervise is for a task that stays after the rendezvous: to run checks,
// to exchange ports, or to supervise workers. Its one loop turns messages, signals,
// exits and time into events for package control, and carries out the actions that
// come back. It decides nothing itself.
package supervise

import (
	"errors"
	"os"
	"os/signal"
	"runtime/debug"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rankshim/rankshim/internal/hang/status"
	"github.com/rankshim/rankshim/internal/start"
	"github.com/rankshim/rankshim/internal/start/discover"
	"github.com/rankshim/rankshim/internal/start/spec"
	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/internal/supervise/policy"
	"github.com/rankshim/rankshim/internal/supervise/workers"
	"github.com/rankshim/rankshim/internal/sys/gpu"
	"github.com/rankshim/rankshim/internal/sys/hostlist"
	"github.com/rankshim/rankshim/internal/sys/port"
	"github.com/rankshim/rankshim/internal/sys/slurm"
	"github.com/rankshim/rankshim/rendezvous"
)

// Outcome is how a task's part ends: with a status, or with a trainer to become.
type Outcome struct {
	control.Finish
	Exec *spec.Placement
}

// Session is one process's part in a job. A manager's lasts for several steps.
type Session struct {
	*start.Launch
	text      Text
	parent    *workers.Parent
	runID     string
	recording bool                  // under --log-dir
	watch     atomic.Pointer[watch] // nil between attempts
	doing     atomic.Pointer[string]
	// jobControl has a terminal's signals, if there are workers to pass them to.
	jobControl chan os.Signal
}

// Text puts what control has to say into words. An empty text is not printed.
type Text struct {
	Verdict func(control.Attempt, control.Verdict) string
	Notice  func(control.Notice) string
}

// newSession sends the launch's messages by way of the workers' output, until close.
func newSession(l *start.Launch, text Text, shared bool) *Session {
	s := &Session{Launch: new(*l), text: text, parent: workers.New(workers.NewOutput(max(l.Grace, control.Patience), shared))}
	s.Say = s.parent.Say
	s.doing.Store(new("starting"))
	return s
}

func (s *Session) close() {
	s.parent.Flush(time.Second)
	s.parent.Close()
}

// Run sees the task through the rest of the job. It must be called from the main thread.
func Run(l *start.Launch, text Text, own *spec.Spec, joined *start.Joined) Outcome {
	s := newSession(l, text, l.ID.Size > 1)
	defer s.close()
	loop := s.newLoop(own, joined)
	s.runID = joined.Placement.RunID
	defer status.Serve(s.status)()
	port.CloseOnExec() // or a check's daemon would keep the claim
	if !loop.cfg.Exec {
		debug.SetGCPercent(25) // the samples are garbage, and memory matters more than this CPU time
		l.Signals.Supervise()
		s.jobControl = make(chan os.Signal, 8)
		signal.Notify(s.jobControl, syscall.SIGTSTP, syscall.SIGCONT, syscall.SIGWINCH)
		s.openRecord(joined.Job != nil)
		s.keepConfig(own.Config)
		loop.takePMI()
		if loop.remoteInput() {
			go discardInput()
		}
	}
	return loop.run()
}

// Abort is for a rendezvous that has failed, and has said so. Slurm may have to be
// asked to requeue the job, or to cancel a step that has lost a node.
func Abort(l *start.Launch, text Text, err error) {
	f, ok := errors.AsType[*rendezvous.Failure](err)
	if !ok || !l.Traits.SlurmStep && !l.Requeue || l.Route != nil {
		return
	}
	failed := &control.StartFailure{Status: start.Status(err)}
	if l.ID.Rank == 0 {
		failed.Signal = control.SignalOf(failed.Status)
	}
	missed, _ := hostlist.Expand(f.Nodes)
	if missed != nil && l.Traits.SlurmStep && (!f.Common || start.IsReporter(l.ID)) && slurm.Own().Reaches(l.ID.Node) {
		for _, found := range ask(missed[:min(len(missed), askAtOnce)], "") {
			if !found.Reached {
				failed.Findings = append(failed.Findings, policy.Unreachable(found.Node))
			}
		}
	}
	s := newSession(l, text, true)
	defer s.close()
	loop := s.newLoop(&spec.Spec{Task: l.Task}, new(start.Joined))
	loop.cfg.Failed, loop.cfg.Requeue = failed, l.Requeue && l.ID.Rank == 0
	loop.run()
}

// A loop lasts for one step.
type loop struct {
	*Session
	*start.Joined
	spec *spec.Spec
	cfg  control.Config

	task        *control.Task
	links       links
	mpi         *discover.MPIUse
	input       input
	stopCommand func()
	abortStart  func(control.Ending) // nil unless the workers are being built
	leased      bool                 // see renewLease
	gpus        gpu.Health

	clock   clock
	queue   []control.Event    // answers to actions that finish at once
	answers chan control.Event // answers to actions that run in the background
	resumed chan func()        // see aside
	outcome *Outcome
}

func (s *Session) newLoop(own *spec.Spec, joined *start.Joined) *loop {
	l := &loop{
		Session: s, Joined: joined, spec: own, links: newLinks(joined.Group),
		stopCommand: func() {}, answers: make(chan control.Event, 8), resumed: make(chan func()),
	}
	l.cfg = control.Config{
		Task: own.ID.Rank, Node: own.ID.Node, Coordinator: joined.Coordinator, Job: joined.Job,

		Before: s.Before != nil, HealthCheck: s.HealthCheck != nil, Checkpoint: s.Checkpoint != "", Timeout: s.Timeout,
		Grace: s.Grace, NodeTimeout: s.NodeTimeout, Patient: !s.Given("node-timeout"), HangTimeout: s.HangTimeout,
		MaxRestarts: s.MaxRestarts, Requeue: s.Requeue && !s.Check, Requeues: slurm.Own().Requeues, SaveSignal: control.Signal(s.SaveSignal),

		Exec:         !s.Supervised() || s.Check,
		Managed:      s.Route != nil,
		SeparateLogs: own.Traits.SeparateLogs,
		InSlurm:      s.Env.Get("SLURM_JOB_ID") != "",
		OwnsStep:     own.Traits.SlurmStep,
		Wrapped:      s.Env.Get("SLURM_TASK_PID") != strconv.Itoa(os.Getpid()),
	}
	if joined.Group != nil {
		l.cfg.FirstOnNode, l.cfg.Fence = joined.Group.LocalRank == 0, joined.Group.ToHost.Fence()
	}
	return l
}

func (l *loop) run() Outcome {
	var actions []control.Action
	coordinates := l.Job != nil || l.cfg.Failed != nil && l.cfg.Requeue
	if coordinates && l.cfg.Past == nil {
		l.cfg.Recalled = l.recall()
	}
	l.clock.last = time.Now()
	l.task, actions = control.NewTask(l.cfg)
	l.perform(actions)
	for alarm := time.NewTimer(0); l.outcome == nil; {
		event := l.next(alarm)
		if l.clock.advance() {
			l.watch.Load().forget()
			l.perform(l.task.Step(l.clock.now, control.Thawed{}))
		}
		l.perform(l.task.Step(l.clock.now, event))
	}
	if coordinates {
		l.forget(l.outcome.Finish)
	}
	var interrupted <-chan struct{}
	if l.outcome.Exec != nil { // a frozen peer must not put off a signal
		interrupted = l.Signals.Context.Done()
	}
	l.links.close(interrupted)
	if l.outcome.CancelStep {
		l.parent.Flush(time.Second)
		_, _ = slurm.Run("scancel", l.Step()) // if it fails, Slurm ends the step when it finds the node down
	}
	return *l.outcome
}

// next waits for the next event.
func (l *loop) next(alarm *time.Timer) control.Event {
	if len(l.queue) > 0 {
		event := l.queue[0]
		l.queue = l.queue[1:]
		return event
	}
	wait := min(clockTick, l.renewLease())
	if at, ok := l.task.Deadline(); ok {
		wait = min(wait, at-l.clock.now)
	}
	alarm.Reset(wait)
	if len(l.Signals.C) > 0 { // before any exit that it has caused
		return control.Signalled{Signal: control.Signal(<-l.Signals.C)}
	}
	select {
	case sig := <-l.Signals.C:
		return control.Signalled{Signal: control.Signal(sig)}
	case sig := <-l.jobControl:
		l.passOn(sig.(syscall.Signal))
	case m := <-l.links.fromCoordinator:
		if !l.takeInput(m.Data) {
			return l.messageEvent(m)
		}
	case m := <-l.links.fromTasks:
		if !l.routeInput(m.Rank, m.Data) {
			return l.messageEvent(m)
		}
	case event := <-l.answers:
		return event
	case trouble := <-l.parent.Troubles:
		return trouble
	case then := <-l.resumed:
		then()
	case e := <-l.parent.Exits:
		l.watch.Load().drop(e.Worker)
		e.UsedMPI = l.mpi.Used()
		return e
	case e := <-l.watch.Load().answers():
		e.UsedMPI = l.mpi.Used()
		return e
	case <-l.parent.Changed:
		l.parent.Reap()
	case <-alarm.C:
	}
	return control.Tick{}
}

// passOn deals with a terminal's job control, which decides nothing.
func (l *loop) passOn(sig syscall.Signal) {
	if sig == syscall.SIGTSTP { // the kernel discards TSTP for a group that has no terminal
		l.parent.SignalAll(syscall.SIGSTOP)
		l.parent.Lease(0)
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
		return
	}
	if sig == syscall.SIGCONT {
		l.watch.Load().forget()
	}
	l.parent.SignalAll(sig)
}

func (l *loop) perform(actions []control.Action) {
	for _, action := range actions {
		l.noteDoing(action)
		switch a := action.(type) {
		case control.Send:
			l.send(a)
		case control.GiveUp:
			l.links.giveUp(a.Task)
		case control.Claim:
			l.queue = append(l.queue, l.claim(a))
		case control.Do:
			l.doChore(a.Chore)
		case control.AskGPUs:
			go l.askGPUs(a.First)
		case control.Review:
			go l.review()
		case control.Requeue:
			go l.requeue(a)
		case control.Record:
			l.record(a)
		case control.Spawn:
			l.spawn(a.Start)
		case control.Exec:
			l.outcome = &Outcome{Exec: new(l.placement(a.Start))}
		case control.Witness:
			l.queue = append(l.queue, control.Witnessed{Signal: a.Signal, ByAll: l.parent.Witnessed(syscall.Signal(a.Signal))})
		case control.Forward:
			l.forward(a)
		case control.Stop:
			l.mpi.Used() // while their connections are open
			if !l.stopsStart(a.Signal, a.Signal) {
				l.parent.Stop(syscall.Signal(a.Signal))
			}
		case control.Look:
			l.look(a.Purpose)
		case control.Sweep:
			l.stopCommand()
			l.queue = append(l.queue, l.parent.Sweep(syscall.Signal(a.Signal)))
		case control.Abandon:
			l.parent.Abandon()
		case control.Release:
			l.parent.Release()
			l.watch.Store(nil)
			port.Release()
		case control.Tell:
			l.Say(l.text.Verdict(a.Attempt, a.Verdict))
		case control.Save:
			l.save(a)
		case control.Notice:
			if text := l.text.Notice(a); text != "" {
				l.Say(text)
			}
		case control.Finish:
			l.outcome = &Outcome{Finish: a}
		}
	}
}
