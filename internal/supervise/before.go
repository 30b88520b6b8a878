package supervise

// --before: one command on each node, before any trainer starts.

import (
	"context"
	"fmt"
	"os/exec"
	"syscall"
	"time"

	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/internal/supervise/workers"
	"github.com/rankshim/rankshim/internal/sys/proc"
)

// runBefore runs the command beside the loop. stopBefore kills it, and waits a moment.
func (l *loop) runBefore() {
	file, env := l.spec.BeforeCommand(l.Placement)
	ctx, cancel := context.WithCancel(context.Background())
	output := new(workers.Tail)
	var cmd *exec.Cmd
	err := proc.Start(file, l.spec.Before, func(file string, argv []string) error {
		cmd = exec.CommandContext(ctx, file)
		cmd.Args, cmd.Env, cmd.Stdout, cmd.Stderr = argv, env, output, output
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
		cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
		cmd.WaitDelay = 200 * time.Millisecond // a daemon that it has started may hold the pipe
		return cmd.Start()                     // on this thread, for Pdeathsig
	})
	if err != nil {
		cancel()
		l.queue = append(l.queue, control.RanBefore{How: control.HowNotStarted + err.Error()})
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = cmd.Wait() // ProcessState has the outcome
		var e control.RanBefore
		switch status := cmd.ProcessState.Sys().(syscall.WaitStatus); {
		case status.Signaled():
			e = control.RanBefore{How: "was killed by " + proc.SignalName(status.Signal()), Output: output.Lines()}
		case status.ExitStatus() != 0:
			e = control.RanBefore{How: fmt.Sprintf("exited with status %d", status.ExitStatus()), Output: output.Lines()}
		}
		l.answers <- e
	}()
	l.stopBefore = func() {
		l.stopBefore = func() {}
		cancel()
		select {
		case <-done:
		case <-time.After(time.Second):
		}
	}
}
