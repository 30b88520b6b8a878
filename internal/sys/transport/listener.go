package transport

// A listening port on a shared cluster. Anybody can connect, so the handshake is
// bounded in size and only this job's members get further. When too many
// connections are pending the oldest is evicted, and a member just dials again.

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// minPendingTime is how long a connection is safe from eviction.
const minPendingTime = time.Second

// minProofTime takes its place where a daemon vouches. In a large job, members queue for that daemon.
const minProofTime = 30 * time.Second

// Admission says which connections a listener admits, and where they go.
type Admission struct {
	Job        string // see JobTag
	MaxPending int

	// These are nil if the listener only answers checks.
	Inbox *Inbox
	Guard *Guard
	Self  *Hello
}

// Listener accepts connections and runs the server's side of the handshake.
type Listener struct {
	Admission
	Port int

	socket      net.Listener
	resumesOnly atomic.Bool
	ctx         context.Context // ends on Close
	cancel      context.CancelFunc
	accepting   sync.WaitGroup
	greeting    sync.WaitGroup

	mu          sync.Mutex
	pending     list.List // of pendingConn, oldest first
	refusals    int
	lastRefusal *Refusal
}

type pendingConn struct {
	*Conn
	since time.Time
}

// Serve listens on addr, or on every address if it is empty.
func (n Network) Serve(addr string, port int, admission Admission) (*Listener, error) {
	socket, err := n.Listen(net.JoinHostPort(addr, strconv.Itoa(port)))
	if err != nil {
		return nil, err
	}
	l := &Listener{Admission: admission, Port: socket.Addr().(*net.TCPAddr).Port, socket: socket}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	l.accepting.Go(l.accept)
	return l, nil
}

// Trouble tells of a daemon that hangs, or of connections that were turned away, or is "".
func (l *Listener) Trouble() string {
	if stalled := l.Guard.Stalled(l.Self.Node); stalled != "" {
		return stalled
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.refusals == 0:
		return ""
	case l.lastRefusal != ErrWrongSecret:
		return "a connection was turned away: " + l.lastRefusal.reason
	case l.refusals == 1:
		return "1 connection had the wrong RANKSHIM_SECRET"
	}
	return fmt.Sprintf("%d connections had the wrong RANKSHIM_SECRET", l.refusals)
}

// AdmitOnlyResumes has the listener treat everything else as another job's.
func (l *Listener) AdmitOnlyResumes() { l.resumesOnly.Store(true) }

// Close frees the port at once. It may be called again, and on nil.
func (l *Listener) Close() {
	if l == nil || l.socket.Close() != nil {
		return
	}
	l.cancel()
	l.accepting.Wait()
	l.mu.Lock()
	for l.pending.Len() > 0 {
		l.evictOldest()
	}
	l.mu.Unlock()
	l.greeting.Wait()
}

func (l *Listener) accept() {
	for {
		raw, err := l.socket.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // out of descriptors, for now
			time.Sleep(10 * time.Millisecond)
			continue
		}
		for l.ctx.Err() == nil && !l.makeRoom() {
			time.Sleep(time.Millisecond)
		}
		c := newConn(raw)
		l.mu.Lock()
		entry := l.pending.PushBack(pendingConn{c, time.Now()})
		l.mu.Unlock()
		l.greeting.Go(func() { l.admit(c, entry) })
	}
}

func (l *Listener) admit(c *Conn, entry *list.Element) {
	m, ok := l.greet(c)
	l.mu.Lock()
	l.pending.Remove(entry)
	l.mu.Unlock()
	if !ok || c.Closed() {
		c.Reset()
		return
	}
	select {
	case l.Inbox.events <- Event{From: c, Message: m, New: true}:
	case <-l.ctx.Done():
		c.Reset()
	}
}

func (l *Listener) makeRoom() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pending.Len() < l.MaxPending {
		return true
	}
	safe := minPendingTime
	if l.Guard != nil && l.Guard.Daemon != nil {
		safe = minProofTime
	}
	if time.Since(l.pending.Front().Value.(pendingConn).since) < safe {
		return false
	}
	l.evictOldest()
	return true
}

func (l *Listener) evictOldest() { l.pending.Remove(l.pending.Front()).(pendingConn).Reset() }
