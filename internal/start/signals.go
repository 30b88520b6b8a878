package start

// Signals, from the first instruction to the exec or the exit. Before there is a trainer,
// any of them ends the job with 128+N. That includes USR1 and USR2, which schedulers
// send some time before they take the nodes away: a trainer that starts now would
// never hear of them.
//
// Catching costs two threads. So in the usual job a signal at first just kills us, as
// it would any program, and is caught and explained only once the wait is long.

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/rankshim/rankshim/internal/sys/proc"
	"github.com/rankshim/rankshim/rendezvous"
)

const longWait = 200 * time.Millisecond

// Signals owns the signals that come from outside.
type Signals struct {
	Context context.Context     // ends at the first
	C       chan syscall.Signal // has each, for a supervisor

	cancel   context.CancelCauseFunc
	rehandle map[syscall.Signal]func() // gives one back to Go's runtime
	once     sync.Once                 // to catch, or to rule that out
	caught   chan os.Signal
	idle     chan struct{} // closed when all that were caught have been passed on
}

func watchSignals(stays bool) *Signals {
	s := &Signals{C: make(chan syscall.Signal, 32)}
	s.Context, s.cancel = context.WithCancelCause(context.Background())
	if stays || os.Getpid() == 1 { // which no signal kills
		s.catch()
	} else {
		// Go would swallow the first two, and print its stacks for QUIT.
		s.rehandle = map[syscall.Signal]func(){}
		for _, sig := range []syscall.Signal{syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGQUIT} {
			s.rehandle[sig] = proc.Unhandle(sig)
		}
		time.AfterFunc(longWait, s.catch)
	}
	proc.ReleaseSignals()
	return s
}

func (s *Signals) catch() {
	s.once.Do(func() {
		s.caught, s.idle = make(chan os.Signal, cap(s.C)), make(chan struct{})
		s.notify(func(sig syscall.Signal) bool { return !proc.Ignored(sig) })
		go s.pass()
	})
}

// Supervise also takes what a shell has told its background job to ignore, since workers
// get signals through us alone. Under nohup, they ignore HUP too.
func (s *Signals) Supervise() {
	s.catch()
	s.notify(func(sig syscall.Signal) bool { return sig != syscall.SIGHUP && proc.Ignored(sig) })
}

func (s *Signals) notify(wanted func(syscall.Signal) bool) {
	for _, sig := range proc.Outside {
		if wanted(sig) {
			signal.Notify(s.caught, sig)
			if rehandle := s.rehandle[sig]; rehandle != nil {
				rehandle()
			}
		}
	}
}

func (s *Signals) pass() {
	defer close(s.idle)
	for sig := <-s.caught; sig != nil; sig = <-s.caught {
		select {
		case s.C <- sig.(syscall.Signal):
		default:
		}
		s.cancel(EndedBy(sig.(syscall.Signal)))
	}
}

// EndedBy is the failure of a job that a signal has kept from starting.
func EndedBy(sig syscall.Signal) error {
	name := proc.SignalName(sig)
	if sig == syscall.SIGUSR1 || sig == syscall.SIGUSR2 {
		name += ", a pre-emption warning,"
	}
	return &rendezvous.Failure{Reason: "got " + name + " before the trainer had started", Status: 128 + int(sig)}
}

// release lets signals kill us again, and only then looks whether one has come.
func (s *Signals) release() error {
	s.once.Do(func() {})
	if s.caught != nil {
		for _, sig := range proc.Outside {
			proc.Unhandle(sig)
		}
		proc.FlushSignals()
		s.caught <- nil
		<-s.idle
	}
	return context.Cause(s.Context)
}
