package supervise

// A child's stdout or stderr on its way to ours. It is passed on in whole lines,
// where a carriage return also ends one. If ours is a terminal, so is the
// child's, so that it keeps its colours and progress bars.

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"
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
	tailBytes  = 4 << 10
	tailLines  = 10
)

type stream struct {
	to   *sink // nil if hidden
	log  *sink
	tag  string
	from *os.File
	done chan struct{}
	last atomic.Bool // no writer of ours is left

	mu   sync.Mutex
	tail []byte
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
	size, err := unix.IoctlGetWinsize(s.to.fd, unix.TIOCGWINSZ)
	if raw, rawErr := s.from.SyscallConn(); err == nil && rawErr == nil {
		size.Col -= min(uint16(len(s.tag)), size.Col/2) // leave room for the tag
		_ = raw.Control(func(fd uintptr) { _ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, size) })
	}
}

func (s *stream) copy() {
	defer close(s.done)
	defer func() { _ = s.from.Close() }()
	held := make([]byte, 0, 4<<10)
	for {
		if len(held) == cap(held) {
			held = slices.Grow(held, len(held))
		}
		n, err := s.read(held[len(held):cap(held)], len(held) > 0 && s.tag == "")
		s.remember(held[len(held) : len(held)+n])
		held = held[:len(held)+n]
		whole := bytes.LastIndexAny(held, "\r\n") + 1
		if err != nil || whole == 0 && len(held) >= maxLine {
			whole = len(held)
		} else if whole > 0 && held[whole-1] == '\r' && s.tag == "" {
			whole = len(held) // "\r 45%" is a progress bar, to be seen now
		}
		s.log.write("", held[:whole])
		s.to.write(s.tag, held[:whole])
		held = held[:copy(held, held[whole:])]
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
	if !s.last.Load() {
		if n, err = s.from.Read(p); n > 0 || !s.last.Load() {
			return n, err
		}
	}
	// Take what is there, but do not wait: a process outside the job may hold the pipe.
	raw, _ := s.from.SyscallConn()
	_ = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), p) })
	if n <= 0 {
		return 0, os.ErrClosed
	}
	return n, nil
}

func (s *stream) drain() {
	s.last.Store(true)
	_ = s.from.SetReadDeadline(time.Now())
	<-s.done
}

func (s *stream) remember(data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tail = append(s.tail, data...); len(s.tail) > tailBytes {
		s.tail = s.tail[:copy(s.tail, s.tail[len(s.tail)-tailBytes:])]
	}
}

// lastLines gives the lines as a terminal would have left them.
func (s *stream) lastLines() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var lines []string
	for line := range strings.Lines(string(s.tail)) {
		line = strings.TrimRight(line, "\r\n")
		if line = line[strings.LastIndexByte(line, '\r')+1:]; strings.TrimSpace(line) != "" {
			lines = append(lines, line)
		}
	}
	return lines[max(0, len(lines)-tailLines):]
}
