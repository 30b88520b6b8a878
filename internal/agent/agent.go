// Package agent connects package control to the world. Its one loop turns
// messages, signals, exits and time into events, and carries out the actions that
// control answers with. It owns the timers, the signals and the port claims.
package agent

import (
	"encoding/json"
	"errors"
	"os"
	"runtime/debug"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rankshim/rankshim/internal/hang/status"
	"github.com/rankshim/rankshim/internal/start/discover"
	"github.com/rankshim/rankshim/internal/start/spec"
	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/internal/supervise/workers"
	"github.com/rankshim/rankshim/internal/sys/port"
	"github.com/rankshim/rankshim/internal/sys/slurm"
	"github.com/rankshim/rankshim/rendezvous"
)

// slurmSkew is how far apart a step's processes may get a signal from Slurm.
const slurmSkew = 50 * time.Millisecond

// Text puts what control has to say into words. An empty text is not printed.
type Text struct {
	Verdict func(control.Attempt, control.Verdict) string
	Notice  func(control.Notice) string
	Trace   func(step string) // prints, under --verbose
}

// Tell prints warnings or notes with say.
func (t Text) Tell(say func(string), kind control.NoticeKind, texts []string) {
	for _, plain := range texts {
		if text := t.Notice(control.Notice{Kind: kind, Text: plain}); text != "" {
			say(text)
		}
	}
}

// Outcome is how a task's part ends: with a status, or with a trainer to become.
type Outcome struct {
	control.Finish
	Exec *spec.Placement
}

type loop struct {
	Joiner
	*Joined
	spec       *spec.Spec
	task       *control.Task
	out        *workers.Output     // nil if the task will exec
	supervisor *workers.Supervisor // nil if the task will exec, and in a driver
	mpi        *discover.MPIUse
	watch      atomic.Pointer[watch] // nil between attempts
	input      input
	stopCheck  func()

	clock   clock
	queue   []control.Event    // answers to actions that finish at once
	answers chan control.Event // answers to actions that run in the background
	outcome *Outcome
}

// Run sees the task through the rest of the job. It must be called from the main thread.
func (j Joiner) Run(spec *spec.Spec, joined *Joined, startup *Startup) (Outcome, error) {
	if !spec.Supervised() || spec.Check {
		signals, stop := startup.passOn()
		defer stop()
		return j.run(spec, joined, inputs{signals: signals}, nil, nil)
	}
	debug.SetGCPercent(25) // the samples are garbage, and memory matters more than this CPU time
	port.CloseOnExec()
	supervisor, err := workers.New(workers.NewOutput(max(spec.Grace, control.Patience), spec.ID.Size > 1))
	if err != nil {
		return Outcome{}, err
	}
	defer supervisor.Close()
	defer supervisor.Flush(100 * time.Millisecond)
	j.Say = supervisor.Say
	outcome, err := j.run(spec, joined, inputs{signals: startup.handOver(true), changed: supervisor.Changed}, supervisor.Output, supervisor)
	if outcome.CancelStep {
		// If it fails, Slurm ends the step when it finds the node down.
		_, _ = slurm.Run("scancel", spec.Outline().Step)
	}
	return outcome, err
}

func (j Joiner) run(spec *spec.Spec, joined *Joined, in inputs, out *workers.Output, supervisor *workers.Supervisor) (Outcome, error) {
	l := &loop{
		Joiner: j, Joined: joined, spec: spec, out: out, supervisor: supervisor,
		stopCheck: func() {}, clock: clock{last: time.Now()}, answers: make(chan control.Event, 2),
	}
	defer l.hangUp()
	in.fromCoordinator = joined.group.ToHost.Receive()
	if joined.job != nil {
		in.fromTasks = joined.group.ToMembers.Receive()
	}
	if out != nil {
		in.events = out.Events
		makeRunDir(l.runDir(), l.job != nil)
	}
	if l.job != nil && !l.resumed {
		l.record(control.Record{Event: "launch", Command: spec.Argv})
	}
	if supervisor != nil {
		l.keepConfig()
		l.takePMI()
		defer status.Serve(l.status)()
	}
	if supervisor != nil && l.remoteInput() {
		go discardInput()
	}
	var actions []control.Action
	l.task, actions = control.NewTask(l.config())
	l.perform(actions)
	alarm := time.NewTimer(0)
	for l.outcome == nil {
		event := l.next(in, alarm)
		if gap := l.clock.advance(); gap > 0 {
			l.watch.Load().forget()
			l.perform(l.task.Step(l.clock.now, control.Thawed{After: gap}))
		}
		l.perform(l.task.Step(l.clock.now, event))
	}
	return *l.outcome, nil
}

func (l *loop) config() control.Config {
	s := l.spec
	cfg := control.Config{
		Task: s.ID.Rank, Node: s.ID.Node, FirstOnNode: l.group.LocalRank == 0, Assignment: l.assignment, Job: l.job, First: l.first,
		Grace: s.Grace, NodeTimeout: s.NodeTimeout, HangTimeout: s.HangTimeout, MaxRestarts: s.MaxRestarts,
		Before: s.Before != nil, RunsBefore: s.Before != nil && l.group.LocalRank == 0 && !l.checked, Timeout: s.Timeout,
		Requeue: s.Requeue, Records: l.runDir() != "", SeparateLogs: s.Traits.SeparateLogs, Exec: l.out == nil,
		OwnsStep: s.Traits.SlurmStep && l.out != nil, Wrapped: s.Env.Get("SLURM_TASK_PID") != strconv.Itoa(os.Getpid()), Driven: l.Point != nil,
	}
	if s.Env.Get("SLURM_JOB_ID") != "" {
		cfg.SignalSkew = slurmSkew
	}
	if d := l.driver; d != nil {
		cfg.Pool, cfg.Wait = d.pool, time.Until(d.fenced)
	}
	return cfg
}

func (l *loop) runDir() string {
	if l.out == nil {
		return ""
	}
	return l.spec.RunDir(l.Placement.RunID)
}

func (l *loop) record(r control.Record) { record(l.out, l.runDir(), r) }

// inputs that a task does not have are nil.
type inputs struct {
	fromCoordinator, fromTasks <-chan rendezvous.Message
	signals, changed           <-chan os.Signal
	events                     <-chan control.Event
}

// next waits for the next event.
func (l *loop) next(in inputs, alarm *time.Timer) control.Event {
	if len(l.queue) > 0 {
		event := l.queue[0]
		l.queue = l.queue[1:]
		return event
	}
	wait := clockTick
	if at, ok := l.task.Deadline(); ok {
		wait = min(wait, at-l.clock.now)
	}
	alarm.Reset(wait)
	if len(in.signals) > 0 { // before any exit that it has caused
		return l.signalEvent((<-in.signals).(syscall.Signal))
	}
	select {
	case sig := <-in.signals:
		return l.signalEvent(sig.(syscall.Signal))
	case m := <-in.fromCoordinator:
		if !l.takeInput(m.Data) {
			return l.messageEvent(m)
		}
	case m := <-in.fromTasks:
		if !l.routeInput(m.Rank, m.Data) {
			return l.messageEvent(m)
		}
	case event := <-l.answers:
		return event
	case event := <-in.events:
		if e, ok := event.(control.Exited); ok {
			e.UsedMPI = l.mpi.Used()
			l.watch.Load().drop(e.Worker)
			return e
		}
		return event
	case e := <-l.watch.Load().answers():
		e.UsedMPI = l.mpi.Used()
		return e
	case <-in.changed:
		l.supervisor.Reap()
	case <-alarm.C:
	}
	return control.Tick{}
}

func (l *loop) messageEvent(m rendezvous.Message) control.Event {
	var message control.Message
	switch {
	case m.Rank == l.spec.ID.Rank: // control delivers these itself
		return control.Tick{}
	case errors.Is(m.Err, rendezvous.ErrSilent):
		return control.Lost{Task: m.Rank, Loss: control.Silent}
	case errors.Is(m.Err, rendezvous.ErrDropped):
		return control.Lost{Task: m.Rank, Loss: control.Dropped}
	case m.Err != nil || json.Unmarshal(m.Data, &message) != nil:
		return control.Lost{Task: m.Rank, Loss: control.Closed}
	}
	return control.Received{From: m.Rank, Message: message}
}

func (l *loop) perform(actions []control.Action) {
	for _, action := range actions {
		switch a := action.(type) {
		case control.Send:
			l.send(a)
		case control.Claim:
			l.queue = append(l.queue, l.claim(a))
		case control.Check:
			l.check()
		case control.Requeue:
			go func() {
				done, text := slurm.Own().Requeue(a.AfterTERM)
				l.answers <- control.Requeued{Done: done, Text: text}
			}()
		case control.Record:
			l.record(a)
		case control.Spawn:
			l.spawn(a.Start)
		case control.Exec:
			p := l.placement(a.Start)
			l.outcome = &Outcome{Exec: &p}
		case control.Forward:
			l.supervisor.Forward(syscall.Signal(a.Signal), a.Always)
		case control.Stop:
			l.mpi.Used() // while their connections are open
			l.supervisor.Stop(syscall.Signal(a.Signal))
		case control.Look:
			l.look(a.Purpose)
		case control.Sweep:
			l.queue = append(l.queue, l.sweep(a))
		case control.Abandon:
			l.supervisor.Abandon()
		case control.Release:
			l.release()
		case control.Tell:
			l.say(l.Text.Verdict(a.Attempt, a.Verdict))
		case control.Save:
			l.save(a)
		case control.Notice:
			l.say(l.Text.Notice(a))
		case control.Finish:
			l.outcome = &Outcome{Finish: a}
		}
	}
}

func (l *loop) say(text string) {
	if text != "" {
		l.Say(text)
	}
}

func (l *loop) send(a control.Send) {
	data, _ := json.Marshal(a.Message)
	switch {
	case l.job == nil:
		l.group.ToHost.Send(data)
	case a.To == control.Everybody:
		l.group.ToMembers.Send(data)
	default:
		l.group.ToMembers.SendTo(a.To, data)
	}
}

func (l *loop) sweep(a control.Sweep) control.Swept {
	l.stopCheck()
	switch {
	case l.supervisor != nil:
		return l.supervisor.Sweep(syscall.Signal(a.Signal))
	case l.out != nil:
		return control.Swept{Output: l.out.Pending()}
	}
	return control.Swept{}
}

func (l *loop) release() {
	if l.supervisor != nil {
		l.supervisor.Release()
		l.watch.Store(nil)
	} else if l.out != nil {
		l.out.Discard()
	}
	port.Release()
}

// hangUp closes both links at once, since each waits for the other.
func (l *loop) hangUp() {
	var closing sync.WaitGroup
	closing.Go(l.group.ToHost.Close)
	if l.job != nil {
		l.group.ToMembers.Close()
	}
	closing.Wait()
}
