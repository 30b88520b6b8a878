package rendezvous

// An in-memory network for testing/synctest. It has what matters of Linux's TCP:
// delay, a window, resets that leave received data readable, and retransmission
// with back-off. Processes on it can be frozen and killed.

import (
	"context"
	"io"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/rankshim/rankshim/internal/sys/waiting"
)

const window = 64 << 10

type simNet struct {
	ctx       context.Context // ends with the test
	mu        sync.Mutex
	changed   *sync.Cond
	delay     time.Duration                 // one way, between hosts
	drops     func(from, to *endpoint) bool // a partition or a firewall
	names     map[string]string
	locks     map[string]bool
	listeners map[netip.AddrPort]*simListener
	open      map[*simConn]bool
	lastPort  uint16
}

type process struct {
	net    *simNet
	host   netip.Addr
	frozen bool
}

type endpoint struct {
	*process
	port uint16
}

func (e *endpoint) addr() net.Addr {
	return net.TCPAddrFromAddrPort(netip.AddrPortFrom(e.host, e.port))
}

func (n *simNet) update(change func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change()
	n.changed.Broadcast()
}

// when runs change as soon as the process is not frozen and ready is true.
func (p *process) when(ready func() bool, change func()) {
	p.net.update(func() {
		for p.frozen || !ready() {
			p.net.changed.Wait()
		}
		change()
	})
}

func (p *process) awaitThaw() { p.when(func() bool { return true }, func() {}) }

// route returns the delay of a packet that is sent now, and whether it is dropped.
func (n *simNet) route(from, to *endpoint) (delay time.Duration, dropped bool) {
	n.update(func() {
		if from.host != to.host {
			delay, dropped = n.delay, n.drops != nil && n.drops(from, to)
		}
	})
	return delay, dropped
}

// transmit returns when a packet sent at the given time has arrived, or false if ctx ends.
func (n *simNet) transmit(ctx context.Context, from, to *endpoint, sent time.Time, pause time.Duration) bool {
	for ; ; pause *= 2 {
		delay, dropped := n.route(from, to)
		if !dropped {
			return delay == 0 || waiting.Sleep(ctx, time.Until(sent.Add(delay)))
		}
		if !waiting.Sleep(ctx, pause) {
			return false
		}
		sent = time.Now()
	}
}

func (p *process) tick(d time.Duration) <-chan time.Time {
	ticks := make(chan time.Time, 1)
	go func() {
		for waiting.Sleep(p.net.ctx, d) {
			p.awaitThaw()
			select {
			case ticks <- time.Now():
			default:
			}
		}
	}()
	return ticks
}

func (p *process) dial(ctx context.Context, addr string) (net.Conn, error) {
	p.awaitThaw()
	n := p.net
	name, port, _ := net.SplitHostPort(addr)
	if ip, known := n.names[name]; known {
		addr = net.JoinHostPort(ip, port)
	}
	to, err := netip.ParseAddrPort(addr)
	if err != nil {
		return nil, &net.DNSError{Name: name}
	}
	if to.Addr().IsLoopback() {
		to = netip.AddrPortFrom(p.host, to.Port())
	}
	near, far := &simConn{endpoint: endpoint{process: p}}, &simConn{endpoint: endpoint{&process{net: n, host: to.Addr()}, to.Port()}}
	near.peer, far.peer = far, near
	if !n.transmit(ctx, &near.endpoint, &far.endpoint, time.Now(), time.Second) ||
		!n.transmit(ctx, &far.endpoint, &near.endpoint, time.Now(), time.Second) {
		return nil, ctx.Err()
	}
	n.update(func() {
		l := n.listeners[to]
		if l == nil {
			err = syscall.ECONNREFUSED
			return
		}
		far.process, l.backlog = l.process, append(l.backlog, far)
		n.open[near], n.open[far] = true, true
	})
	return near, err
}

type simListener struct {
	endpoint
	backlog []*simConn
	closed  bool
}

func (p *process) listen(addr string) (_ net.Listener, err error) {
	_, port, _ := net.SplitHostPort(addr)
	l := &simListener{endpoint: endpoint{p, netip.MustParseAddrPort("0.0.0.0:" + port).Port()}}
	p.net.update(func() {
		if l.port == 0 {
			p.net.lastPort++
			l.port = p.net.lastPort
		}
		if p.net.listeners[l.key()] != nil {
			err = syscall.EADDRINUSE
			return
		}
		p.net.listeners[l.key()] = l
	})
	return l, err
}

func (l *simListener) key() netip.AddrPort { return netip.AddrPortFrom(l.host, l.port) }
func (l *simListener) Addr() net.Addr      { return l.addr() }

func (l *simListener) Accept() (c net.Conn, err error) {
	l.when(func() bool { return l.closed || len(l.backlog) > 0 }, func() {
		if l.closed {
			err = net.ErrClosed
			return
		}
		c, l.backlog = l.backlog[0], l.backlog[1:]
	})
	return c, err
}

func (l *simListener) Close() (err error) {
	l.net.update(func() {
		if l.closed {
			err = net.ErrClosed
			return
		}
		l.closed = true
		delete(l.net.listeners, l.key())
		for _, c := range l.backlog {
			c.close(true)
		}
	})
	return err
}

type segment struct {
	data []byte
	end  error // io.EOF for FIN, ECONNRESET for RST
	sent time.Time
}

type simConn struct {
	net.Conn // nil: deadlines are not used
	endpoint
	peer       *simConn
	out        []segment
	unread     int // bytes written that the peer has not read
	in         []byte
	end        error
	closed     bool
	resetsPeer bool
}

func (c *simConn) LocalAddr() net.Addr  { return c.addr() }
func (c *simConn) RemoteAddr() net.Addr { return c.peer.addr() }

func (c *simConn) Read(p []byte) (n int, err error) {
	c.when(func() bool { return c.closed || len(c.in) > 0 || c.end != nil }, func() {
		switch {
		case c.closed:
			err = net.ErrClosed
		case len(c.in) == 0:
			err = c.end
		default:
			n = copy(p, c.in)
			c.in = c.in[n:]
			c.peer.unread -= n
		}
	})
	return n, err
}

func (c *simConn) Write(p []byte) (n int, err error) {
	broken := func() bool { return c.closed || c.end == syscall.ECONNRESET }
	for n < len(p) && err == nil {
		c.when(func() bool { return broken() || c.unread < window }, func() {
			if broken() {
				err = syscall.EPIPE
				return
			}
			size := min(len(p)-n, window-c.unread)
			c.send(segment{data: append([]byte(nil), p[n:n+size]...)})
			c.unread += size
			n += size
		})
	}
	return n, err
}

func (c *simConn) SetLinger(int) error {
	c.net.update(func() { c.resetsPeer = true })
	return nil
}

func (c *simConn) Close() error {
	c.net.update(func() { c.close(c.resetsPeer || len(c.in) > 0) })
	return nil
}

func (c *simConn) close(reset bool) {
	if c.closed {
		return
	}
	c.closed = true
	delete(c.net.open, c)
	if reset {
		c.send(segment{end: syscall.ECONNRESET})
	} else {
		c.send(segment{end: io.EOF})
	}
}

func (c *simConn) send(s segment) {
	s.sent = time.Now()
	c.out = append(c.out, s)
	if len(c.out) == 1 {
		go c.deliver(s)
	}
}

func (c *simConn) deliver(s segment) {
	for more := true; more && c.net.transmit(c.net.ctx, &c.endpoint, &c.peer.endpoint, s.sent, 500*time.Millisecond); {
		c.net.update(func() {
			if c.peer.closed && s.end == nil {
				c.peer.send(segment{end: syscall.ECONNRESET})
			}
			c.peer.in, c.peer.end = append(c.peer.in, s.data...), s.end
			c.out = c.out[1:]
			if more = len(c.out) > 0; more {
				s = c.out[0]
			}
		})
	}
}
