package discover

// Sockets that must outlive this program. An os.File would close them when it
// is collected, and on exec.

import (
	"io"
	"net"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rankshim/rankshim/internal/sys/proc"
)

type descriptor int

func (d descriptor) Read(p []byte) (int, error) {
	for {
		n, err := unix.Read(int(d), p)
		switch {
		case err == unix.EAGAIN: // the launcher made it non-blocking
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(d), Events: unix.POLLIN}}, -1)
		case err == unix.EINTR:
		case err != nil:
			return 0, err
		case n == 0 && len(p) > 0:
			return 0, io.EOF
		default:
			return n, nil
		}
	}
}

func (d descriptor) Write(p []byte) (int, error) {
	return len(p), proc.WriteAll(int(d), p)
}

// dialDescriptor returns a blocking socket that stays open across exec.
func dialDescriptor(addr string) (fd int, err error) {
	conn, err := net.DialTimeout("tcp", addr, 10*time.Second)
	if err != nil {
		return -1, err
	}
	defer func() { _ = conn.Close() }()
	raw, _ := conn.(*net.TCPConn).SyscallConn() // fails only on a closed connection
	_ = raw.Control(func(own uintptr) { fd, err = unix.Dup(int(own)) })
	if err != nil {
		return -1, err
	}
	return fd, unix.SetNonblock(fd, false)
}
