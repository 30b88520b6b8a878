// Package start is the exec path, which is all that the usual job runs:
//
//	Begin      from here on, signals and the time have one owner
//	Resolve    the overrides
//	Identify   this task's rank, from the launcher
//	Prepare    its GPUs, its command and its files
//	Join       the rendezvous, whose server plans the job
//	Exec       become the trainer
//
// It knows nothing of supervision, which takes over after Join if it is asked for.
package start

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"time"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/start/discover"
	"github.com/rankshim/rankshim/internal/start/flags"
	"github.com/rankshim/rankshim/internal/start/spec"
	"github.com/rankshim/rankshim/internal/sys/port"
	"github.com/rankshim/rankshim/internal/sys/proc"
	"github.com/rankshim/rankshim/internal/sys/waiting"
	"github.com/rankshim/rankshim/internal/sys/words"
	"github.com/rankshim/rankshim/rendezvous"
)

// Launch is one task on its way to the trainer.
type Launch struct {
	spec.Task // only its Settings before Identify
	Signals   *Signals
	Limit     waiting.Limit // of the rendezvous, and all that comes before it
	Say       func(text string)
	Hint      string // on pasted text, for any report of a failure
	// Route is set in a step that a manager has started, and in that manager. The
	// rendezvous then has one more member than the step has tasks.
	Route *discover.Route

	spokePMI bool // see discover.AttachPMIPort
}

// Begin must be called from the main thread, as must Exec.
func Begin(s *flags.Settings, say func(string)) *Launch {
	l := &Launch{Task: spec.Task{Settings: s}, Signals: watchSignals(s.Stays()), Say: say}
	l.Limit = waiting.NewLimit(l.Signals.Context, s.Timeout, say)
	return l
}

// Trace prints a step, under --verbose.
func (l *Launch) Trace(format string, args ...any) {
	if l.Verbose {
		l.Say(fmt.Sprintf("rank %d on %s: ", l.ID.Rank, l.ID.Node) + fmt.Sprintf(format, args...))
	}
}

// Tell prints warnings and notes, unless --quiet is given.
func (l *Launch) Tell(warnings, notes []string) {
	if l.Quiet {
		return
	}
	for _, text := range warnings {
		l.Say("warning: " + text)
	}
	for _, text := range notes {
		l.Say("note: " + text)
	}
}

// Warn is Tell, but under --strict it makes a job's warnings its failure.
func (l *Launch) Warn(warnings, notes []string) error {
	err := l.CheckWarnings(warnings)
	if err == nil {
		l.Tell(warnings, notes)
	}
	return err
}

// Report tells of err, unless another rank does. It returns how long to stay
// before exiting: mpirun ends all tasks when one fails, the one that tells too.
func (l *Launch) Report(err error) (linger time.Duration) {
	f, _ := errors.AsType[*rendezvous.Failure](err)
	if f != nil && f.Common && !IsReporter(l.ID) {
		return time.Second
	}
	if f == nil || !f.Reported {
		l.Say(words.WithHint(words.Explain(err), l.Hint))
	}
	return 0
}

// IsReporter chooses who tells of a failure that all ranks find by themselves: one
// rank on each node, or in a large job a few, since any may be missing.
func IsReporter(id bootstrap.Identity) bool {
	if id.Traits().SeparateLogs || id.Size <= 32 && id.LocalRank >= 0 {
		return id.LocalRank <= 0
	}
	return bits.OnesCount(uint(id.Rank)) <= 1 || id.Rank == id.Size-1
}

// Common marks an error that every rank finds by itself.
func Common(err error) error {
	return &rendezvous.Failure{Reason: words.Explain(err), Status: Status(err), Common: true}
}

// Status returns the exit status for an error.
func Status(err error) int {
	if f, ok := errors.AsType[*rendezvous.Failure](err); ok && f.Status != 0 {
		return f.Status
	}
	return proc.StatusOf(err)
}

// ExecAlone is Exec with no rendezvous, for ranks that another program has brought together.
func (l *Launch) ExecAlone(s *spec.Spec) error {
	p, warnings, err := s.PlanLocally(0)
	if err = cmp.Or(err, l.CheckWarnings(warnings)); err != nil {
		return err
	}
	if l.ID.Rank == 0 {
		l.Tell(warnings, s.Resources.Notes)
	}
	return l.Exec(s, p)
}

// Exec becomes the task's one trainer. It returns only on failure.
func (l *Launch) Exec(s *spec.Spec, p spec.Placement) error {
	p, err := Deliver(s, p, waiting.NewLimit(l.Signals.Context, l.Timeout, l.Say))
	if err != nil {
		return err
	}
	trainers, err := s.Trainers(p)
	if err != nil {
		return Common(err)
	}
	t := trainers[0]
	if s.BindCPUs {
		if _, err := proc.Bind(t.CPUs); err != nil {
			return err
		}
	}
	l.Trace("running %s", t.File)
	return l.Become(t.File, t.Argv, t.Env.List())
}

// Become replaces this process, unless a signal has come.
func (l *Launch) Become(file string, argv, env []string) error {
	if err := l.Signals.release(); err != nil {
		return err
	}
	port.KeepOnExec()
	return proc.Exec(file, argv, env)
}
