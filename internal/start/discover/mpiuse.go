package discover

// Whether a trainer uses MPI. An MPI library cannot start twice under one
// launcher connection: it mostly hangs. Linking the library proves nothing, as
// many builds of PyTorch do, so this looks for the connection being used.

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// MPIUse watches the launcher's PMI and PMIx connections.
type MPIUse struct {
	used       atomic.Bool
	pmixPort   string          // as /proc/net/tcp writes it
	pmixBefore map[string]bool // the connections that were there before any trainer
}

// WatchMPI must be called before the first trainer starts.
func WatchMPI() *MPIUse {
	m := new(MPIUse)
	if fd, err := PMISocket(); err == nil {
		m.tapPMI(fd)
	}
	if addr, err := pmixAddr(os.Getenv("PMIX_SERVER_URI3")); err == nil {
		m.pmixPort = fmt.Sprintf("%04X", addr.Port())
		m.pmixBefore = m.pmixClients()
	}
	return m
}

// Used reports whether a process on this node has used either. It may be called on nil.
func (m *MPIUse) Used() bool {
	if m == nil {
		return false
	}
	if m.pmixPort != "" && !m.used.Load() {
		for client := range m.pmixClients() {
			if !m.pmixBefore[client] {
				m.used.Store(true)
			}
		}
	}
	return m.used.Load()
}

// tapPMI puts a socket of ours at fd, and passes everything on.
func (m *MPIUse) tapPMI(fd int) {
	launcher, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return
	}
	_ = unix.Dup3(pair[1], fd, unix.O_CLOEXEC)
	_ = unix.Close(pair[1])
	go func() {
		_, _ = io.Copy(descriptor(pair[0]), descriptor(launcher))
		_ = unix.Shutdown(pair[0], unix.SHUT_RDWR)
	}()
	go func() {
		var first [1]byte
		if n, _, _ := unix.Recvfrom(pair[0], first[:], unix.MSG_PEEK); n > 0 {
			m.used.Store(true)
		}
		_, _ = io.Copy(descriptor(launcher), descriptor(pair[0]))
	}()
}

// pmixClients lists the ports of the PMIx server's clients. A connection that has
// closed is still there for a minute, in TIME_WAIT.
func (m *MPIUse) pmixClients() map[string]bool {
	clients := map[string]bool{}
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		text, _ := os.ReadFile(table)
		for line := range strings.Lines(string(text)) {
			fields := strings.Fields(line)
			if len(fields) < 3 {
				continue
			}
			localAddr, localPort, _ := strings.Cut(fields[1], ":")
			remoteAddr, remotePort, _ := strings.Cut(fields[2], ":")
			switch {
			case localAddr != remoteAddr:
			case localPort == m.pmixPort:
				clients[remotePort] = true
			case remotePort == m.pmixPort:
				clients[localPort] = true
			}
		}
	}
	return clients
}
