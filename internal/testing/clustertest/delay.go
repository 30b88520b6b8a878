// Network delay, without the kernel's netem: a host's frames leave the switch
// through one tap device, wait in the test process, and return through another.

package clustertest

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// Delay adds roundTrip to every exchange with a host on eth0, until the test ends.
func (c *Cluster) Delay(t testing.TB, host string, roundTrip time.Duration) {
	t.Helper()
	holder := c.host(host).holder
	var taps []*os.File
	for _, side := range []string{"near-", "far-"} {
		tap, err := c.openTap(side + holder)
		if err != nil {
			t.Fatalf("making a tap device: %v", err)
		}
		t.Cleanup(func() { _ = tap.Close() })
		taps = append(taps, tap)
	}
	go forward(taps[0], taps[1], roundTrip/2)
	go forward(taps[1], taps[0], roundTrip/2)
	_, err := output(c.onSwitch("sh", "-ec", `
		ip link add name "br-$1" up type bridge mcast_snooping 0
		ip link set dev "eth0-$1" master "br-$1"
		ip link set dev "near-$1" master "br-$1" up
		ip link set dev "far-$1" master br0 up`, "sh", holder))
	if err != nil {
		t.Fatal(err)
	}
}

// openTap makes a tap device on the switch. A device belongs to the network
// namespace in which /dev/net/tun was opened.
func (c *Cluster) openTap(name string) (*os.File, error) {
	request, err := unix.NewIfreq(name)
	if err != nil {
		return nil, err
	}
	request.SetUint16(unix.IFF_TAP | unix.IFF_NO_PI)
	fd := -1
	err = inNetwork(c.init.Process.Pid, func() (err error) {
		fd, err = unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), name), nil
}

// inNetwork runs work in the network namespace of a process.
func inNetwork(pid int, work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	own, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return err
	}
	defer func() { _ = own.Close() }()
	other, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", pid))
	if err != nil {
		return err
	}
	defer func() { _ = other.Close() }()
	if err := unix.Setns(int(other.Fd()), unix.CLONE_NEWNET); err != nil {
		return err
	}
	return errors.Join(work(), unix.Setns(int(own.Fd()), unix.CLONE_NEWNET))
}

func forward(from, to *os.File, delay time.Duration) {
	type frame struct {
		data []byte
		due  time.Time
	}
	queue := make(chan frame, 4096)
	defer close(queue)
	go func() {
		for f := range queue {
			time.Sleep(time.Until(f.due))
			_, _ = to.Write(f.data) // a lost frame is the sender's to repeat
		}
	}()
	for {
		data := make([]byte, 2048) // more than the MTU
		n, err := from.Read(data)
		if err != nil {
			return
		}
		queue <- frame{data[:n], time.Now().Add(delay)}
	}
}
