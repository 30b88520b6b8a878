package main

// Gloo tells its peers the address of its own host name, which may be 127.0.1.1
// or on a network that they are not on. Then it must be told the interface.

import (
	"context"

	"github.com/rankshim/rankshim/internal/network"
	"github.com/rankshim/rankshim/rendezvous"
)

// findInterface looks the name up during the meeting. Its result gives the
// interface to name, or "" if there is no need.
func (j *job) findInterface() func(*rendezvous.Group) string {
	own := make(chan []string, 1)
	ask := j.iface == "" && j.id.LocalSize != j.id.Size && j.env.Get("GLOO_SOCKET_IFNAME") == ""
	if ask {
		go func() { own <- network.Resolve(context.Background(), j.self.Hostname) }()
	}
	return func(group *rendezvous.Group) string {
		if j.iface == "" && (!ask || group.NodeCount == 1) {
			return ""
		}
		if ask {
			if addrs := <-own; len(addrs) > 0 && addrs[0] == group.Addr {
				return ""
			}
		}
		return network.Device(group.Addr)
	}
}
