package supervise

// One child process. It gets a session of its own, not just a group: it can then
// read our terminal, as pdb must, while Ctrl-C still comes to us.

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rankshim/rankshim/internal/proc"
)

type worker struct {
	Child
	pid            int
	stdout, stderr *stream // stdout is nil where the child writes straight to a terminal
	log            *sink
	sent           syscall.Signal // by us, to stop it
	ended          bool
	exit           Exit
}

func (s *Supervisor) start(c Child, first bool) *worker {
	w := &worker{Child: c, exit: Exit{Name: c.Name, Role: c.Role, Index: c.Index, Node: s.node, GPU: c.GPU, Log: c.Log}}
	if err := s.spawn(w, first); err != nil {
		w.ended, w.exit = true, notStarted(w.exit, err)
	} else {
		s.guard.watch(w.pid)
	}
	return w
}

func notStarted(e Exit, err error) Exit {
	e.Status, e.How, e.At = proc.StatusOwn, "could not start: "+err.Error(), now()
	if cannot := (*proc.Error)(nil); errors.As(err, &cannot) {
		e.Status = cannot.Status
	}
	return e
}

func (s *Supervisor) spawn(w *worker, first bool) (err error) {
	files := []uintptr{0, 1, 2}
	if !first { // several readers would each get part of the input
		null, err := os.Open(os.DevNull)
		if err != nil {
			return err
		}
		defer func() { _ = null.Close() }()
		files[0] = null.Fd()
	}
	w.log = openLog(w.Log, s.warn)
	for fd, to := range []*sink{1: s.stdout, 2: s.stderr} {
		plain := w.Tag == "" && w.log == nil && !w.Hide
		if fd == 0 || fd == 1 && plain && to.terminal {
			continue
		}
		out := &stream{to: to, log: w.log, tag: w.Tag}
		if fd == 1 && w.Hide {
			out.to = nil
		}
		end, err := out.open()
		if err != nil {
			return fmt.Errorf("cannot capture its output: %w", err)
		}
		defer func() { _ = syscall.Close(end) }()
		if files[fd] = uintptr(end); fd == 1 {
			w.stdout = out
		} else {
			w.stderr = out
		}
	}
	undo, err := proc.Bind(w.CPUs)
	if err != nil {
		return err
	}
	defer undo()
	if w.Socket != 0 {
		_, _ = unix.FcntlInt(uintptr(w.Socket), unix.F_SETFD, 0)
		defer unix.CloseOnExec(w.Socket)
	}
	return proc.Start(w.File, w.Argv, func(file string, argv []string) (err error) {
		w.pid, err = syscall.ForkExec(file, argv, &syscall.ProcAttr{
			Env: w.Env, Files: files, Sys: &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL},
		})
		return err
	})
}

func (w *worker) running() bool   { return !w.ended }
func (w *worker) succeeded() bool { return w.ended && w.exit.Status == 0 }

func (w *worker) end(status syscall.WaitStatus) {
	e := &w.exit
	w.ended, e.At, e.Stopped = true, now(), w.sent != 0
	if !status.Signaled() {
		e.Status = status.ExitStatus()
		e.How = fmt.Sprintf("exited with status %d", e.Status)
		return
	}
	sig := status.Signal()
	e.Status, e.Signal = 128+int(sig), unix.SignalName(sig)
	if e.Signal == "" {
		e.Signal = fmt.Sprintf("signal %d", sig)
	}
	e.How = "was killed by " + e.Signal
	if sig == syscall.SIGKILL { // our TERM may have found it dying already
		e.Stopped = w.sent == sig
	}
}

func (w *worker) endedAsIfSignalled() bool {
	return slices.Contains(slices.Concat(endingSignals, warningSignals), syscall.Signal(w.exit.Status-128))
}

func (w *worker) streams() []*stream {
	return slices.DeleteFunc([]*stream{w.stdout, w.stderr}, func(s *stream) bool { return s == nil })
}

// lastWords waits a moment for the end of stderr, which an orphan may hold open.
func (w *worker) lastWords() []string {
	if w.stderr == nil {
		return nil
	}
	select {
	case <-w.stderr.done:
	case <-time.After(20 * time.Millisecond):
	}
	return w.stderr.lastLines()
}

// lastLines includes stdout only if the user has not seen it.
func (w *worker) lastLines() (stderr, stdout []string) {
	if w.stdout != nil && w.Hide {
		stdout = w.stdout.lastLines()
	}
	return w.lastWords(), stdout
}

func (w *worker) drain() {
	for _, s := range w.streams() {
		s.drain()
	}
	w.log.close()
}

func (w *worker) resize() {
	for _, s := range w.streams() {
		s.resize()
	}
}
