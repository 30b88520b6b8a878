package proc

import (
	"golang.org/x/sys/unix"

	"github.com/rankshim/rankshim/internal/sys/words"
)

// Message gives text as rankshim prints it. It may quote a worker or a user.
func Message(text string) string { return "rankshim: " + words.Printable(text) + "\n" }

// WriteAll writes to a descriptor that we share, and that another process may
// have made non-blocking. A closed pipe gives an error, not SIGPIPE.
func WriteAll(fd int, data []byte) error {
	for len(data) > 0 {
		n, err := unix.Write(fd, data)
		switch err {
		case nil:
			data = data[n:]
		case unix.EAGAIN:
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, -1)
		case unix.EINTR:
		default:
			return err
		}
	}
	return nil
}
