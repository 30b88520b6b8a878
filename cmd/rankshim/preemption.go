package main

// Schedulers send USR1 or USR2 some time before they take the nodes away. No
// trainer is there yet to act on it, and one that starts now would never hear of
// it, so the job ends, with the status that the signal would have given it.

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rankshim/rankshim/internal/proc"
	"github.com/rankshim/rankshim/rendezvous"
)

var preemptionSignals = []syscall.Signal{syscall.SIGUSR1, syscall.SIGUSR2}

type preemption struct {
	ctx     context.Context // ends when a warning comes
	signals chan os.Signal
	idle    chan struct{}
}

func watchPreemption() *preemption {
	ctx, cancel := context.WithCancelCause(context.Background())
	p := &preemption{ctx, make(chan os.Signal, 1), make(chan struct{})}
	for _, sig := range preemptionSignals {
		if !proc.Ignored(sig) {
			signal.Notify(p.signals, sig)
		}
	}
	go func() {
		defer close(p.idle)
		for sig := range p.signals {
			number := sig.(syscall.Signal)
			cancel(&rendezvous.Failure{
				Reason: "got " + unix.SignalName(number) + ", a pre-emption warning, before the trainer had started",
				Status: 128 + int(number),
			})
		}
	}()
	return p
}

// stop returns the warning, if one came.
func (p *preemption) stop() error {
	signal.Stop(p.signals)
	close(p.signals)
	<-p.idle
	return context.Cause(p.ctx)
}

// stopForExec leaves no moment in which a warning would vanish.
func (p *preemption) stopForExec() error {
	for _, sig := range preemptionSignals {
		proc.Unhandle(sig)
	}
	return p.stop()
}
