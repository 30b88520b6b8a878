// Package agent connects package control to the world. Its one loop turns
// messages, signals, exits and time into events, and carries out the actions that
// control answers with. It owns the timers, the signals and the port claims.
package agent

import (
	"encoding/json"
	"errors"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rankshim/rankshim/internal/control"
	"github.com/rankshim/rankshim/internal/discover"
	"github.com/rankshim/rankshim/internal/launch"
	"github.com/rankshim/rankshim/internal/port"
	"github.com/rankshim/rankshim/internal/status"
	"github.com/rankshim/rankshim/internal/supervise"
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

// Outcome is how a task's part ends: with a status, or with a trainer to become.
type Outcome struct {
	Status int
	Exec   *launch.Placement
}

type loop struct {
	Joiner
	*Joined
	spec       *launch.Spec
	task       *control.Task
	supervisor *supervise.Supervisor // nil if the task will exec
	mpi        *discover.MPIUse
	watch      atomic.Pointer[watch] // nil between attempts

	clock   clock
	queue   []control.Event // answers to actions
	outcome *Outcome
}

// Run sees the task through the rest of the job. It must be called from the main thread.
func (j Joiner) Run(spec *launch.Spec, joined *Joined, startup *Startup) (Outcome, error) {
	l := &loop{Joiner: j, Joined: joined, spec: spec, clock: clock{last: time.Now()}}
	defer l.hangUp()
	var in inputs
	if spec.Supervised() {
		debug.SetGCPercent(25) // the samples are garbage, and memory matters more than this CPU time
		port.CloseOnExec()
		var err error
		if l.supervisor, err = supervise.New(max(spec.Grace, control.Patience)); err != nil {
			return Outcome{}, err
		}
		defer l.supervisor.Close()
		defer l.supervisor.Flush(100 * time.Millisecond)
		l.Say = l.supervisor.Say
		l.takePMI()
		defer status.Serve(l.status)()
		in = inputs{signals: startup.handOver(), changed: l.supervisor.Changed, events: l.supervisor.Events}
	}
	in.fromCoordinator = joined.group.ToHost.Receive()
	if joined.job != nil {
		in.fromTasks = joined.group.ToMembers.Receive()
	}

	cfg := control.Config{
		Task: spec.ID.Rank, Node: spec.ID.Node, FirstOnNode: joined.group.LocalRank == 0, Assignment: joined.assignment, Job: joined.job,
		Grace: spec.Grace, NodeTimeout: spec.NodeTimeout, HangTimeout: spec.HangTimeout, MaxRestarts: spec.MaxRestarts,
		SeparateLogs: spec.Traits.SeparateLogs, Exec: !spec.Supervised(),
	}
	if spec.Env.Get("SLURM_JOB_ID") != "" {
		cfg.SignalSkew = slurmSkew
	}
	var actions []control.Action
	l.task, actions = control.NewTask(cfg)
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
		return l.messageEvent(m)
	case m := <-in.fromTasks:
		return l.messageEvent(m)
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
			l.queue = append(l.queue, control.Claimed{Ports: l.claim(a)})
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
			l.outcome = &Outcome{Status: a.Status}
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
	if l.supervisor == nil {
		return control.Swept{}
	}
	return l.supervisor.Sweep(syscall.Signal(a.Signal))
}

func (l *loop) release() {
	if l.supervisor != nil {
		l.supervisor.Release()
		l.watch.Store(nil)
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

const (
	clockTick = time.Second
	// A longer time between two events means that we were not running.
	suspension = 3 * clockTick
)

// clock measures the time for which this process has been running, so that no
// limit runs out during a suspension.
type clock struct {
	last time.Time
	now  time.Duration
}

// advance returns the length of the suspension that has just ended, if one has.
func (c *clock) advance() (gap time.Duration) {
	elapsed := time.Since(c.last)
	c.last = c.last.Add(elapsed)
	if elapsed > suspension {
		gap, elapsed = elapsed, clockTick
	}
	c.now += elapsed
	return gap
}
