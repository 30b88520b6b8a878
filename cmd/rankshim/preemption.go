package main

// Schedulers send USR1 or USR2 some time before they take the nodes away. No
// trainer is there yet to act on it, and one that starts now would never hear of
// it, so the job ends, with the status that the signal would have given it.
//
// Catching a signal costs two threads. So at first the signal just kills us, as
// it would any program, and it is caught and explained once the wait is long.

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rankshim/rankshim/internal/proc"
	"github.com/rankshim/rankshim/rendezvous"
)

const longWait = 200 * time.Millisecond

var preemptionSignals = []syscall.Signal{syscall.SIGUSR1, syscall.SIGUSR2}

type preemption struct {
	ctx      context.Context // ends when a warning comes
	rehandle []func()
	timer    *time.Timer
	signals  chan os.Signal
	caught   chan struct{} // closed when catching has begun, and
	idle     chan struct{} // when it has ended
}

func watchPreemption() *preemption {
	ctx, cancel := context.WithCancelCause(context.Background())
	p := &preemption{ctx: ctx, signals: make(chan os.Signal, 1), caught: make(chan struct{}), idle: make(chan struct{})}
	for _, sig := range preemptionSignals {
		p.rehandle = append(p.rehandle, proc.Unhandle(sig))
	}
	p.timer = time.AfterFunc(longWait, func() {
		defer close(p.idle)
		for i, sig := range preemptionSignals {
			if !proc.Ignored(sig) {
				signal.Notify(p.signals, sig)
				p.rehandle[i]()
			}
		}
		close(p.caught)
		for sig := range p.signals {
			number := sig.(syscall.Signal)
			cancel(&rendezvous.Failure{
				Reason: "got " + unix.SignalName(number) + ", a pre-emption warning, before the trainer had started",
				Status: 128 + int(number),
			})
		}
	})
	return p
}

// stop returns the warning, if one came. It leaves no moment in which one would
// vanish: the signals go to the supervisor, if there is one, or else kill us.
func (p *preemption) stop(supervised bool) error {
	catching := !p.timer.Stop()
	if catching {
		<-p.caught
	}
	for i, sig := range preemptionSignals {
		if supervised {
			p.rehandle[i]()
		} else {
			proc.Unhandle(sig)
		}
	}
	if catching {
		signal.Stop(p.signals)
		close(p.signals)
		<-p.idle
	}
	return context.Cause(p.ctx)
}
