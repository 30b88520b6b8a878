// Package port reserves TCP ports for trainers that will bind them later.
//
// A claim is an abstract Unix socket named after the port. Its descriptor is
// left open on purpose, and across exec: the claim then lasts as long as the
// trainer, holds for every user of the node, and needs no cleaning up.
package port

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// Above the rendezvous's ports, below torchrun's 29400 and Kubernetes's 30000.
	usualFirst, usualLast = 20000, 29399
	// Megatron also uses the two ports after the master's.
	block = 3
	// Claims sit above the descriptors that shell scripts name, but below 64: to
	// grow the table of a process with threads, the kernel waits some 10 ms.
	lowestFD = 48
)

// claims holds the descriptor of each port that this process has claimed.
var claims = struct {
	sync.Mutex
	picked, given map[int]int
	released      []int // the last few
}{picked: map[int]int{}, given: map[int]int{}}

// Pick claims a free port outside the ephemeral range, with two free after it.
func Pick() (int, error) {
	first, last := pickRange(ephemeralRange())
	blocks := (last - first + 1) / block
	start := rand.IntN(blocks)
	for i := range blocks {
		port := first + (start+i)%blocks*block
		if justReleased(port) { // a straggler of an earlier attempt may still dial it
			continue
		}
		fd, err := lock(port)
		if errors.Is(err, unix.EADDRINUSE) {
			continue
		} else if err != nil {
			return 0, fmt.Errorf("cannot claim a port: %w", err)
		}
		if bindable(port, false) == nil && unused(port+1) && unused(port+2) {
			return port, keep(claims.picked, port, fd)
		}
		_ = unix.Close(fd)
	}
	return 0, fmt.Errorf("no port from %d to %d is free; choose one with --master-port", first, last)
}

// Claim claims the port that a user chose, if this process has not already.
func Claim(port int) error {
	claims.Lock()
	_, again := claims.given[port]
	claims.Unlock()
	if again {
		return nil
	}
	fd, err := lock(port)
	if errors.Is(err, unix.EADDRINUSE) {
		return fmt.Errorf("port %d is taken by another rankshim job", port)
	} else if err != nil {
		return fmt.Errorf("cannot claim port %d: %w", port, err)
	}
	return keep(claims.given, port, fd)
}

// Inherit has Claim pass a port that an outer rankshim has claimed for us.
func Inherit(port int) {
	claims.Lock()
	defer claims.Unlock()
	claims.given[port] = -1
}

// Release frees the ports from Pick. Those that the user chose are kept for the
// next attempt.
func Release() {
	claims.Lock()
	defer claims.Unlock()
	for _, fd := range claims.picked {
		_ = unix.Close(fd)
	}
	const remembered = 32
	claims.released = slices.AppendSeq(claims.released, maps.Keys(claims.picked))
	claims.released = claims.released[max(len(claims.released)-remembered, 0):]
	clear(claims.picked)
}

func justReleased(port int) bool {
	claims.Lock()
	defer claims.Unlock()
	return slices.Contains(claims.released, port)
}

// CloseOnExec keeps the claims so far from our children.
func CloseOnExec() { setFlags(unix.FD_CLOEXEC) }

// KeepOnExec undoes that, for the trainer that this process is about to become.
func KeepOnExec() { setFlags(0) }

func setFlags(flags int) {
	claims.Lock()
	defer claims.Unlock()
	for _, fds := range []map[int]int{claims.picked, claims.given} {
		for _, fd := range fds {
			_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFD, flags)
		}
	}
}

// Check reports why a trainer could not listen on port. Connections that an
// earlier job left in TIME_WAIT do not count, as they would not for PyTorch.
func Check(port int) error {
	err := bindable(port, true)
	if errors.Is(err, unix.EADDRINUSE) {
		return fmt.Errorf("port %d is taken by another program", port)
	} else if err != nil {
		return fmt.Errorf("cannot bind port %d: %w", port, err)
	}
	return nil
}

// Lock takes a node-wide lock of any name, which ends with the descriptor. The
// error is EADDRINUSE if it is held.
func Lock(name string) (int, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	if err := unix.Bind(fd, &unix.SockaddrUnix{Name: "@rankshim/" + name}); err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

func lock(port int) (int, error) { return Lock("port/" + strconv.Itoa(port)) }

func keep(into map[int]int, port, fd int) (err error) {
	if high, dupErr := unix.FcntlInt(uintptr(fd), unix.F_DUPFD, lowestFD); dupErr == nil {
		fd, err = high, unix.Close(fd)
	} else {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_SETFD, 0)
	}
	claims.Lock()
	defer claims.Unlock()
	into[port] = fd
	return err
}

func unused(port int) bool {
	fd, err := lock(port)
	if err != nil {
		return false
	}
	_ = unix.Close(fd)
	return bindable(port, false) == nil
}

// bindable binds every address, as trainers do.
func bindable(port int, reuse bool) error {
	var addr unix.Sockaddr = &unix.SockaddrInet6{Port: port}
	fd, err := unix.Socket(unix.AF_INET6, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0)
	} else {
		addr = &unix.SockaddrInet4{Port: port}
		if fd, err = unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0); err != nil {
			return err
		}
	}
	if reuse {
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	}
	return errors.Join(unix.Bind(fd, addr), unix.Close(fd))
}

func ephemeralRange() (low, high int) {
	text, _ := os.ReadFile("/proc/sys/net/ipv4/ip_local_port_range")
	if _, err := fmt.Sscan(string(text), &low, &high); err != nil {
		return 32768, 60999
	}
	return low, high
}

// pickRange avoids the ports from which the kernel numbers outgoing
// connections, unless the site has given it nearly all of them.
func pickRange(low, high int) (first, last int) {
	for _, r := range [][2]int{
		{usualFirst, min(usualLast, low-1)},
		{max(usualFirst, high+1), 65535},
		{1024, min(usualLast, low-1)},
	} {
		if r[1]-r[0] >= 1000 {
			return r[0], r[1]
		}
	}
	return usualFirst, usualLast
}
