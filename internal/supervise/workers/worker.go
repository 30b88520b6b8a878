package workers

// One child process. It gets a session of its own, not just a group: it can then
// read our terminal, as pdb must, while Ctrl-C still comes to us.

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/internal/sys/proc"
)

type worker struct {
	Child
	index          int
	pid            int
	stdout, stderr *stream // stdout is nil where the child writes straight to a terminal
	log            *sink
	sent           syscall.Signal // by us, to stop it
	report         int            // a pipe from its starter, or 0
	ended          bool
	killedBy       syscall.Signal
}

func (s *Parent) spawn(w *worker) (err error) {
	files := []uintptr{uintptr(w.Input), 1, 2}
	if !w.Stdin {
		null, err := syscall.Open(os.DevNull, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
		if err != nil {
			return proc.Explain("open its input", err)
		}
		defer func() { _ = syscall.Close(null) }()
		files[0] = uintptr(null)
	}
	w.log = s.openLog(w.Log, 0o666)
	w.stderr = &stream{to: s.stderr, log: w.log, tag: *cmp.Or(w.ErrTag, &w.Tag)}
	if w.HideErr {
		w.stderr.to = nil
	}
	switch {
	case w.Hide:
		w.stdout = &stream{log: w.log}
	case !w.Direct || !s.stdout.terminal || w.Tag != "" || w.log != nil:
		w.stdout = &stream{to: s.stdout, log: w.log, tag: w.Tag}
	default: // we cannot see where its output ends
		s.stdout.update(func() { s.stdout.midLine = true })
	}
	for fd, out := range []*stream{1: w.stdout, 2: w.stderr} {
		if out == nil {
			continue
		}
		end, err := out.open()
		if err != nil {
			return proc.Explain("capture its output", err)
		}
		defer func() { _ = syscall.Close(end) }()
		files[fd] = uintptr(end)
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
	return s.fork(w, files)
}

func (s *Parent) fork(w *worker, files []uintptr) error {
	report := make([]int, 2)
	if err := syscall.Pipe2(report, syscall.O_CLOEXEC|syscall.O_NONBLOCK); err != nil {
		return proc.Explain("start a process", err)
	}
	defer func() { _ = syscall.Close(report[1]) }()
	w.report = report[0]
	// It keeps its number, since a low one may be a descriptor that the worker is to inherit.
	_, _ = unix.FcntlInt(uintptr(report[1]), unix.F_SETFD, 0)

	c := w.Command
	c.Env = slices.DeleteFunc(slices.Clone(c.Env), func(e string) bool { return strings.HasPrefix(e, MarkerName+"=") })
	c.Env = append(c.Env, s.guard.marker)
	argv, env := c.viaStarter(report[1])
	pid, err := syscall.ForkExec(self, argv, &syscall.ProcAttr{
		Env: append(env, s.guard.marker), Files: files, Sys: &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL},
	})
	if err != nil {
		return proc.Explain("start a process", err)
	}
	w.pid = pid
	return nil
}

// NotStarted is the end of a worker that never ran.
func NotStarted(worker int, why error) control.Ending {
	return control.Ending{Worker: worker, Exit: control.Exit{Status: proc.StatusOf(why), How: control.HowNotStarted + why.Error()}}
}

func describe(status syscall.WaitStatus) control.Exit {
	if status.Signaled() {
		return control.ExitWith(128+int(status.Signal()), proc.SignalName(status.Signal()))
	}
	return control.ExitWith(status.ExitStatus(), "")
}

func (s *Parent) failStart(w *worker, why error) {
	w.ended = true
	go func() { s.Exits <- NotStarted(w.index, why) }()
}

// endStarters gives up on the workers whose exec has outlasted the limit.
func (s *Parent) endStarters() {
	if s.startBy.IsZero() || time.Now().Before(s.startBy) {
		return
	}
	s.startBy = time.Time{}
	for _, w := range s.workers {
		if !w.ended && isStarter(w.pid) {
			s.end(w.pid, syscall.SIGKILL)
			s.failStart(w, errors.New(w.File+" does not answer within --timeout; it may be on a file server that is down"))
		}
	}
}

// reapWorker sends the worker's end to Exits, once its last words have been read.
func (s *Parent) reapWorker(w *worker) {
	status, usage, ended := reap(w.pid)
	if !ended {
		return
	}
	if err := startError(w.report, status); err != nil {
		s.failStart(w, err)
		return
	}
	w.ended = true
	at := time.Now()
	e := control.Ending{Worker: w.index, Exit: describe(status), Sent: control.Signal(w.sent)}
	e.Exit.GPU, e.Exit.Log = w.GPU, w.Log
	if status.Signaled() {
		w.killedBy = status.Signal()
	}
	if (w.killedBy == syscall.SIGKILL || status.ExitStatus() == 128+int(syscall.SIGKILL)) && w.sent != syscall.SIGKILL {
		if why := outOfMemory(ownCgroup(), s.oomKills, usage.Maxrss<<10); why != "" {
			e.Exit.How += ": " + why
		}
	}
	for _, out := range w.streams() {
		out.hurry()
	}
	go func() {
		if status.ExitStatus() != 0 {
			for _, out := range w.streams() {
				out.catchUp()
			}
			e.Words = w.lastWords(tracebackAge)
			if s.stderr.shared { // another task may write the verdict
				s.stderr.startLine("")
			}
		}
		e.Age = time.Since(at)
		s.Exits <- e
	}()
}

func (w *worker) streams() (open []*stream) {
	for _, s := range []*stream{w.stdout, w.stderr} {
		if s != nil && s.from != nil {
			open = append(open, s)
		}
	}
	return open
}

// finishOutput returns a measure of the output that is still on its way.
func (w *worker) finishOutput() (pending int) {
	for _, s := range w.streams() {
		if !s.finish() {
			pending++
		}
	}
	if pending == 0 {
		w.log.close()
	}
	return pending + w.log.pending()
}

func (w *worker) release() {
	for _, s := range w.streams() {
		s.abandon()
	}
	w.log.discard()
	w.log.close()
	if w.report != 0 {
		_ = syscall.Close(w.report)
	}
}
