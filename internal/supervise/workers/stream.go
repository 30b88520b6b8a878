package workers

// A child's stdout or stderr on its way to ours. It is passed on in whole lines,
// where a carriage return also ends one. If ours is a terminal, so is the
// child's, so that it keeps its colours and progress bars.

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	maxLine = 64 << 10 // a longer line is passed on in pieces
	// How long an unfinished line, such as a prompt, is held back; a tenth of it
	// at a terminal. With tags it is held until it ends.
	promptWait = time.Second
	// fullPipe is the most that a pipe can hold, unless root has enlarged it.
	fullPipe = 1 << 20
)

type stream struct {
	to   *sink // nil if hidden
	log  *sink
	tag  string
	from *os.File
	raw  syscall.RawConn
	done chan struct{}

	// credit is how much may be queued without waiting for room. It lets us read a
	// dead worker's last words although nobody reads our own output.
	credit atomic.Int64
	last   atomic.Bool // no writer of ours is left

	mu   sync.Mutex // held from a read until the tail has its bytes
	tail Tail
}

// open returns the child's end.
func (s *stream) open() (int, error) {
	ends := make([]int, 2)
	if s.to == nil || !s.to.terminal || openTerminal(ends) != nil {
		if err := syscall.Pipe2(ends, syscall.O_CLOEXEC); err != nil {
			return -1, err
		}
	}
	_ = syscall.SetNonblock(ends[0], true) // for deadlines
	s.from, s.done = os.NewFile(uintptr(ends[0]), "output"), make(chan struct{})
	s.raw, _ = s.from.SyscallConn() // fails only on a closed file
	s.resize()
	go s.copy()
	return ends[1], nil
}

func openTerminal(ends []int) error {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	master, err := unix.Open("/dev/ptmx", flags, 0)
	if err != nil {
		return err
	}
	_ = unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0)
	slave, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, flags)
	if errno != 0 {
		return errors.Join(errno, unix.Close(master))
	}
	ends[0], ends[1] = master, int(slave)
	if mode, err := unix.IoctlGetTermios(ends[1], unix.TCGETS); err == nil {
		mode.Oflag &^= unix.OPOST // the real terminal adds the carriage returns
		_ = unix.IoctlSetTermios(ends[1], unix.TCSETS, mode)
	}
	return nil
}

func (s *stream) resize() {
	if s.to == nil || !s.to.terminal {
		return
	}
	if size, err := unix.IoctlGetWinsize(s.to.fd, unix.TIOCGWINSZ); err == nil {
		size.Col -= min(uint16(len(s.tag)), size.Col/2) // leave room for the tag
		_ = s.raw.Control(func(fd uintptr) { _ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, size) })
	}
}

func (s *stream) copy() {
	defer close(s.done)
	defer func() { _ = s.from.Close() }()
	mayWait := func() bool { return s.credit.Load() <= 0 }
	held := make([]byte, 0, 4<<10)
	var tagged []byte
	for {
		n, err := s.read(held[len(held):cap(held)], len(held) > 0 && s.tag == "")
		held = held[:len(held)+n]
		filled := len(held) == cap(held)
		whole := bytes.LastIndexAny(held, "\r\n") + 1
		if err != nil || whole == 0 && len(held) >= maxLine {
			whole = len(held)
		} else if whole > 0 && held[whole-1] == '\r' && s.tag == "" {
			whole = len(held) // "\r 45%" is a progress bar, to be seen now
		}
		s.log.write(held[:whole], mayWait)
		if s.tag == "" {
			s.to.write(held[:whole], mayWait)
		} else {
			tagged = appendTagged(tagged[:0], s.tag, held[:whole])
			s.to.write(tagged, mayWait)
		}
		s.credit.Add(-int64(n))
		held = held[:copy(held, held[whole:])]
		if filled && cap(held) < maxLine {
			held = slices.Grow(held, 2*cap(held)-len(held))
		}
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
	}
}

// read gives a deadline error if impatient and nothing comes.
func (s *stream) read(p []byte, impatient bool) (n int, err error) {
	var deadline time.Time
	if impatient && s.to != nil && s.to.terminal {
		deadline = time.Now().Add(promptWait / 10)
	} else if impatient {
		deadline = time.Now().Add(promptWait)
	}
	_ = s.from.SetReadDeadline(deadline)
	try := func(fd uintptr) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		n, err = syscall.Read(int(fd), p)
		n = max(n, 0)
		s.tail.add(p[:n])
		return err != syscall.EAGAIN
	}
	if !s.last.Load() {
		if waitErr := s.raw.Read(try); waitErr != nil && !s.last.Load() {
			return 0, waitErr
		}
	}
	// Take what is there, but no more: a process outside the job may hold the pipe.
	if n == 0 && s.last.Load() && s.credit.Load() > 0 {
		_ = s.raw.Control(func(fd uintptr) { try(fd) })
	}
	if n == 0 {
		return 0, io.EOF
	}
	return n, nil
}

// appendTagged puts tag before each line, and ends the last.
func appendTagged(out []byte, tag string, data []byte) []byte {
	ends := "\r\n"
	if bytes.IndexByte(data, '\r') < 0 {
		ends = "\n" // one byte is found many times faster than either of two
	}
	for len(data) > 0 {
		end := bytes.IndexAny(data, ends) + 1
		if end == 0 {
			return append(append(append(out, tag...), data...), '\n')
		}
		if data[end-1] == '\r' && end < len(data) && data[end] == '\n' {
			end++
		}
		if end > 1 || data[0] == '\n' { // a bare return only goes back to the margin
			out = append(out, tag...)
		}
		out, data = append(out, data[:end]...), data[end:]
	}
	return out
}

// hurry has what is in the pipe now read at once.
func (s *stream) hurry() {
	s.credit.Store(fullPipe + 2*maxLine)
	s.to.wake()
	s.log.wake()
}

// catchUp waits until the tail has all that was written so far.
func (s *stream) catchUp() {
	pause := 20 * time.Millisecond // for a filter to pass the last lines on
	for end := time.Now().Add(time.Second); time.Now().Before(end); pause = time.Millisecond {
		select {
		case <-s.done:
			return
		case <-time.After(pause):
		}
		unread := 0
		_ = s.raw.Control(func(fd uintptr) { unread, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ) })
		if unread == 0 {
			return
		}
	}
}

// finish stops waiting for more, and reports whether all has been passed on.
func (s *stream) finish() bool {
	if !s.last.Load() {
		s.hurry()
		s.last.Store(true)
		_ = s.from.SetReadDeadline(time.Now())
	}
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

// abandon frees the descriptor of a stream that may not have finished.
func (s *stream) abandon() {
	_ = s.from.Close()
	s.hurry()
}
