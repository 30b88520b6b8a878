package transport

// A link is the sessions that stay open after the start. Both ends send
// heartbeats, and count silence in their own ticks, not by the clock: a job that
// is suspended as a whole counts nothing.

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"
)

// closeTime is how long Close waits for a peer that already has all data.
const closeTime = 2 * time.Second

// A pace is how closely a link watches its peers. A heartbeat goes out on every second tick.
type pace struct {
	tick time.Duration
	// resume is allowed beyond the timeout, so that any shorter partition is survived. Silence can begin
	// a heartbeat before the partition, and a resume takes a tick and two round trips after it.
	resume time.Duration
}

var (
	usual = pace{250 * time.Millisecond, 1500 * time.Millisecond}
	// Every moment counts when a spare is waiting, and a small job on one cluster can afford the heartbeats.
	brisk = pace{50 * time.Millisecond, 500 * time.Millisecond}
)

const briskUpTo = 128 // tasks

// These say why a peer is lost.
var (
	ErrClosed  = errors.New("its connection closed")
	ErrSilent  = errors.New("it is silent")
	ErrDropped = errors.New("it gave up on this process, which it had not heard for too long")
)

// These come only after [Link.AskFirst], and are not the last news of a peer.
var (
	ErrQuiet = errors.New("it has been silent for the timeout")
	ErrHeard = errors.New("it is heard again")
)

// Delivery is data from a peer, or with Err news of that peer.
type Delivery struct {
	From *Hello
	Data []byte
	Err  error
}

// LinkConfig is what a link takes over from a rendezvous.
type LinkConfig struct {
	Network Network
	Timeout time.Duration // how long a peer may be silent
	Size    int           // of the job
	// Replaceable says that a member must find itself cut off no later than the server does.
	Replaceable bool

	Inbox  *Inbox
	Conns  []*Conn  // each is being read into Inbox
	Tokens []string // for each of Conns; empty if its session cannot be resumed

	Listener *Listener // on the server: where resumes arrive
	Self     *Hello    // on a member: who resumes
}

// Link sends and receives messages, in order and exactly once.
type Link struct {
	cfg        LinkConfig
	deliveries chan Delivery
	closing    chan struct{}
	done       chan struct{}
	redial     redial
	giveUps    chan int
	pace

	mu       sync.Mutex // never held while waiting for a peer or the receiver
	closed   bool
	asks     bool             // see AskFirst
	sessions map[int]*session // by rank
	owners   map[*Conn]*session
	live     int        // sessions that are not lost
	queue    []Delivery // so that a busy receiver does not stop the heartbeats
	age      time.Duration
}

// NewLink starts a link, which owns cfg's inbox, connections and listener.
func NewLink(cfg LinkConfig) *Link {
	l := &Link{
		cfg: cfg, deliveries: make(chan Delivery), closing: make(chan struct{}), done: make(chan struct{}),
		sessions: map[int]*session{}, owners: map[*Conn]*session{}, live: len(cfg.Conns),
		giveUps: make(chan int), pace: usual,
	}
	if cfg.Replaceable && cfg.Size <= briskUpTo {
		l.pace = brisk
	}
	for i, c := range cfg.Conns {
		c.neverTimeOut()
		s := &session{peer: c.Peer, token: cfg.Tokens[i], conns: []*Conn{c}}
		l.sessions[c.Peer.Rank], l.owners[c] = s, s
	}
	l.redial.connected = make(chan *Conn)
	go l.run()
	return l
}

// Send queues a copy of data for every peer.
func (l *Link) Send(data []byte) {
	data = bytes.Clone(data)
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closed {
		for _, s := range l.sessions {
			s.send(KindData, data)
		}
	}
}

// SendTo queues a copy of data for one rank, if that is a peer.
func (l *Link) SendTo(rank int, data []byte) {
	data = bytes.Clone(data)
	l.mu.Lock()
	defer l.mu.Unlock()
	if s := l.sessions[rank]; s != nil && !l.closed {
		s.send(KindData, data)
	}
}

// Receive returns the deliveries. Close closes the channel.
func (l *Link) Receive() <-chan Delivery { return l.deliveries }

// Closing returns a channel that is closed when Close is called.
func (l *Link) Closing() <-chan struct{} { return l.closing }

// Close ends the link once every peer has what was sent, or is lost. It takes no
// longer than it takes to lose a silent peer.
func (l *Link) Close() {
	l.mu.Lock()
	if !l.closed {
		l.closed, l.asks = true, false
		for _, s := range l.sessions {
			s.send(KindClose, nil)
		}
		close(l.closing)
	}
	l.mu.Unlock()
	<-l.done
}

func (l *Link) run() {
	ticks := l.cfg.Network.Tick(l.tick)
	for open := true; open; {
		open = l.step(ticks, l.closing)
	}
	close(l.deliveries)
	for began := l.age; !l.drained(l.age - began); {
		l.step(ticks, nil)
	}
	l.redial.stop()
	l.cfg.Listener.Close()
	CloseAll(slices.Collect(maps.Keys(l.owners)), usual.tick) // a "dropped" may still be queued
	l.cfg.Inbox.Close()
	close(l.done)
}

// step waits for one thing and handles it. It returns false once stop is closed.
func (l *Link) step(ticks <-chan time.Time, stop <-chan struct{}) bool {
	var out chan<- Delivery
	var first Delivery
	if stop == nil {
		l.queue = nil
	} else if len(l.queue) > 0 {
		out, first = l.deliveries, l.queue[0]
	}
	select {
	case <-stop:
		return false
	case out <- first:
		l.queue = dropFirst(l.queue)
	case <-ticks:
		l.onTick()
	case e := <-l.cfg.Inbox.events:
		l.onEvent(e)
	case rank := <-l.giveUps:
		l.onGiveUp(rank)
	case c := <-l.redial.connected:
		l.resumeOn(c)
	}
	return true
}

// drained reports whether Close, having waited this long, may return.
func (l *Link) drained(waited time.Duration) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.live == 0 || waited >= l.cfg.Timeout+l.resume {
		return true
	}
	if waited < closeTime {
		return false
	}
	for _, s := range l.sessions {
		if !s.delivered() {
			return false
		}
	}
	return true
}

func (l *Link) onTick() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.age += l.tick
	for _, s := range l.sessions {
		if s.lost != nil {
			continue
		}
		s.countSilence(l.tick)
		l.judgeSilence(s)
		if s.lost != nil {
			continue
		}
		if l.age%(2*l.tick) == 0 {
			s.post(s.ping())
		}
		if l.cfg.Self != nil && s.token != "" {
			l.redialIfSilent(s)
		}
	}
}

func (l *Link) onEvent(e Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.owners[e.From]
	switch {
	case e.New:
		l.onResume(e)
	case s == nil: // a connection that has been replaced
	case e.Err != nil:
		l.detach(s, e.From)
		if len(s.conns) == 0 && s.lost == nil {
			l.lose(s, ErrClosed)
		}
	case s.lost == nil:
		l.onMessage(s, e)
	}
}

func (l *Link) onMessage(s *session, e Event) {
	for s.conns[0] != e.From { // the server has moved to this connection
		l.detach(s, s.conns[0])
	}
	switch {
	case e.Kind == KindPing:
		s.onPing(e.Message)
	case e.Kind == KindDropped:
		l.lose(s, ErrDropped)
	case e.Kind == KindData && s.accept(e.Message):
		l.queue = append(l.queue, Delivery{From: s.peer, Data: e.Data})
	case e.Kind == KindClose && s.accept(e.Message):
		l.lose(s, ErrClosed)
	}
}

func (l *Link) lose(s *session, why error) {
	s.lost, s.unacked = why, nil
	l.live--
	l.queue = append(l.queue, Delivery{From: s.peer, Err: why})
	l.redial.stop()
	if why == ErrSilent {
		// The peer may be frozen. Its connections stay open until it or the link
		// closes them, so that it can read this even behind a long message.
		s.post(Message{Kind: KindDropped})
		return
	}
	l.detachAll(s)
}

func (l *Link) attach(s *session, c *Conn) {
	c.neverTimeOut()
	s.conns, l.owners[c] = append(s.conns, c), s
	go l.cfg.Inbox.Read(c)
}

func (l *Link) detach(s *session, c *Conn) {
	c.Reset()
	delete(l.owners, c)
	s.conns = slices.DeleteFunc(s.conns, func(other *Conn) bool { return other == c })
}

func (l *Link) detachAll(s *session) {
	for len(s.conns) > 0 {
		l.detach(s, s.conns[0])
	}
}
