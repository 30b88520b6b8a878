package workers

// Who gets a signal.

import (
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"github.com/rankshim/rankshim/internal/hang/inspect"
	"github.com/rankshim/rankshim/internal/sys/proc"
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

// SignalWorkers leaves their children alone.
func (s *Parent) SignalWorkers(sig syscall.Signal) {
	for _, w := range s.workers {
		if !w.ended {
			_ = syscall.Kill(w.pid, sig)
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

// SignalTrainers goes down from each worker as far as a program that handles sig.
// That one looks after its own children, as it does without us. A shell does not.
func (s *Parent) SignalTrainers(sig syscall.Signal) {
	tops := s.orphans()
	for i := range s.workers {
		tops = append(tops, s.PID(i))
	}
	for _, group := range s.groups() {
		var handlers []int
		others := slices.DeleteFunc(slices.Clone(tops), func(pid int) bool { own, _ := syscall.Getpgid(pid); return own != group })
		for i := 0; i < len(others) && i < mostProcesses; i++ {
			if pid := others[i]; inspect.Catches(pid, sig) && !isShell(pid) {
				handlers = append(handlers, pid)
			} else {
				others = append(others, inspect.Children(pid)...)
			}
		}
		targets := []int{-group}
		if handlers != nil { // a filter such as tee must outlive the trainer
			targets = slices.DeleteFunc(others, func(pid int) bool { return readsPipe(pid) && pid != group && !slices.Contains(handlers, pid) })
		}
		for _, target := range targets {
			s.told[target] = sig
			_ = syscall.Kill(target, sig)
		}
	}
}

func isShell(pid int) bool {
	program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
	return slices.Contains([]string{"sh", "bash", "dash", "zsh", "ksh", "ksh93", "csh", "tcsh", "fish", "busybox"}, filepath.Base(program))
}

// ShieldName is the argv[0] under which main must call Shield.
const ShieldName = "worker-shield"

// Shielded returns a command that starts the given one with the warnings ignored, but for save. Slurm sends
// them to every process. We cannot ignore them ourselves for a child to inherit, or we would miss one.
func Shielded(save syscall.Signal, file string, argv []string) (string, []string) {
	return "/proc/self/exe", append([]string{ShieldName, strconv.Itoa(int(save)), file}, argv...)
}

// Shield returns only on failure.
func Shield(args []string) int {
	for _, sig := range []syscall.Signal{syscall.SIGUSR1, syscall.SIGUSR2} {
		if strconv.Itoa(int(sig)) != args[0] {
			signal.Ignore(sig)
		}
	}
	err := proc.Exec(args[1], args[2:], os.Environ())
	_ = proc.WriteAll(2, []byte(proc.Message(err.Error())))
	return proc.StatusOf(err)
}
