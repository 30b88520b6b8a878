package workers

// What the workers leave behind. We are a subreaper, so it all descends from us.

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rankshim/rankshim/internal/hang/inspect"
	"github.com/rankshim/rankshim/internal/supervise/control"
)

// Sweep says what is left after the workers' end. It sends sig, if not 0, to each
// process group that has not had it.
func (s *Parent) Sweep(sig syscall.Signal) control.Swept {
	s.Reap()
	orphans := s.orphans()
	left := descendants(orphans)
	swept := control.Swept{Leftovers: len(orphans) > 0, Writers: s.writers(orphans)}
	groups, hadTERM := s.groups(), map[int]bool{}
	for _, pid := range left {
		group, err := syscall.Getpgid(pid)
		if err != nil {
			continue
		}
		groups = append(groups, group)
		told := cmp.Or(s.told[pid], s.told[-group])
		hadTERM[group] = hadTERM[group] || told == syscall.SIGTERM // the rest get theirs when it has ended
		// A shell may exit before the filter that it forked has made the pipe its input.
		swept.Filters = swept.Filters || s.signalled[group] == 0 && told == 0 && (inspect.JustStarted(pid) || readsPipe(pid))
		swept.Saving = swept.Saving || s.handlesWorkersSignal(pid, group, told)
	}
	for _, group := range groups {
		swept.Leftovers = true
		if sig != 0 && s.signalled[group] != sig && s.signalled[group] != syscall.SIGKILL && (sig != syscall.SIGTERM || !hadTERM[group]) {
			s.end(group, sig)
		}
	}
	if !swept.Leftovers {
		swept.Output = s.Pending()
		for _, w := range s.workers {
			swept.Output += w.finishOutput()
		}
		swept.Unwritten, swept.LostOutput = s.stdout.pending() > 0, s.stdout.failure()
	}
	return swept
}

// Abandon forgets the processes that have had KILL.
func (s *Parent) Abandon() {
	for _, w := range s.workers {
		w.ended = w.ended || w.sent == syscall.SIGKILL
	}
	for _, pid := range s.orphans() {
		if group, _ := syscall.Getpgid(pid); s.signalled[group] == syscall.SIGKILL {
			s.strangers = append(s.strangers, pid)
		}
	}
	s.guard.forget(func(group int) bool { return s.signalled[group] == syscall.SIGKILL })
}

// groups lists the process groups of the workers and of their orphans.
func (s *Parent) groups() []int {
	groups := slices.Clone(s.guard.groups)
	for _, pid := range s.orphans() {
		if group, err := syscall.Getpgid(pid); err == nil && !slices.Contains(groups, group) {
			groups = append(groups, group)
		}
	}
	return groups
}

// orphans lists the children that we have adopted. None can be in our own
// session, where those of os/exec are.
func (s *Parent) orphans() []int {
	if !s.begun {
		return nil
	}
	own, _ := unix.Getsid(0)
	known := map[int]bool{s.guard.pid: true, int(s.chore.Load()): true}
	for _, w := range s.workers {
		known[w.pid] = !w.ended
	}
	return slices.DeleteFunc(inspect.Children(os.Getpid()), func(pid int) bool {
		if known[pid] || slices.Contains(s.strangers, pid) {
			return true
		}
		session, err := unix.Getsid(pid)
		return err != nil || session == own
	})
}

const mostProcesses = 1 << 16 // of a fork bomb

// descendants includes the roots.
func descendants(roots []int) []int {
	all := slices.Clone(roots)
	for i := 0; i < len(all) && len(all) < mostProcesses; i++ {
		all = append(all, inspect.Children(all[i])...)
	}
	return all
}

// readsPipe reports whether a process's input is a pipe other than our own.
func readsPipe(pid int) bool {
	var theirs, ours unix.Statx_t
	// DONT_SYNC, because the input may be a file on a server that does not answer.
	if unix.Statx(unix.AT_FDCWD, fmt.Sprintf("/proc/%d/fd/0", pid), unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE|unix.STATX_INO,
		&theirs) != nil {
		link, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/0", pid)) // before Linux 4.11
		own, _ := os.Readlink("/proc/self/fd/0")
		return strings.HasPrefix(link, "pipe:") && link != own
	}
	_ = unix.Statx(0, "", unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, unix.STATX_INO, &ours)
	return theirs.Mode&unix.S_IFMT == unix.S_IFIFO && theirs.Ino != ours.Ino
}

// handlesWorkersSignal finds the trainer below a wrapper script: it has had the
// signal that killed its group's leader, and has a handler for it.
func (s *Parent) handlesWorkersSignal(pid, group int, told syscall.Signal) bool {
	i := slices.IndexFunc(s.workers, func(w *worker) bool { return w.pid == group })
	if i < 0 || s.workers[i].killedBy == syscall.SIGKILL ||
		!slices.Contains(s.everywhere, s.workers[i].killedBy) && (told == 0 || told != s.workers[i].killedBy) {
		return false
	}
	return inspect.Catches(pid, s.workers[i].killedBy)
}
