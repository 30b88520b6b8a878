package workers

// Our own stdout and stderr, the logs, and other files that must be written
// before the task ends. None of it blocks the caller.

import (
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/internal/sys/proc"
)

// Output may be used without a Supervisor.
type Output struct {
	// Events has how workers ended, and what became of files.
	Events chan control.Event

	stdout, stderr *sink
	logLimit       time.Duration
	record         *sink
	writing        *atomic.Int64 // files that are being written in the background
}

// NewOutput gives up on a log that takes nothing for logLimit. shared says that
// other tasks may have the same stdout and stderr, so that lines must be written in small pieces.
func NewOutput(logLimit time.Duration, shared bool) *Output {
	o := &Output{Events: make(chan control.Event, 16), logLimit: logLimit, writing: new(atomic.Int64)}
	o.stdout, o.stderr = standardSink("stdout", 1, shared, o.warn), standardSink("stderr", 2, shared, o.warn)
	// Where both are one pipe or terminal, one queue keeps their lines in order.
	var out, err syscall.Stat_t
	if syscall.Fstat(1, &out) == nil && syscall.Fstat(2, &err) == nil && out.Dev == err.Dev && out.Ino == err.Ino {
		o.stderr = o.stdout
	}
	return o
}

// Say queues a message for stderr, behind the workers' output so far.
func (o *Output) Say(text string) { o.stderr.write([]byte(proc.Message(text)), nil) }

func (o *Output) warn(text string) { o.Say("warning: " + text) }

// Write runs write in the background, and sends its event to Events. Until then
// it counts as output that is on its way.
func (o *Output) Write(write func() []control.Event) {
	writing := o.writing
	writing.Add(1)
	go func() {
		defer writing.Add(-1)
		for _, e := range write() {
			o.Events <- e
		}
	}()
}

// openLog returns nil, which takes writes too, if there is no log.
func (o *Output) openLog(path string) *sink {
	if path == "" {
		return nil
	}
	// Usually all ranks find the same, so the coordinator tells only the first.
	warn := func(text string) { o.Events <- control.Warned{Topic: "log", Text: text} }
	k := newSink(path, 1<<20, warn)
	k.stallLimit = o.logLimit
	go k.run(func() (int, error) {
		_ = os.MkdirAll(filepath.Dir(path), 0o777) // the open tells
		return syscall.Open(path, syscall.O_WRONLY|syscall.O_CREAT|syscall.O_APPEND|syscall.O_CLOEXEC, 0o666)
	})
	return k
}

// Append adds a line to the launch's record, which has one path.
func (o *Output) Append(path string, line []byte) {
	if o.record == nil {
		o.record = o.openLog(path)
	}
	o.record.write(line, nil)
}

// Pending measures what has yet to be written.
func (o *Output) Pending() int {
	n := o.stdout.pending() + o.record.pending() + int(o.writing.Load()) + len(o.Events)
	if o.stderr != o.stdout {
		n += o.stderr.pending()
	}
	return n
}

// Discard gives up on the output of sinks that have stalled.
func (o *Output) Discard() {
	o.record.discard()
	o.stdout.discard()
	o.stderr.discard()
	o.writing = new(atomic.Int64)
}

// Flush waits up to limit for the last messages to be written.
func (o *Output) Flush(limit time.Duration) {
	for end := time.Now().Add(limit); o.stderr.pending()+o.record.pending() > 0 && time.Now().Before(end); {
		time.Sleep(time.Millisecond)
	}
}
