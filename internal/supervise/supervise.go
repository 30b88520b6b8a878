// Package supervise runs a task's processes and gives the whole job one outcome.
//
// Every task has a Supervisor, and the meeting's host also runs the referee. A
// task tells the referee when its workers have succeeded, or when anything has
// failed. On the first failure all stop their processes and report how each
// ended; the referee then names the cause, and all exit with its status.
//
// Run must be called from the main thread, locked: the kernel kills the workers
// when the thread that started them ends.
package supervise

import (
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rankshim/rankshim/rendezvous"
)

// Child is a process to run.
type Child struct {
	Name   string // "rank 3" or "server 0"
	Role   string
	Index  int
	GPU    string
	Serves bool // the job does not wait for it

	File      string
	Argv, Env []string
	CPUs      []int // to bind it to, if any
	Socket    int   // if not 0, a close-on-exec descriptor that it alone inherits

	Tag  string // to put before each line
	Hide bool   // keep its stdout off ours
	Log  string // a file for both streams
}

// Attempt is one run of a task's children.
type Attempt struct {
	Children []Child
	Err      error // in place of Children: why this task has none
	Group    *rendezvous.Group
	Tasks    int // in the job
	// Announce is called on the host, before any task learns the verdict.
	Announce   func(Verdict)
	MayRestart bool
}

// Supervisor is what lasts from one attempt to the next.
type Supervisor struct {
	node  string
	grace time.Duration
	warn  func(string)

	stdout, stderr *sink
	guard          *guard
	strangers      []int // children that we did not start, such as the tee of `exec > >(tee log)`
	signals        chan os.Signal
}

// New prepares to supervise. From here on, USR1 and USR2 are kept for the workers.
func New(node string, grace time.Duration, warn func(string)) (*Supervisor, error) {
	s := &Supervisor{node: node, grace: grace, warn: warn, signals: make(chan os.Signal, 32)}
	s.stdout, s.stderr = newSinks(warn)
	// Orphans become our children, so that none can be missed.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("cannot adopt the workers' orphans: %w", err)
	}
	var err error
	if s.guard, err = startGuard(); err != nil {
		return nil, fmt.Errorf("cannot start the workers' guard: %w", err)
	}
	signal.Notify(s.signals, syscall.SIGUSR1, syscall.SIGUSR2)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // not Ignore, which workers would inherit
	return s, nil
}

// Close ends the guard.
func (s *Supervisor) Close() { s.guard.close() }

// A note is what a task and the referee say to each other.
type note struct {
	Sent time.Duration // by the sender's clock; see now

	// From a task.
	Running   []Exit `json:",omitempty"` // who has started
	Done      bool   `json:",omitempty"` // all that the job waits for here have succeeded
	Failed    bool   `json:",omitempty"`
	Reported  bool   `json:",omitempty"` // everything here has ended, as Exits tells
	Exits     []Exit `json:",omitempty"`
	Signal    string `json:",omitempty"` // a signal that came from outside
	NoTimeout bool   `json:",omitempty"` // that signal asks the job to end

	// From the referee.
	Stop    bool     `json:",omitempty"`
	Verdict *Verdict `json:",omitempty"`
}

var epoch = time.Now()

// now is a clock that does not jump. The referee works out how the tasks' differ.
func now() time.Duration { return time.Since(epoch) }

func send(link *rendezvous.Link, n note) {
	n.Sent = now()
	data, _ := json.Marshal(n)
	link.Send(data)
}

func read(m rendezvous.Message) (n note, err error) {
	if m.Err != nil {
		return n, m.Err
	}
	return n, json.Unmarshal(m.Data, &n)
}

// Run runs the attempt until the job has a verdict and nothing is left here.
func (s *Supervisor) Run(a Attempt) Verdict {
	refereeDone := make(chan struct{})
	go func() {
		defer close(refereeDone)
		if a.Group.ToMembers != nil {
			referee(a)
		}
	}()
	s.strangers = children()
	t := newTask(s, a)
	t.run()
	<-refereeDone
	t.verdict.AskedToEnd = t.asked
	return *t.verdict
}
