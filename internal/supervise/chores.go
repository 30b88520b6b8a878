package supervise

// What is done beside the loop before and after an attempt.

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"syscall"
	"time"

	"github.com/rankshim/rankshim/internal/start"
	"github.com/rankshim/rankshim/internal/start/spec"
	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/internal/supervise/workers"
	"github.com/rankshim/rankshim/internal/sys/proc"
	"github.com/rankshim/rankshim/internal/sys/slurm"
	"github.com/rankshim/rankshim/internal/sys/waiting"
)

func (l *loop) doChore(chore control.Chore) {
	if chore != control.FindCheckpoint {
		l.runCommand(string(chore))
		return
	}
	go func() {
		path, saved, err := start.NewestCheckpoint(l.spec, l.Placement)
		if err != nil {
			l.did(control.Did{How: err.Error()})
			return
		}
		l.did(control.Did{Checkpoint: &control.Checkpoint{Path: path, Saved: saved}})
	}()
}

func (l *loop) did(e control.Did) {
	l.doing.Store(new(awaitsOthers))
	l.answers <- e
}

func (l *loop) askGPUs(first bool) {
	var e control.GPUs
	if devices := l.spec.Resources.Devices; devices.Variable == "CUDA_VISIBLE_DEVICES" {
		e.Fault, e.Held = l.gpus.Check(devices.Entries, first)
	}
	l.answers <- e
}

func (l *loop) requeue(a control.Requeue) {
	warned := time.Now().Add(-a.Warned)
	note, _ := waiting.For(patience(), "", func(context.Context) (string, error) {
		path, saved, err := start.NewestCheckpoint(l.spec, l.Placement)
		if l.Checkpoint == "" || err != nil || saved.After(warned) {
			return "", err
		}
		return "\n  no new checkpoint was saved after the warning (the newest: " + cmp.Or(path, "none") + "); check that the trainer saves on that signal, or on --save-signal", nil
	})
	done, text := slurm.Own().Requeue(a.AfterTERM)
	l.answers <- control.Requeued{Done: done, Text: text + note}
}

// patience is the limit for a file server, where the job can do without its answer.
func patience() waiting.Limit {
	return waiting.NewLimit(context.Background(), control.Patience, func(string) {})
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

// deliver holds up the loop, so it gives a file server less than the whole of --timeout.
func (l *loop) deliver(p spec.Placement) (spec.Placement, error) {
	return start.Deliver(l.spec, p, waiting.NewLimit(context.Background(), min(l.Timeout, time.Minute), l.Say))
}

// runCommand sets stopCommand, which kills it and waits a moment.
func (l *loop) runCommand(flag string) {
	command, err := l.nodeCommand(flag)
	if err != nil {
		l.queue = append(l.queue, control.Did{How: control.HowNotStarted + err.Error()})
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	output := new(workers.Tail)
	var cmd *exec.Cmd
	err = proc.Start(command.File, command.Argv, func(file string, argv []string) error {
		cmd = exec.CommandContext(ctx, file)
		cmd.Args, cmd.Env, cmd.Stdout, cmd.Stderr = argv, command.Env, output, output
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
		cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
		cmd.WaitDelay = 200 * time.Millisecond // a daemon that it has started may hold the pipe
		return cmd.Start()                     // on this thread, for Pdeathsig
	})
	if err != nil {
		cancel()
		l.queue = append(l.queue, control.Did{How: control.HowNotStarted + err.Error()})
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = cmd.Wait() // ProcessState has the outcome
		var e control.Did
		switch status := cmd.ProcessState.Sys().(syscall.WaitStatus); {
		case status.Signaled():
			e = control.Did{How: "was killed by " + proc.SignalName(status.Signal()), Output: output.Lines()}
		case status.ExitStatus() != 0:
			e = control.Did{How: fmt.Sprintf("exited with status %d", status.ExitStatus()), Output: output.Lines()}
		}
		l.did(e)
	}()
	l.stopCommand = func() {
		l.stopCommand = func() {}
		cancel()
		select {
		case <-done:
		case <-time.After(time.Second):
		}
	}
}
