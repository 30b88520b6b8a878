package workers

// Our own stdout and stderr, the logs, and other files that must be written
// before the task ends. None of it blocks the caller.

import (
	"cmp"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/internal/sys/proc"
)

// Output lasts for the whole job.
type Output struct {
	// Troubles has why a file is not written. Other tasks usually find the same.
	Troubles chan control.Warned

	stdout, stderr *sink
	logLimit       time.Duration
	record         *sink
	writing        *atomic.Int64 // files that are being written in the background
}

// NewOutput gives up on a log that takes nothing for logLimit. shared says that
// other tasks may have the same stdout and stderr, so that lines must be written in small pieces.
func NewOutput(logLimit time.Duration, shared bool) *Output {
	o := &Output{Troubles: make(chan control.Warned, 16), logLimit: logLimit, writing: new(atomic.Int64)}
	o.stdout, o.stderr = standardSink("stdout", 1, shared, o.warn), standardSink("stderr", 2, shared, o.warn)
	// Where both are one pipe or terminal, one queue keeps their lines in order.
	var out, err syscall.Stat_t
	if syscall.Fstat(1, &out) == nil && syscall.Fstat(2, &err) == nil && out.Dev == err.Dev && out.Ino == err.Ino {
		o.stderr = o.stdout
	}
	return o
}

// Say queues a message for stderr, behind the workers' output so far.
func (o *Output) Say(text string) { o.stderr.startLine(proc.Message(text)) }

func (o *Output) warn(text string) { o.Say("warning: " + text) }

// Write runs write in the background, once there is a folder for path. Until it
// returns, it counts as output that is on its way.
func (o *Output) Write(topic, path string, write func(path string) error) {
	writing := o.writing
	writing.Add(1)
	go func() {
		defer writing.Add(-1)
		noFolder := os.MkdirAll(filepath.Dir(path), 0o777)
		if err := write(path); err != nil {
			o.Troubles <- control.Warned{Topic: topic, Text: "cannot save the " + topic + ": " + cmp.Or(noFolder, err).Error()}
		}
	}()
}

// openLog returns nil, which takes writes too, if there is no log.
func (o *Output) openLog(path string, mode uint32) *sink {
	if path == "" {
		return nil
	}
	warn := func(text string) { o.Troubles <- control.Warned{Topic: "log", Text: text} }
	k := newSink(path, 1<<20, warn)
	k.stallLimit = o.logLimit
	go k.run(func() (int, error) {
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return -1, err
		}
		return syscall.Open(path, syscall.O_WRONLY|syscall.O_CREAT|syscall.O_APPEND|syscall.O_CLOEXEC, mode)
	})
	return k
}

// Append adds a line to the launch's record, which has one path. The record is private, since it holds the command line.
func (o *Output) Append(path string, line []byte) {
	if o.record == nil {
		o.record = o.openLog(path, 0o600)
	}
	o.record.write(line, nil)
}

// Pending measures what has yet to be written.
func (o *Output) Pending() int {
	n := o.stdout.pending() + o.record.pending() + int(o.writing.Load()) + len(o.Troubles)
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
	for end := time.Now().Add(limit); o.stderr.pending()+o.record.pending()+int(o.writing.Load()) > 0 && time.Now().Before(end); {
		time.Sleep(time.Millisecond)
	}
}
