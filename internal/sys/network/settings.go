package network

// The variables that tell libraries which interface to use, each read by its
// library's rules. They are often copied from another cluster.

import (
	"net"
	"slices"
	"strings"
)

// A BadSetting is such a variable, as NAME=value, that cannot work on this node.
type BadSetting struct {
	Setting string
	// Loopback says that it selects only loopback, which is right for one node.
	Loopback bool
}

const gloo, nccl = "GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"

// demands returns the parts of a value, of which each must select some interface.
func demands(variable, value string) []string {
	switch {
	case len(value) == 1 && (variable == gloo || variable == nccl): // both ignore it
		return nil
	case variable == gloo:
		return strings.Split(strings.TrimSuffix(value, ","), ",")
	}
	return []string{value}
}

// selects takes a name, or for NCCL a list of prefixes. "^" excludes them, and "=" makes them names.
func selects(variable, demand, device string) bool {
	if variable != nccl {
		return device == demand
	}
	demand, exclude := strings.CutPrefix(demand, "^")
	demand, exact := strings.CutPrefix(demand, "=")
	entries := strings.FieldsFunc(demand, func(r rune) bool { return r == ',' })
	return len(entries) == 0 || exclude != slices.ContainsFunc(entries, func(entry string) bool {
		entry, _, _ = strings.Cut(entry, ":") // a port
		return device == entry || !exact && strings.HasPrefix(device, entry)
	})
}

// CheckSettings looks at the interfaces only if one of the variables is set.
func CheckSettings(getenv func(string) string) []BadSetting {
	return checkSettings(getenv, net.Interfaces, func(device net.Interface) bool {
		addrs, err := device.Addrs()
		return len(addrs) > 0 || err != nil
	})
}

func checkSettings(getenv func(string) string, list func() ([]net.Interface, error), hasAddr func(net.Interface) bool) (bad []BadSetting) {
	var devices []net.Interface
	for _, variable := range []string{gloo, nccl, "TP_SOCKET_IFNAME", "DMLC_INTERFACE"} {
		value := getenv(variable)
		if value == "" {
			continue
		}
		if devices == nil {
			devices, _ = list()
			if devices == nil { // a sandbox may forbid it
				return nil
			}
		}
		for _, demand := range demands(variable, value) {
			has := func(loopback net.Flags) bool {
				return slices.ContainsFunc(devices, func(d net.Interface) bool {
					return d.Flags&net.FlagLoopback == loopback && selects(variable, demand, d.Name) && hasAddr(d)
				})
			}
			if !has(0) {
				bad = append(bad, BadSetting{variable + "=" + value[:min(len(value), 200)], has(net.FlagLoopback)})
			}
		}
	}
	return bad
}
