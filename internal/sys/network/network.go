// Package network answers questions about this host's addresses and names.
package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/rankshim/rankshim/internal/sys/words"
)

// Loopback is the address of a job that has one node.
const Loopback = "127.0.0.1"

// maxAddrs keeps a host with many container bridges from filling a message.
const maxAddrs = 16

type binding struct {
	device string
	addr   netip.Addr
}

func bindings() ([]binding, error) {
	devices, err := net.Interfaces()
	if err != nil {
		return nil, fmt.Errorf("cannot list network interfaces: %w", err)
	}
	var all []binding
	for _, device := range devices {
		if device.Flags&net.FlagUp == 0 {
			continue
		}
		addrs, _ := device.Addrs() // it may have just gone
		for _, a := range addrs {
			if prefix, err := netip.ParsePrefix(a.String()); err == nil && !prefix.Addr().IsLinkLocalUnicast() {
				all = append(all, binding{device.Name, prefix.Addr()})
			}
		}
	}
	// IPv4 first: several frameworks cannot parse anything else.
	slices.SortStableFunc(all, func(a, b binding) int { return a.addr.BitLen() - b.addr.BitLen() })
	return all, nil
}

// Addrs returns the addresses at which other hosts might reach this one. A
// selector, if given, is an interface's name or a network in CIDR form.
func Addrs(selector string) ([]string, error) {
	all, err := bindings()
	if err != nil && selector != "" {
		return nil, err
	}
	subnet, _ := netip.ParsePrefix(selector)
	var addrs, have []string
	for _, b := range all {
		if selector == "" && !b.addr.IsLoopback() || selector == b.device || subnet.Contains(b.addr) {
			addrs = append(addrs, b.addr.String())
		}
		have = append(have, b.device+" "+b.addr.String())
	}
	if len(addrs) == 0 && selector != "" {
		return nil, fmt.Errorf("--interface %q matches no address here; this host has %s", selector, strings.Join(have, ", "))
	}
	return addrs[:min(len(addrs), maxAddrs)], nil
}

// All returns this host's addresses, those of loopback too.
func All() (addrs []string) {
	all, _ := bindings()
	for _, b := range all {
		addrs = append(addrs, b.addr.String())
	}
	return addrs
}

// Device returns the name of the interface that has addr, or "".
func Device(addr string) string {
	all, _ := bindings()
	for _, b := range all {
		if b.addr.String() == addr {
			return b.device
		}
	}
	return ""
}

// SlowLookup is how long to wait for a name where there is another way.
const SlowLookup = 5 * time.Second

// CheckName refuses a host's name that no wait would make resolve. source is such as "MASTER_ADDR".
func CheckName(source, name string) error {
	if words.IsPasted(name) {
		return words.About(fmt.Errorf("%q is no host name or address", name), source, name)
	}
	return nil
}

// Resolve returns the addresses of a name, or none. It takes as long as the resolver
// does, which by default gives each dead name server 5 s for each search domain.
func Resolve(ctx context.Context, name string) []string {
	addrs, _ := net.DefaultResolver.LookupHost(ctx, name)
	return addrs
}

// IsLoopback reports whether host plainly means "this host".
func IsLoopback(host string) bool {
	addr, _ := netip.ParseAddr(host)
	return host == "localhost" || addr.IsLoopback()
}

// IP returns the address of one end of a TCP connection, without its port.
func IP(end net.Addr) string {
	addr, _ := netip.ParseAddrPort(end.String())
	return addr.Addr().Unmap().String()
}

// Why puts a failure to connect in few words.
func Why(err error) string {
	var errno syscall.Errno
	var dns *net.DNSError
	var timeout net.Error
	switch {
	case errors.As(err, &dns):
		return "the name does not resolve"
	case errors.As(err, &timeout) && timeout.Timeout():
		return "no answer, as if a firewall drops it"
	case errors.As(err, &errno):
		return errno.Error()
	}
	return err.Error()
}
