package workers

// Who gets a signal.

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/rankshim/rankshim/internal/hang/inspect"
)

// Stop signals the process groups of the running workers.
func (s *Parent) Stop(sig syscall.Signal) {
	s.Reap() // one that has ended by itself was not stopped by us
	for _, w := range s.workers {
		if !w.ended {
			w.sent = sig
			s.end(w.pid, sig)
		}
	}
	s.everywhere = append(s.everywhere, sig)
}

func (s *Parent) end(group int, sig syscall.Signal) {
	s.signalled[group] = sig
	_ = syscall.Kill(-group, sig)
	_ = syscall.Kill(-group, syscall.SIGCONT)
}

// Witnessed reports whether sig, which we have had, went to every process of the task,
// as Slurm's signals do. The guard tells: it is younger than the workers, so a
// sender that has found it has found them too.
func (s *Parent) Witnessed(sig syscall.Signal) bool { return s.begun && s.guard.got(sig) }

// Reached notes that sig has reached the workers' children too.
func (s *Parent) Reached(sig syscall.Signal) {
	s.everywhere = append(s.everywhere, sig)
	for _, group := range s.groups() {
		if sig == syscall.SIGTERM && s.signalled[group] == 0 {
			s.signalled[group] = sig
		}
	}
}

// SignalAll signals every process group, as a terminal would.
func (s *Parent) SignalAll(sig syscall.Signal) {
	if sig == syscall.SIGWINCH {
		for _, w := range s.workers {
			for _, out := range w.streams() {
				out.resize()
			}
		}
	}
	for _, group := range s.groups() {
		_ = syscall.Kill(-group, sig)
	}
}

// wayDown lists a process group from its tops as far as the programs that handle sig.
// Those look after their own children, as they do without us. A shell does not.
func (s *Parent) wayDown(group int, sig syscall.Signal) (all, handlers []int) {
	all = s.orphans()
	for i := range s.workers {
		all = append(all, s.PID(i))
	}
	all = slices.DeleteFunc(all, func(pid int) bool {
		own, _ := syscall.Getpgid(pid)
		return pid == 0 || own != group
	})
	for i := 0; i < len(all) && i < mostProcesses; i++ {
		if pid := all[i]; inspect.Catches(pid, sig) && !isShell(pid) {
			handlers = append(handlers, pid)
		} else {
			all = append(all, inspect.Children(pid)...)
		}
	}
	return all, handlers
}

// SignalTrainers is for a signal that ends the job. It goes to the trainers and their wrappers.
func (s *Parent) SignalTrainers(sig syscall.Signal) {
	for _, group := range s.groups() {
		targets, handlers := s.wayDown(group, sig)
		// A filter such as tee must outlive the trainer.
		targets = slices.DeleteFunc(targets, func(pid int) bool {
			return readsPipe(pid) && pid != group &&
				!slices.Contains(handlers, pid)
		})
		if handlers == nil {
			targets = []int{-group}
		}
		s.tell(targets, sig)
	}
}

// SignalHandlers spares the wrappers that sig would kill. If nothing handles it, the worker gets it.
func (s *Parent) SignalHandlers(sig syscall.Signal) {
	for _, w := range s.workers {
		targets, _ := s.wayDown(w.pid, sig)
		targets = slices.DeleteFunc(targets, func(pid int) bool { return !inspect.Catches(pid, sig) })
		if len(targets) == 0 && !w.ended {
			targets = []int{w.pid}
		}
		s.tell(targets, sig)
	}
}

func (s *Parent) tell(targets []int, sig syscall.Signal) {
	for _, target := range targets {
		s.told[target] = sig
		_ = syscall.Kill(target, sig)
	}
}

func isShell(pid int) bool {
	program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
	return slices.Contains([]string{"sh", "bash", "dash", "zsh", "ksh", "ksh93", "csh", "tcsh", "fish", "busybox"}, filepath.Base(program))
}
