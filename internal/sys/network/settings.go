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

// interfaceVariables gives, for a value, the tests that some interface must pass.
var interfaceVariables = []struct {
	name  string
	wants func(value string) []func(device string) bool
}{
	{"GLOO_SOCKET_IFNAME", glooRule}, {"NCCL_SOCKET_IFNAME", ncclRule}, {"TP_SOCKET_IFNAME", exactRule}, {"DMLC_INTERFACE", exactRule},
}

func exactRule(value string) []func(string) bool {
	return []func(string) bool{func(device string) bool { return device == value }}
}

// glooRule needs every name of a list. PyTorch ignores a value of one character.
func glooRule(value string) (wants []func(string) bool) {
	for name := range strings.SplitSeq(strings.TrimSuffix(value, ","), ",") {
		if len(value) > 1 {
			wants = append(wants, exactRule(name)...)
		}
	}
	return wants
}

// ncclRule needs one match for a list of prefixes. "^" excludes them, and "=" makes them names.
func ncclRule(value string) []func(string) bool {
	if len(value) < 2 {
		return nil
	}
	value, exclude := strings.CutPrefix(value, "^")
	value, exact := strings.CutPrefix(value, "=")
	entries := strings.FieldsFunc(value, func(r rune) bool { return r == ',' })
	return []func(string) bool{func(device string) bool {
		return len(entries) == 0 || exclude != slices.ContainsFunc(entries, func(entry string) bool {
			entry, _, _ = strings.Cut(entry, ":") // a port
			return device == entry || !exact && strings.HasPrefix(device, entry)
		})
	}}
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
	for _, variable := range interfaceVariables {
		value := getenv(variable.name)
		if value == "" {
			continue
		}
		if devices == nil {
			if devices, _ = list(); devices == nil { // a sandbox may forbid it
				return nil
			}
		}
		for _, wanted := range variable.wants(value) {
			has := func(loopback net.Flags) bool {
				return slices.ContainsFunc(devices, func(d net.Interface) bool {
					return d.Flags&net.FlagLoopback == loopback && wanted(d.Name) && hasAddr(d)
				})
			}
			if !has(0) {
				bad = append(bad, BadSetting{variable.name + "=" + value[:min(len(value), 200)], has(net.FlagLoopback)})
			}
		}
	}
	return bad
}
