package rendezvous

// Everything that a rendezvous asks of the machine, so that tests can replace it.

import (
	"context"
	"errors"
	"math"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rankshim/rankshim/internal/sys/network"
	"github.com/rankshim/rankshim/internal/sys/port"
	"github.com/rankshim/rankshim/internal/sys/transport"
)

type system struct {
	network      transport.Network
	hostname     func() (string, error)
	resolve      func(ctx context.Context, name string) []string
	addrs        func(selector string) ([]string, error)
	loopbackDown func() bool
	claimPort    func(chosen int, listening bool) (int, error)
	lock         func(name string) (unlock func(), won bool)
	fileLimit    func() int
	newGuard     func(secret string, oneNode, slurmStep bool) (*transport.Guard, error)
}

func realSystem() system {
	return system{
		network: transport.TCP(), hostname: os.Hostname, resolve: network.Resolve, addrs: network.Addrs,
		loopbackDown: loopbackDown, claimPort: claimMasterPort, lock: lock, fileLimit: fileLimit, newGuard: transport.NewGuard,
	}
}

// loopbackDown asks about one interface. To list them all takes milliseconds on
// a host with many containers.
func loopbackDown() bool {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(fd) }()
	request, err := unix.NewIfreq("lo")
	return err == nil && unix.IoctlIfreq(fd, unix.SIOCGIFFLAGS, request) == nil && request.Uint16()&unix.IFF_UP == 0
}

// lock takes a node-wide lock. Where locks do not work, everybody wins.
func lock(name string) (unlock func(), won bool) {
	fd, err := port.Lock(name)
	if err != nil {
		return func() {}, !errors.Is(err, syscall.EADDRINUSE)
	}
	return func() { _ = syscall.Close(fd) }, true
}

func fileLimit() int {
	var limit syscall.Rlimit // Go has raised the soft limit to the hard one
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}
