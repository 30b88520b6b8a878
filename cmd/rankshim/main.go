// Rankshim starts distributed training under srun, mpirun or no launcher:
//
//	srun rankshim -- python train.py
//
// It works out this process's rank, waits for the other ranks, and becomes the
// trainer, or supervises several. This package has the flags, the text of the
// messages and the exit status.
package main

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"runtime"
	"time"

	"github.com/rankshim/rankshim/internal/compat/launchfile"
	"github.com/rankshim/rankshim/internal/start"
	"github.com/rankshim/rankshim/internal/start/discover"
	"github.com/rankshim/rankshim/internal/start/spec"
	"github.com/rankshim/rankshim/internal/supervise"
	"github.com/rankshim/rankshim/internal/supervise/workers"
	"github.com/rankshim/rankshim/internal/sys/gpu"
)

// What a trainer inherits from us belongs to one thread; see package proc.
func init() { runtime.LockOSThread() }

func main() {
	switch os.Args[0] { // rankshim's helpers are this program under other names
	case gpu.HelperName:
		os.Exit(gpu.Helper(os.Stdout))
	case discover.RelayName:
		os.Exit(discover.Relay(os.Args[1:]))
	case workers.GuardName:
		os.Exit(workers.Guard())
	case workers.StarterName:
		os.Exit(workers.Starter(os.Args[1:]))
	case workers.DrainName:
		os.Exit(workers.Drain(os.Args[1:]))
	}
	os.Exit(run(os.Args))
}

// run is the main job, from top to bottom. The usual one takes no branch.
func run(argv []string) int {
	r := read(argv)
	l := start.Begin(r.Settings, say)
	if r.print != "" || l.Help || l.Version || l.Status {
		return answer(l, r)
	}
	l.Hint = pasted(argv[1:], l.Command)

	if err := r.standIn(l.Limit); err != nil {
		return exit(l, err)
	}
	resolved, problem := r.resolve(l)
	if err := l.Identify(); err != nil {
		return exit(l, cmp.Or(problem, err))
	}
	if l.Manages() {
		return manage(l, problem)
	}

	var s *spec.Spec
	if problem == nil {
		s, problem = l.Prepare(resolved, launchfile.Read)
	}
	switch {
	case problem != nil && (l.DryRun || l.Traits.AlreadyBootstrapped):
		return exit(l, problem)
	case problem != nil:
		return abort(l, l.Fail(problem))
	case l.DryRun:
		return exit(l, showDryRun(l, s))
	case l.Traits.AlreadyBootstrapped:
		return exit(l, l.ExecAlone(s))
	}

	joined, err := l.Join(s)
	if err != nil {
		return abort(l, err)
	}
	placement := joined.Placement
	if l.Stays() {
		outcome := supervise.Run(l, text(l), s, joined)
		if outcome.Exec == nil {
			return outcome.Status
		}
		placement = *outcome.Exec
	}
	if l.Check {
		return exit(l, showCheck(l, joined.Report))
	}
	return exit(l, l.Exec(s, placement))
}

// answer is for all that starts no job. --status can take long, and a signal ends it at once.
func answer(l *start.Launch, r request) int {
	done := make(chan error)
	go func() { done <- r.answer() }()
	select {
	case err := <-done:
		return exit(l, err)
	case sig := <-l.Signals.C:
		return 128 + int(sig)
	}
}

func manage(l *start.Launch, problem error) int {
	if problem != nil && !errors.Is(problem, fs.ErrNotExist) { // the config need only be on the nodes
		return exit(l, start.Common(problem))
	}
	status, err := supervise.Manage(l, text(l))
	return cmp.Or(status, exit(l, err))
}

// abort ends a job whose rendezvous has failed.
func abort(l *start.Launch, err error) int {
	status := exit(l, err)
	supervise.Abort(l, text(l), err)
	return status
}

// exit tells of err, unless another rank does, and returns the exit status.
func exit(l *start.Launch, err error) int {
	if err == nil {
		return 0
	}
	time.Sleep(l.Report(err))
	return start.Status(err)
}
