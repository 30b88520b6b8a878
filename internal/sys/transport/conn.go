package transport

// One connection and its send queue. Write errors are ignored: the reader finds
// a broken connection too, and only after everything that the peer had sent.

import (
	"bufio"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// smallFrame always fits the socket's buffer during a rendezvous.
const smallFrame = 4096

// Conn is a connection that carries frames.
type Conn struct {
	Peer *Hello // the other end, after the handshake

	socket socket
	reader *bufio.Reader
	proof  string // on the server: its own proof, for Welcome
	closed atomic.Bool

	mu      sync.Mutex
	queue   net.Buffers
	flushed chan struct{} // nil unless the queue is being written
}

// A socket notes that bytes arrive, so that a long frame does not count as silence.
type socket struct {
	net.Conn
	heard atomic.Bool
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if n > 0 {
		s.heard.Store(true)
	}
	return n, err
}

func newConn(raw net.Conn) *Conn {
	c := &Conn{socket: socket{Conn: raw}}
	c.reader = bufio.NewReaderSize(&c.socket, 512)
	return c
}

// LocalAddr returns this end's address.
func (c *Conn) LocalAddr() net.Addr { return c.socket.LocalAddr() }

// RemoteAddr returns the other end's address.
func (c *Conn) RemoteAddr() net.Addr { return c.socket.RemoteAddr() }

// Send sends one of the few messages of a rendezvous, without waiting for the peer.
func (c *Conn) Send(m Message) {
	frame := encode(m)
	if len(frame) > smallFrame || c.writing() != nil {
		c.enqueue(frame, nil)
		return
	}
	_, _ = c.socket.Write(frame)
}

// post sends a message of a link, when the socket's buffer may be full.
func (c *Conn) post(m Message) { c.enqueue(encode(m), m.Data) }

func (c *Conn) enqueue(frame, data []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queue = append(c.queue, frame, data)
	if c.flushed == nil {
		c.flushed = make(chan struct{})
		go func() {
			for batch := c.dequeue(); batch != nil; batch = c.dequeue() {
				_, _ = batch.WriteTo(c.socket.Conn)
			}
		}()
	}
}

func (c *Conn) dequeue() (batch net.Buffers) {
	c.mu.Lock()
	defer c.mu.Unlock()
	batch, c.queue = c.queue, nil
	if batch == nil {
		close(c.flushed)
		c.flushed = nil
	}
	return batch
}

func (c *Conn) writing() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.flushed
}

// CloseAll closes the connections once their queues are written, or after limit.
func CloseAll(conns []*Conn, limit time.Duration) {
	deadline := time.Now().Add(limit)
	for _, c := range conns {
		if flushed := c.writing(); flushed != nil {
			select {
			case <-flushed:
			case <-time.After(time.Until(deadline)):
			}
		}
		c.Close()
	}
}

// Close discards the queue. The kernel still delivers what has been written.
func (c *Conn) Close() {
	c.closed.Store(true)
	_ = c.socket.Close()
}

// Reset closes without TIME_WAIT, which would keep a trainer off the port.
func (c *Conn) Reset() {
	if tcp, ok := c.socket.Conn.(interface{ SetLinger(int) error }); ok {
		_ = tcp.SetLinger(0)
	}
	c.Close()
}

// neverTimeOut keeps the kernel from ending the connection after some 15 minutes of silence. The link decides that.
func (c *Conn) neverTimeOut() {
	if tcp, ok := c.socket.Conn.(*net.TCPConn); ok {
		raw, _ := tcp.SyscallConn() // fails only on nil
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, math.MaxInt32)
		})
	}
}

// Closed reports whether this end has been closed or reset.
func (c *Conn) Closed() bool { return c.closed.Load() }
