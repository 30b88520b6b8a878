package workers

// A user's --before or --health-check. A daemon that it starts lives on, as under a shell.

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/internal/sys/proc"
)

// lastOutput is how long a chore's pipe is read after its end, if a daemon holds it open.
const lastOutput = 200 * time.Millisecond

// Run starts a chore, and kills it if ctx ends. wait is for another goroutine.
func (s *Parent) Run(ctx context.Context, c Command) (wait func() control.Did, err error) {
	output, childsEnd, err := os.Pipe()
	if err != nil {
		return nil, proc.Explain("capture its output", err)
	}
	defer func() { _ = childsEnd.Close() }()
	cmd := exec.CommandContext(ctx, self)
	cmd.Args, cmd.Env = c.viaStarter(syscall.Stderr)
	cmd.Stdout, cmd.Stderr = childsEnd, childsEnd
	// In a session of its own, so that we reap what it leaves; see orphans.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(proc.Explain("start a process", err), output.Close())
	}
	s.chore.Store(int64(cmd.Process.Pid))
	return func() control.Did { return s.awaitChore(cmd, output) }, nil
}

func (s *Parent) awaitChore(cmd *exec.Cmd, output *os.File) control.Did {
	defer func() { _ = output.Close() }()
	tail, read := new(Tail), make(chan error)
	go func() {
		_, err := io.Copy(tail, output)
		read <- err
	}()
	_ = cmd.Wait() // ProcessState has the outcome
	s.chore.Store(0)
	_ = output.SetReadDeadline(time.Now().Add(lastOutput))
	if <-read != nil {
		_ = drain(output, "detach").Run() // if it fails, the daemon is no worse off
	}
	e := describe(cmd.ProcessState.Sys().(syscall.WaitStatus))
	if e.Status == 0 {
		return control.Did{}
	}
	return control.Did{How: e.How, Output: tail.Lines(), Signal: control.SignalOf(e.Status)}
}

// DrainName is the argv[0] under which main must call Drain.
const DrainName = "daemon-drain"

// Drain discards a daemon's output, which would otherwise kill it once we have gone or
// become the trainer. It starts again as an orphan first, so that the trainer has no child.
func Drain(args []string) int {
	if len(args) == 0 {
		_, _ = io.Copy(io.Discard, os.Stdin)
		return 0
	}
	// It must not hold the launcher's pipes.
	_ = unix.CloseRange(3, ^uint(0)>>33, unix.CLOSE_RANGE_CLOEXEC)
	orphan := drain(os.Stdin)
	orphan.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if orphan.Start() != nil {
		return 1
	}
	return 0
}

func drain(pipe *os.File, args ...string) *exec.Cmd {
	return &exec.Cmd{Path: self, Args: append([]string{DrainName}, args...), Env: []string{}, Dir: "/", Stdin: pipe}
}
