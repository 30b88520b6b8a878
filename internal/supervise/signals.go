package supervise

// Signals from outside. Workers have sessions of their own, so a terminal and
// mpirun reach them only through us. Slurm signals every process of a step, and
// then we must not repeat it. The guard tells the two apart: if it got the
// signal too, so did the workers.

import (
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rankshim/rankshim/internal/proc"
)

// settle is how long Slurm may take to go through a step's processes.
const settle = 50 * time.Millisecond

var (
	endingSignals  = []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT}
	warningSignals = []syscall.Signal{syscall.SIGUSR1, syscall.SIGUSR2}
)

func (t *task) listen() {
	signal.Notify(t.exited, syscall.SIGCHLD) // apart, so that a flood cannot crowd a TERM out
	for _, sig := range append(endingSignals, syscall.SIGTSTP, syscall.SIGCONT, syscall.SIGWINCH) {
		if sig != syscall.SIGHUP || !signal.Ignored(sig) { // under nohup, workers ignore it too
			signal.Notify(t.signals, sig)
		}
	}
}

// stopListening lets TERM end the wait for the next attempt.
func (t *task) stopListening() {
	signal.Stop(t.exited)
	for _, sig := range endingSignals {
		if !proc.Ignored(sig) {
			signal.Reset(sig)
		}
	}
}

func (t *task) onSignal(sig syscall.Signal) {
	switch sig {
	case syscall.SIGTSTP: // the kernel discards TSTP for a group that has no terminal
		t.forward(syscall.SIGSTOP)
		_ = syscall.Kill(syscall.Getpid(), syscall.SIGSTOP)
	case syscall.SIGCONT:
		t.forward(sig)
	case syscall.SIGWINCH:
		for _, w := range t.workers {
			w.resize()
		}
		t.forward(sig)
	default:
		t.onOutsideSignal(sig)
	}
}

func (t *task) onOutsideSignal(sig syscall.Signal) {
	t.signal = unix.SignalName(sig)
	if slices.Contains(endingSignals, sig) {
		t.noTimeout, t.asked = true, true
		for _, group := range t.groups() {
			t.signalled[group] = t.stopWith != syscall.SIGKILL
		}
	}
	t.tell(note{})
	if sig == syscall.SIGINT {
		if t.interrupts++; t.interrupts > 1 {
			t.kill()
			t.tell(note{Failed: true})
			return
		}
	}
	time.AfterFunc(settle, func() {
		if !t.guard.got(sig) {
			t.post(func() { t.forward(sig) })
		}
	})
}

// forward sends a warning to the workers alone, since it would kill their
// data loaders, and anything else to their whole groups, as a terminal would.
func (t *task) forward(sig syscall.Signal) {
	if !slices.Contains(warningSignals, sig) {
		for _, group := range t.groups() {
			_ = syscall.Kill(-group, sig)
		}
		return
	}
	for _, w := range t.workers {
		if w.running() {
			_ = syscall.Kill(w.pid, sig)
		}
	}
}
