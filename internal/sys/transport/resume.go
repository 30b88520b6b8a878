package transport

// Resuming a session. TCP doubles its pause after each retransmission, so an old
// connection can stay quiet long after a partition has healed. A new one does not.
//
//	member                               server
//	dials each tick, while it is silent
//	resume, unacknowledged data  ---->   moves to this connection, resets the old
//	resets its older ones        <----   ping, unacknowledged data; or dropped
//
// The member keeps its older connections until it hears the server on a newer
// one. So either side that has no connection left knows that its peer is gone.
//
// After the start the server's port accepts only resume, so a later rankshim moves
// on to the next port. Beyond a round trip of about 350 ms, the longest partition
// that a session survives is shorter than the timeout by twice the excess.

import (
	"context"
	"time"
)

// redialAfter is how long a silence may last before a member dials again.
const redialAfter = time.Second

// redial is a member's attempts to reach a silent server.
type redial struct {
	connected chan *Conn
	ctx       context.Context // of the dials under way
	cancel    context.CancelFunc
	next      time.Duration // the link's age at which it may dial again
}

func (r *redial) stop() {
	if r.ctx != nil {
		r.cancel()
		r.ctx = nil
	}
}

func (l *Link) redialIfSilent(s *session) {
	r := &l.redial
	// Each direction has its own back-off, so hearing the server is not enough.
	if max(s.silent, s.unheard) <= redialAfter {
		r.stop()
		r.next = 0
		return
	}
	if l.age < r.next {
		return
	}
	if r.ctx == nil {
		r.ctx, r.cancel = context.WithCancel(context.Background())
	}
	go l.dial(r.ctx, s.conns[0].RemoteAddr().String())
}

// dial ignores errors. A refusal may come from a firewall, and proves no death.
func (l *Link) dial(ctx context.Context, addr string) {
	c, err := l.cfg.Network.Connect(ctx, addr)
	if err != nil {
		return
	}
	select {
	case l.redial.connected <- c:
	case <-ctx.Done():
		c.Reset()
	}
}

// resumeOn is the member's part.
func (l *Link) resumeOn(c *Conn) {
	if l.redial.ctx == nil { // another dial was faster, or none is needed any more
		c.Reset()
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.sessions[l.cfg.Conns[0].Peer.Rank]
	// A frozen server's kernel accepts every dial, so pause longer after each.
	l.redial.stop()
	l.redial.next = l.age + (redialAfter/2)<<len(s.conns)
	s.epoch++
	c.post(Message{Kind: KindResume, Hello: &Hello{Version: Version, Job: l.cfg.Self.Job, Rank: l.cfg.Self.Rank}, Text: s.token,
		Seq: s.epoch})
	l.resend(s, c)
}

// onResume is the server's part.
func (l *Link) onResume(e Event) {
	s := l.sessions[e.Hello.Rank]
	switch {
	case e.Kind != KindResume || s == nil || !same(e.Text, s.token):
		e.From.Reset()
	case s.lost == ErrSilent:
		l.attach(s, e.From)
		e.From.post(Message{Kind: KindDropped})
	case s.lost != nil || e.Seq <= s.epoch:
		e.From.Reset()
	default:
		s.epoch, s.silent = e.Seq, 0
		l.detachAll(s)
		l.resend(s, e.From)
	}
}

func (l *Link) resend(s *session, c *Conn) {
	l.attach(s, c)
	c.post(s.ping())
	for _, m := range s.unacked {
		c.post(m)
	}
}
