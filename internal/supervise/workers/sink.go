package workers

// A place that output goes to, with a queue and a goroutine of its own, so that
// one stalled reader stalls nothing else. If it fails, that is said once and its
// output is dropped: a full disk must not end the training.

import (
	"bytes"
	"fmt"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rankshim/rankshim/internal/sys/proc"
)

// pipeBuf is the most that a pipe takes in one piece.
const pipeBuf = 4096

type sink struct {
	name       string
	fd         int // of stdout or stderr
	terminal   bool
	shared     bool          // other tasks may write to the same place
	room       int           // writers wait while the queue is longer
	stallLimit time.Duration // if not 0, they wait only this long, and then drop
	warn       func(string)
	warned     sync.Once

	mu      sync.Mutex
	changed sync.Cond
	queue   []byte
	writing int       // bytes taken from the queue and not yet written
	moved   time.Time // when writing last began or made progress
	midLine bool      // as under a progress bar
	failed  string    // why something was not written
	closing bool
	closed  bool
}

func newSink(name string, room int, warn func(string)) *sink {
	k := &sink{name: name, room: room, warn: warn, moved: time.Now()}
	k.changed.L = &k.mu
	return k
}

func standardSink(name string, fd int, shared bool, warn func(string)) *sink {
	k := newSink(name, 128<<10, warn)
	_, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	k.fd, k.terminal, k.shared = fd, err == nil, shared
	go k.run(func() (int, error) { return fd, nil })
	return k
}

// write queues data. Unless mayWait is nil, it first waits for room for as long
// as mayWait says so.
func (k *sink) write(data []byte, mayWait func() bool) {
	if k == nil || len(data) == 0 {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for len(k.queue) >= k.room && mayWait != nil && mayWait() {
		if k.stallLimit == 0 {
			k.changed.Wait()
			continue
		}
		left := k.stallLimit - time.Since(k.moved)
		if left <= 0 {
			go k.fail(fmt.Errorf("it has taken nothing for %s", k.stallLimit))
			return
		}
		alarm := time.AfterFunc(left, k.wake)
		k.changed.Wait()
		alarm.Stop()
	}
	k.queue, k.midLine = append(k.queue, data...), data[len(data)-1] != '\n'
	k.changed.Broadcast()
}

// startLine queues whole lines, after the end of any that is unfinished.
func (k *sink) startLine(text string) {
	k.update(func() {
		if k.midLine {
			text = "\n" + text
		}
		k.queue, k.midLine = append(k.queue, text...), false
	})
}

// wake has waiting writers ask mayWait again.
func (k *sink) wake() { k.update(func() {}) }

func (k *sink) update(change func()) {
	if k != nil {
		k.mu.Lock()
		defer k.mu.Unlock()
		change()
		k.changed.Broadcast()
	}
}

func (k *sink) fail(err error) {
	k.warned.Do(func() {
		k.update(func() { k.failed = err.Error() })
		k.warn(fmt.Sprintf("output to %s is being lost, but the training goes on: %v", k.name, err))
	})
}

func (k *sink) failure() (why string) {
	k.update(func() { why = k.failed })
	return why
}

func (k *sink) run(open func() (int, error)) {
	defer k.update(func() { k.closed = true })
	fd, err := open()
	if err != nil {
		k.fail(err)
	}
	var stat syscall.Stat_t
	file := k.stallLimit > 0 || syscall.Fstat(fd, &stat) == nil && stat.Mode&syscall.S_IFMT == syscall.S_IFREG
	for data := k.take(nil); data != nil; data = k.take(data) {
		for rest := data; len(rest) > 0; {
			n := len(rest)
			if !file {
				n = k.piece(rest)
			}
			// It is tried every time: a disk may get room again.
			if err := proc.WriteAll(fd, rest[:n]); err != nil {
				k.fail(err)
			}
			rest = rest[n:]
			k.mu.Lock()
			k.writing, k.moved = max(k.writing-n, 0), time.Now()
			k.mu.Unlock()
		}
	}
	if err := syscall.Close(fd); err != nil { // NFS tells of a full disk only now
		k.fail(err)
	}
}

// take swaps the queue for a used buffer. It returns nil when the sink is to close.
func (k *sink) take(used []byte) []byte {
	k.mu.Lock()
	defer k.mu.Unlock()
	for len(k.queue) == 0 {
		if k.closing {
			return nil
		}
		k.changed.Wait()
	}
	data := k.queue
	k.queue, k.writing, k.moved = used[:0], len(data), time.Now()
	k.changed.Broadcast()
	return data
}

// piece gives as much as the reader has room for. A longer write would hide for
// how long it lasts whether the reader is slow or has stalled.
func (k *sink) piece(data []byte) int {
	if k.shared || len(data) <= pipeBuf {
		return pipePiece(data)
	}
	size, _ := unix.FcntlInt(uintptr(k.fd), unix.F_GETPIPE_SZ, 0)
	return min(len(data), max(size-k.unread(), pipeBuf))
}

// unread is how much the kernel holds for the reader of a pipe, terminal or socket.
func (k *sink) unread() int {
	n, err := unix.IoctlGetInt(k.fd, unix.TIOCOUTQ)
	if err != nil {
		n, _ = unix.IoctlGetInt(k.fd, unix.TIOCINQ)
	}
	return n
}

// pipePiece gives the length of the whole lines that a pipe takes in one go, in
// case other tasks write to the same one.
func pipePiece(data []byte) int {
	if len(data) <= pipeBuf {
		return len(data)
	}
	if end := bytes.LastIndexByte(data[:pipeBuf], '\n'); end >= 0 {
		return end + 1
	}
	if end := bytes.IndexByte(data, '\n'); end >= 0 {
		return min(end+1, maxLine)
	}
	return min(len(data), maxLine)
}

// pending is 0 once all is written, and the sink closed if it is to be.
func (k *sink) pending() (n int) {
	k.update(func() {
		n = len(k.queue) + k.writing
		if n > 0 && k.stallLimit == 0 { // so that reading less than a piece shows too
			n += k.unread()
		}
		if k.closing && !k.closed {
			n++
		}
	})
	return n
}

func (k *sink) close() { k.update(func() { k.closing = true }) }

// discard drops the output if the sink has stalled.
func (k *sink) discard() {
	k.update(func() {
		if k.writing > 0 && time.Since(k.moved) > time.Second {
			k.queue, k.writing = nil, 0
		}
	})
}
