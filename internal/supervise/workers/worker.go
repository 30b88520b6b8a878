package workers

// One child process. It gets a session of its own, not just a group: it can then
// read our terminal, as pdb must, while Ctrl-C still comes to us.

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rankshim/rankshim/internal/sys/proc"
)

type worker struct {
	Child
	index          int
	pid            int
	stdout, stderr *stream // stdout is nil where the child writes straight to a terminal
	log            *sink
	sent           syscall.Signal // by us, to stop it
	ended          bool
	killedBy       syscall.Signal
}

// Exit is how a worker has ended.
type Exit struct {
	Worker   int   // its position among the children
	Err      error // why it could not start
	Status   syscall.WaitStatus
	Sent     syscall.Signal // the last that we sent to stop it, if any
	Memory   string         // how lack of it explains a SIGKILL, if it does
	At       time.Time
	GPU, Log string
	Words    LastWords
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
	env := slices.DeleteFunc(slices.Clone(w.Env), func(e string) bool { return strings.HasPrefix(e, MarkerName+"=") })
	return proc.Start(w.File, w.Argv, func(file string, argv []string) (err error) {
		w.pid, err = syscall.ForkExec(file, argv, &syscall.ProcAttr{
			Env: append(env, s.guard.marker), Files: files, Sys: &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL},
		})
		return err
	})
}

// reapWorker sends the worker's end to Exits, once its last words have been read.
func (s *Parent) reapWorker(w *worker) {
	status, usage, ended := reap(w.pid)
	if !ended {
		return
	}
	w.ended = true
	e := Exit{Worker: w.index, Status: status, Sent: w.sent, At: time.Now(), GPU: w.GPU, Log: w.Log}
	if status.Signaled() {
		w.killedBy = status.Signal()
	}
	if (w.killedBy == syscall.SIGKILL || status.ExitStatus() == 128+int(syscall.SIGKILL)) && w.sent != syscall.SIGKILL {
		e.Memory = outOfMemory(ownCgroup(), s.oomKills, usage.Maxrss<<10)
	}
	for _, out := range w.streams() {
		out.hurry()
	}
	go func() {
		if status.ExitStatus() != 0 {
			for _, out := range w.streams() {
				out.catchUp()
			}
			if e.Words = w.lastWords(tracebackAge); s.stderr.shared { // another task may write the verdict
				s.stderr.startLine("")
			}
		}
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
	if w.ErrorFile != "" {
		_ = syscall.Unlink(w.ErrorFile) // usually there is none
	}
}
