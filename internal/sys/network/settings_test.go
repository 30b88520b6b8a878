package network

import (
	"net"
	"strings"
	"testing"
)

func TestCheckSettings(t *testing.T) {
	devices := []net.Interface{{Name: "lo", Flags: net.FlagLoopback}, {Name: "eth0"}, {Name: "ib0"}, {Name: "bare0"}}
	for setting, want := range map[string]string{
		"GLOO_SOCKET_IFNAME=eth0":       "",
		"GLOO_SOCKET_IFNAME=eth0,ib0":   "",
		"GLOO_SOCKET_IFNAME=eth0,bond1": "absent",
		"GLOO_SOCKET_IFNAME=eth":        "absent",
		"GLOO_SOCKET_IFNAME=^lo":        "absent",
		"GLOO_SOCKET_IFNAME=bare0":      "absent",
		"GLOO_SOCKET_IFNAME=lo":         "loopback",
		"NCCL_SOCKET_IFNAME=eth":        "",
		"NCCL_SOCKET_IFNAME=bond,ib":    "",
		"NCCL_SOCKET_IFNAME=^docker,lo": "",
		"NCCL_SOCKET_IFNAME=^=eth,ib":   "",
		"NCCL_SOCKET_IFNAME==eth0":      "",
		"NCCL_SOCKET_IFNAME==eth":       "absent",
		"NCCL_SOCKET_IFNAME=bond":       "absent",
		"NCCL_SOCKET_IFNAME=^eth,ib":    "loopback",
		"TP_SOCKET_IFNAME=eth0,ib0":     "absent",
		"DMLC_INTERFACE=ib0":            "",
	} {
		name, value, _ := strings.Cut(setting, "=")
		bad := checkSettings(func(key string) string { return map[string]string{name: value}[key] },
			func() ([]net.Interface, error) { return devices, nil }, func(d net.Interface) bool { return d.Name != "bare0" })
		got := ""
		for _, b := range bad {
			if b.Setting == setting {
				got += map[bool]string{false: "absent", true: "loopback"}[b.Loopback]
			}
		}
		if got != want {
			t.Errorf("%s: want %q, got %+v", setting, want, bad)
		}
	}
}
