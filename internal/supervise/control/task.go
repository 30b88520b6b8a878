// Package control decides a supervised job's life: attempts, signals, blame,
// restarts, and who reports. It does no I/O and reads no clock. The caller feeds
// events to Task.Step and carries out the actions that it returns.
//
// Every task has an agent, which runs the task's workers. One task also has the
// coordinator, which hears from all agents. One attempt goes like this:
//
//	agent                        coordinator
//	claims ports    -- ready   ->  the first time, after --before
//	                <- start   --  when all are ready
//	runs workers    -- exited  ->  once for each worker
//	                <- stop    --  after a failure, unless a checkpoint is awaited
//	                <- verdict --  when all have ended, or all that matter have succeeded
//	ends leftovers  -- clean   ->
//	                <- prepare --  when all are clean: a restart, or the next runner
//	                <- finish  --  or else: the end, or a new step on other nodes
package control

import (
	"math"
	"time"
)

// Config is what a task knows when the rendezvous is over.
type Config struct {
	Task        int
	Node        string
	FirstOnNode bool
	Assignment  Assignment
	Job         *Job    // on the coordinator's task only
	First       Attempt // not the job's first in a step that replaces another

	// Before says that the job has a --before command, and RunsBefore that this
	// task runs it. It may take as long as Timeout.
	Before, RunsBefore bool
	Timeout            time.Duration
	Requeue            bool
	Records            bool // there is a --log-dir

	// OwnsStep says that the job is a Slurm step, and Wrapped that Slurm's task is
	// not this process but one above it.
	OwnsStep, Wrapped bool
	// Driven says that the coordinator is outside the step, and has a Pool.
	Driven bool
	Pool   *Pool
	Wait   time.Duration // see Relaunch

	Grace       time.Duration
	NodeTimeout time.Duration
	HangTimeout time.Duration // 0 for none
	MaxRestarts int
	// SignalSkew is how far apart processes may get a signal that is sent to all.
	SignalSkew time.Duration
	// SeparateLogs says that nothing gathers the nodes' output, so each is told.
	SeparateLogs bool
	// Exec says that the task becomes its one worker, once the endpoints are known.
	Exec bool
}

// Task is one task's state machine. Its times are those of a clock that stands
// still while the process is suspended; see Thawed.
type Task struct {
	shared
	agent       agent
	coordinator *coordinator
}

// shared is what the agent and the coordinator of one task have in common.
type shared struct {
	Config
	now     time.Duration
	actions []Action
	local   []Received // messages from one to the other, not yet delivered
	// stalledUntil is how long a lost peer is put down to our own last suspension.
	stalledUntil time.Duration
	// How the task ends, and how long it waits before it cancels its step, if it must.
	end         Finish
	cancelAfter time.Duration
}

// NewTask returns a task and its first actions.
func NewTask(cfg Config) (*Task, []Action) {
	t := &Task{shared: shared{Config: cfg}}
	if cfg.Job != nil {
		t.coordinator = newCoordinator(&t.shared)
	}
	t.agent = agent{shared: &t.shared, coordinator: cfg.Assignment.Coordinator}
	t.agent.prepare(cfg.First, cfg.Assignment)
	return t, t.flush()
}

// Step takes one event. After any event, it also acts on the timers that are due.
func (t *Task) Step(now time.Duration, event Event) []Action {
	t.now = now
	if e, ok := event.(Thawed); ok && e.After >= t.NodeTimeout/2 {
		t.stalledUntil = now + t.NodeTimeout/2
	}
	t.deliver(event)
	for len(t.local) > 0 {
		next := t.local[0]
		t.local = t.local[1:]
		t.deliver(next)
	}
	return t.flush()
}

func (t *Task) deliver(event Event) {
	if t.coordinator != nil {
		t.coordinator.step(event)
	}
	t.agent.step(event)
}

func (t *Task) flush() []Action {
	actions := t.actions
	t.actions = nil
	return actions
}

// Deadline returns when the task next needs a Tick, if nothing else happens.
func (t *Task) Deadline() (at time.Duration, ok bool) {
	at = t.agent.deadline()
	if t.coordinator != nil {
		at = min(at, t.coordinator.deadline())
	}
	return at, at != never
}

func (s *shared) do(a Action) { s.actions = append(s.actions, a) }

// send delivers a message to this task's other half without the network.
func (s *shared) send(to int, m Message) {
	if to == s.Task || to == Everybody {
		s.local = append(s.local, Received{From: s.Task, Message: m})
	}
	if to != s.Task {
		s.do(Send{To: to, Message: m})
	}
}

func (s *shared) stalled() bool { return s.now < s.stalledUntil }

const never = time.Duration(math.MaxInt64)

// A timer is off when it is zero.
type timer struct {
	at time.Duration
	on bool
}

// start never postpones a timer that is on.
func (t *timer) start(at time.Duration) {
	if !t.on || at < t.at {
		*t = timer{at, true}
	}
}

// fires reports whether the timer is due, and if so turns it off.
func (t *timer) fires(now time.Duration) bool {
	due := t.on && t.at <= now
	if due {
		t.on = false
	}
	return due
}

func earliest(timers ...timer) time.Duration {
	at := never
	for _, t := range timers {
		if t.on {
			at = min(at, t.at)
		}
	}
	return at
}
