package agent

// Signals. Before there is a trainer, any of them ends the job with 128+N. That
// includes USR1 and USR2, which schedulers send some time before they take the
// nodes away: a trainer that starts now would never hear of them.
//
// Catching a signal costs two threads. So at first it just kills us, as it would
// any program, and it is caught and explained once the wait is long. Process 1
// is not killed by signals, so it catches them from the start.

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/internal/supervise/workers"
	"github.com/rankshim/rankshim/internal/sys/proc"
	"github.com/rankshim/rankshim/rendezvous"
)

const longWait = 200 * time.Millisecond

// Startup watches for signals until there is a trainer.
type Startup struct {
	Context context.Context // ends when one comes

	watched  []syscall.Signal
	rehandle []func()    // give each back to Go's runtime
	timer    *time.Timer // nil if catching began at once
	signals  chan os.Signal
	caught   chan struct{} // closed when catching has begun
	idle     chan struct{} // closed when catching has ended
	got      os.Signal
}

// WatchStartup begins to watch. With catchNow, not even an early signal just kills us.
func WatchStartup(catchNow bool) *Startup {
	ctx, cancel := context.WithCancelCause(context.Background())
	s := &Startup{Context: ctx, signals: make(chan os.Signal, 1), caught: make(chan struct{}), idle: make(chan struct{})}
	// Go would swallow the first two, and print its stacks for QUIT.
	s.watched = []syscall.Signal{syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGQUIT}
	s.rehandle = []func(){proc.Unhandle(syscall.SIGUSR1), proc.Unhandle(syscall.SIGUSR2), proc.SetDefault(syscall.SIGQUIT)}
	if os.Getpid() == 1 {
		s.watched, catchNow = append(s.watched, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP), true
	}
	if catchNow {
		s.catch(cancel)
	} else {
		s.timer = time.AfterFunc(longWait, func() { s.catch(cancel) })
	}
	return s
}

func (s *Startup) catch(cancel context.CancelCauseFunc) {
	defer close(s.caught)
	for i, sig := range s.watched {
		if proc.Ignored(sig) && sig != syscall.SIGQUIT {
			continue
		}
		signal.Notify(s.signals, sig)
		if i < len(s.rehandle) {
			s.rehandle[i]()
		}
	}
	go func() {
		defer close(s.idle)
		for sig := range s.signals {
			s.got = sig
			cancel(endedBy(sig.(syscall.Signal)))
		}
	}()
}

func endedBy(sig syscall.Signal) error {
	name := unix.SignalName(sig)
	if control.Signal(sig).IsWarning() {
		name += ", a pre-emption warning,"
	}
	return &rendezvous.Failure{Reason: "got " + name + " before the trainer had started", Status: 128 + int(sig)}
}

// stop ends the watch. It calls takeOver first, so that there is no moment in
// which a signal would vanish.
func (s *Startup) stop(takeOver func()) {
	catching := s.timer == nil || !s.timer.Stop()
	if catching {
		<-s.caught
	}
	takeOver()
	if catching {
		signal.Stop(s.signals)
		close(s.signals)
		<-s.idle
	}
}

// BeforeExec lets signals kill us again. It returns an error if one has come.
func (s *Startup) BeforeExec() error {
	s.stop(func() {
		for _, sig := range s.watched[:len(s.rehandle)] {
			proc.Unhandle(sig)
		}
	})
	return context.Cause(s.Context)
}

// passOn is for a task that has more to do before its exec. Until stop is called,
// signals come on the channel, so that the --before command can be ended.
func (s *Startup) passOn() (_ <-chan os.Signal, stop func()) {
	signals := make(chan os.Signal, 4)
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP} {
		if !signal.Ignored(sig) && !slices.Contains(s.watched, sig) {
			signal.Notify(signals, sig)
		}
	}
	forget := context.AfterFunc(s.Context, func() { signals <- syscall.Signal(Status(context.Cause(s.Context)) - 128) })
	return signals, func() {
		forget()
		signal.Stop(signals)
	}
}

// handOver returns the signals for a supervisor, with any that came too late for
// the rendezvous.
func (s *Startup) handOver(jobControl bool) chan os.Signal {
	signals, wanted := make(chan os.Signal, 32), workers.Outside
	if jobControl {
		wanted = append(wanted, syscall.SIGTSTP, syscall.SIGCONT, syscall.SIGWINCH)
	}
	s.stop(func() {
		for _, sig := range wanted {
			if sig != syscall.SIGHUP || !signal.Ignored(sig) { // under nohup, workers ignore it too
				signal.Notify(signals, sig)
			}
		}
		for _, rehandle := range s.rehandle {
			rehandle()
		}
	})
	if s.got != nil && len(signals) == 0 {
		signals <- s.got
	}
	return signals
}

// signalEvent deals with a terminal's job control itself, since that decides nothing.
func (l *loop) signalEvent(sig syscall.Signal) control.Event {
	switch sig {
	case syscall.SIGTSTP: // the kernel discards TSTP for a group that has no terminal
		l.supervisor.SignalAll(syscall.SIGSTOP)
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
	case syscall.SIGCONT:
		l.watch.Load().forget()
		l.supervisor.SignalAll(sig)
	case syscall.SIGWINCH:
		l.supervisor.SignalAll(sig)
	default:
		return control.Signalled{Signal: control.Signal(sig)}
	}
	return control.Tick{}
}
