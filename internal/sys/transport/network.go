package transport

import (
	"context"
	"net"
	"time"
)

// Network is what a process needs from outside to talk to others.
type Network struct {
	Dial   func(ctx context.Context, addr string) (net.Conn, error)
	Listen func(addr string) (net.Listener, error)
	// Tick paces the heartbeats. A stopped process gets no ticks.
	Tick func(time.Duration) <-chan time.Time
}

// TCP returns the real network. Heartbeats take the place of keep-alives.
func TCP() Network {
	return Network{
		Dial: func(ctx context.Context, addr string) (net.Conn, error) {
			dialer := net.Dialer{KeepAlive: -1}
			return dialer.DialContext(ctx, "tcp", addr)
		},
		Listen: func(addr string) (net.Listener, error) {
			config := net.ListenConfig{KeepAlive: -1}
			config.SetMultipathTCP(false)
			return config.Listen(context.Background(), "tcp", addr)
		},
		Tick: time.Tick,
	}
}

const dialTimeout = 6 * time.Second // three SYNs

// Connect dials addr, which is a host and a port.
func (n Network) Connect(ctx context.Context, addr string) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	raw, err := n.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	return newConn(raw), nil
}
