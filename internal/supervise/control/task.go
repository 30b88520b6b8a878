// Package control runs a supervised job's attempts: signals, blame, and who reports.
// What follows an attempt is for package policy. Neither does I/O or reads a clock. The caller feeds
// events to Task.Step and carries out the actions that it returns.
//
// Every task has a supervisor, which runs the task's workers. One task also has the
// coordinator, which hears from all supervisors. messages.go declares what they say to
// each other, and docs/architecture.md draws the order.
package control

import (
	"math"
	"time"

	"github.com/rankshim/rankshim/internal/start/roster"
	"github.com/rankshim/rankshim/internal/supervise/policy"
)

// Config is what a task knows when the rendezvous is over.
type Config struct {
	Task        int
	Node        string
	FirstOnNode bool
	Coordinator roster.Coordinator
	Job         *roster.Job // on the coordinator's task only
	// Failed, if set, is why the rendezvous has failed. This task is then a job of its own,
	// with no workers, so that this job too ends as any other does.
	Failed *StartFailure

	Before, HealthCheck, Checkpoint bool // there are such chores; each may take as long as Timeout
	Timeout                         time.Duration
	Requeue                         bool
	Requeues                        int             // of the Slurm job, before this launch
	Recalled                        policy.Resuming // what the last launch left; a manager has that in Past
	SaveSignal                      Signal          // what a warning becomes for the workers, if not 0

	// OwnsStep says that the job is a Slurm step, and Wrapped that Slurm's task is
	// not this process but one above it.
	OwnsStep, Wrapped bool
	// Managed says that the coordinator is outside the step, in the manager of --spare-nodes.
	Managed bool
	Past    *policy.Past  // the manager's, which the coordinator brings up to date
	From    Relaunch      // where the last step has left off
	Fence   time.Duration // how much later than the coordinator a silent node may find so, and kill its workers

	Grace       time.Duration
	NodeTimeout time.Duration
	Patient     bool          // the user has set no NodeTimeout; see silence.go
	HangTimeout time.Duration // 0 for none
	MaxRestarts int
	// InSlurm says that a signal may go to every process of the task.
	InSlurm bool
	// SeparateLogs says that nothing gathers the nodes' output, so each is told.
	SeparateLogs bool
	// Exec says that the task becomes its one worker, once the endpoints are known.
	Exec bool
}

func (c *Config) rules() policy.Rules {
	return policy.Rules{MaxRestarts: c.MaxRestarts, OwnSteps: c.Managed, Requeue: c.Requeue}
}

// Task is one task's state machine. Its times are those of a clock that stands
// still while the process is suspended; see Thawed.
type Task struct {
	shared
	supervisor  supervisor
	coordinator *coordinator
}

// shared is what the supervisor and the coordinator of one task have in common.
type shared struct {
	Config
	now     time.Duration
	actions []Action
	local   []Received // messages from one to the other, not yet delivered
	end     jobEnd
	silence silence
}

// NewTask returns a task and its first actions.
func NewTask(cfg Config) (*Task, []Action) {
	if cfg.Failed != nil {
		cfg.Task, cfg.Coordinator = 0, roster.Coordinator{}
		cfg.Job = &roster.Job{Nodes: []string{cfg.Node}, Runners: make([]roster.Runner, cfg.From.Attempt.Runner+1)}
		cfg.Job.Runners[cfg.From.Attempt.Runner].Tasks = make([]roster.TaskPlan, 1)
	}
	t := &Task{shared: shared{Config: cfg}}
	t.supervisor = supervisor{shared: &t.shared, coordinator: cfg.Coordinator}
	if cfg.Job != nil {
		t.coordinator = newCoordinator(&t.shared)
	}
	return t, t.Step(0, Tick{})
}

// Step takes one event. After any event, it also acts on the timers that are due.
func (t *Task) Step(now time.Duration, event Event) []Action {
	t.now = now
	t.deliver(event)
	for len(t.local) > 0 {
		next := t.local[0]
		t.local = t.local[1:]
		t.deliver(next)
	}
	t.stepSilence(event)
	actions := t.actions
	t.actions = nil
	return actions
}

func (t *Task) deliver(event Event) {
	t.stepEnd(event)
	if t.coordinator != nil {
		t.coordinator.step(event)
	}
	t.supervisor.step(event)
}

// Deadline returns when the task next needs a Tick, if nothing else happens.
func (t *Task) Deadline() (at time.Duration, ok bool) {
	at = min(t.supervisor.deadline(), t.end.deadline(), earliest(t.silence.limit))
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
