package supervise

// What is done beside the loop before and after an attempt.

import (
	"context"
	"sync"
	"time"

	"github.com/rankshim/rankshim/internal/start"
	"github.com/rankshim/rankshim/internal/start/spec"
	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/internal/supervise/workers"
	"github.com/rankshim/rankshim/internal/sys/waiting"
)

func (l *loop) doChore(chore control.Chore) {
	if chore != control.FindCheckpoint {
		l.runCommand(string(chore))
		return
	}
	go func() {
		matches, err := findCheckpoints(l.spec, l.Placement)
		if err != nil {
			l.did(control.Did{How: err.Error()})
			return
		}
		l.did(control.Did{Matches: matches})
	}()
}

func (l *loop) did(e control.Did) {
	l.doing.Store(new(awaitsOthers))
	l.answers <- e
}

// askGPUs has a limit beyond NVML's own, for a folder of LD_LIBRARY_PATH that does not answer.
func (l *loop) askGPUs(first bool) {
	answer, _ := waiting.Within(2*time.Minute, func() (e control.GPUs, _ error) {
		if devices := l.spec.Resources.Devices; devices.Variable == "CUDA_VISIBLE_DEVICES" {
			_, inherited := l.spec.Env.Lookup(devices.Variable)
			e = control.GPUs(l.gpus.Check(devices.Entries, !inherited, first))
		}
		return e, nil
	})
	l.answers <- answer
}

// aside runs work on a goroutine, and then what work returns on the loop, unless ctx has ended.
func (l *loop) aside(ctx context.Context, work func() (then func())) {
	go func() {
		then := work()
		select {
		case <-ctx.Done():
		case l.resumed <- func() {
			if ctx.Err() == nil {
				then()
			}
		}:
		}
	}()
}

// nodeCommand gives --before and --health-check the config too, as it is without a checkpoint.
func (l *loop) nodeCommand(flag string) (spec.Command, error) {
	p := l.Placement
	p.FirstOnNode = true // no other task of the node runs the command
	p, err := l.deliver(p)
	if err != nil {
		return spec.Command{}, err
	}
	return l.spec.ForNode(flag, p)
}

func (l *loop) deliver(p spec.Placement) (spec.Placement, error) {
	return start.Deliver(l.spec, p, waiting.NewLimit(context.Background(), l.Timeout, l.Say))
}

// runCommand sets stopCommand, which kills it and waits a moment.
func (l *loop) runCommand(flag string) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	l.stopCommand = func() {
		l.stopCommand = func() {}
		cancel()
		_, _ = waiting.Within(time.Second, func() (bool, error) {
			running.Wait()
			return true, nil
		})
	}
	l.aside(ctx, func() (then func()) {
		command, err := l.nodeCommand(flag)
		return func() {
			var wait func() control.Did
			if err == nil {
				wait, err = l.parent.Run(ctx, workers.Command{File: command.File, Argv: command.Argv, Env: command.Env})
			}
			if err != nil {
				l.queue = append(l.queue, control.Did{How: control.HowNotStarted + err.Error()})
				return
			}
			running.Go(func() { l.did(wait()) })
		}
	})
}
