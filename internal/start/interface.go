package start

import (
	"context"

	"github.com/rankshim/rankshim/internal/sys/network"
	"github.com/rankshim/rankshim/rendezvous"
)

// findInterface returns a function that gives the interface to name to Gloo, or
// "" if there is no need. Gloo tells its peers the address of its own host name,
// which may be 127.0.1.1 or on a network that they are not on. The name is looked
// up during the rendezvous.
func (l *Launch) findInterface() func(*rendezvous.Group) string {
	own := make(chan []string, 1)
	ask := l.Interface == "" && l.ID.LocalSize != l.ID.Size && l.Env.Get("GLOO_SOCKET_IFNAME") == ""
	if ask {
		go func() {
			ctx, cancel := context.WithTimeout(context.Background(), network.SlowLookup)
			defer cancel()
			own <- network.Resolve(ctx, l.Self.Hostname)
		}()
	}
	return func(group *rendezvous.Group) string {
		if l.Interface == "" && (!ask || group.NodeCount == 1) {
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
