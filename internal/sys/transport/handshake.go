package transport

// The handshake. The two middle steps are left out for a member that demands nothing.
//
//	member                  server
//	hello       ------->               closes if the job is another
//	            <-------    challenge, which names the voucher; or denied
//	proof       ------->
//	            <-------    welcome; or denied
//
// The server's proof of a secret comes with the welcome, so that a stranger gets
// nothing to guess from. A daemon's token comes with the challenge, so that a member
// whose daemon hangs is not counted as having arrived.

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"syscall"

	"github.com/rankshim/rankshim/internal/sys/owner"
	"github.com/rankshim/rankshim/internal/sys/words"
)

// A Refusal is why two ends of one job, by its name, do not accept each other.
type Refusal struct{ reason string }

func (r *Refusal) Error() string { return r.reason }

// ErrWrongSecret is the one Refusal that trying again cannot mend.
var ErrWrongSecret = &Refusal{"it has another RANKSHIM_SECRET; give every rank the same"}

var errOtherUser = &Refusal{"the two run as different users; start every task as the same user"}

// refuse takes a reason that may hold a stranger's text.
func refuse(format string, args ...any) *Refusal {
	reason := words.Printable(fmt.Sprintf("%.500s", fmt.Sprintf(format, args...)))
	if reason == ErrWrongSecret.reason {
		return ErrWrongSecret
	}
	return &Refusal{reason}
}

// JobTag stands for the job on the wire, at a fixed length.
func JobTag(job string) string {
	sum := sha256.Sum256([]byte(job))
	return hex.EncodeToString(sum[:12])
}

// OtherVersion words the refusal of a peer.
func OtherVersion(peer, self *Hello) string {
	return fmt.Sprintf("rank %d on %s speaks protocol version %d, but rank %d on %s speaks %d; install the same rankshim on every node",
		peer.Rank, peer.Node, peer.Version, self.Rank, self.Node, Version)
}

// statement is what one side of one connection signs. Without the server's port, a
// listener on an earlier port could relay the handshake.
func statement(side Kind, h *Hello, challenge string, server net.Addr) string {
	_, port, _ := net.SplitHostPort(server.String())
	return fmt.Sprintf("rankshim %s %q %d %q %q %s", side, h.Job, h.Rank, h.Nonce, challenge, port)
}

// Greet is the member's side of the handshake. It sets c.Peer. Its error is
// [ErrStranger] or a [*Refusal].
func (c *Conn) Greet(ctx context.Context, h Hello, g *Guard) error {
	h.Demand = g.Demand()
	h.AsksKernel = h.Demand != ByNothing && g.Kernel != nil
	c.Send(Message{Kind: KindHello, Hello: &h})
	reply, err := decode(c.reader, maxGreeting)
	challenge := reply
	if err == nil && reply.Kind == KindChallenge {
		if err := c.answer(ctx, &h, g, challenge); err != nil {
			return err
		}
		reply, err = decode(c.reader, maxGreeting)
	}
	switch {
	case err == nil && reply.Kind == KindDenied && (!h.AsksKernel || g.peer(c) != owner.OtherUser):
		return refuse("%s", reply.Text)
	case err != nil || reply.Kind != KindWelcome:
		return ErrStranger
	case h.Demand == ByNothing:
	case reply.Hello.Version != Version:
		return refuse("%s", OtherVersion(reply.Hello, &h))
	case challenge.Kind != KindChallenge:
		return ErrStranger
	case !g.isDaemon(challenge.By):
		if g.check(ctx, challenge.By, reply.Proof, statement(KindWelcome, &h, challenge.Text, c.RemoteAddr())) != nil {
			return ErrStranger
		}
	}
	c.Peer = reply.Hello
	return nil
}

// answer sends the member's proof, or why it has none.
func (c *Conn) answer(ctx context.Context, h *Hello, g *Guard, challenge Message) error {
	by, proof, err := challenge.By, "", error(nil)
	switch {
	case by == "":
		return refuse("it speaks an older version of the protocol than %s; install the same rankshim on every node", h.Node)
	case !g.has(by):
		err = fmt.Errorf("it cannot prove its user by %.16q, as the rendezvous asks; give every task the same RANKSHIM_SECRET", by)
	case by == ByKernel && g.peer(c) != owner.SameUser:
		return ErrStranger
	case g.isDaemon(by):
		err = g.check(ctx, by, challenge.Proof, statement(KindWelcome, h, challenge.Text, c.RemoteAddr()))
	}
	if err == nil {
		proof, err = g.prove(ctx, by, statement(KindProof, h, challenge.Text, c.RemoteAddr()))
	}
	if errors.Is(err, owner.ErrStranger) {
		c.Send(Message{Kind: KindDenied, Text: errOtherUser.reason})
		return ErrStranger
	} else if err != nil {
		refusal := refuse("on %s, %v", h.Node, err)
		c.Send(Message{Kind: KindDenied, Text: refusal.reason})
		return refusal
	}
	c.Send(Message{Kind: KindProof, Proof: proof})
	return nil
}

// Welcome ends the server's side of the handshake.
func (c *Conn) Welcome(server *Hello) {
	c.Send(Message{Kind: KindWelcome, Proof: c.proof, Hello: server})
}

// Check returns nil if the listener at the other end belongs to the job with
// this tag. ECONNRESET can mean that it has too many pending connections.
func (c *Conn) Check(job string) error {
	if _, err := c.socket.Write(encode(Message{Kind: KindCheck, Text: job})); err != nil {
		return err
	}
	reply, err := decode(c.reader, maxGreeting)
	switch {
	case errors.Is(err, syscall.ECONNRESET):
		return err
	case err != nil || reply.Kind != KindWelcome:
		return ErrStranger
	}
	return nil
}

// greet is the server's side. It returns c's first message, and whether to admit c.
func (l *Listener) greet(c *Conn) (Message, bool) {
	m, err := decode(c.reader, maxGreeting)
	switch {
	case err != nil:
	case l.resumesOnly.Load():
		return m, m.Kind == KindResume && m.Hello.Job == l.Job // the link checks the token
	case m.Kind == KindCheck && m.Text == l.Job:
		c.sendLast(Message{Kind: KindWelcome, Hello: &Hello{Version: Version}})
	case m.Kind == KindHello && m.Hello.Job == l.Job && l.Inbox != nil:
		c.Peer = m.Hello
		err = l.authenticate(c)
		if refusal, ok := errors.AsType[*Refusal](err); ok {
			l.turnAway(c, refusal)
		}
		return m, err == nil
	}
	return m, false
}

func (l *Listener) authenticate(c *Conn) (err error) {
	g := l.Guard
	by, refusal := g.choose(c, l.Self.Node)
	if refusal != nil {
		return refusal
	}
	if by == ByNothing || by == ByKernel && !c.Peer.AsksKernel {
		return nil
	}
	// Even the kernel's word takes this round trip: a member can ask only while the connection is open.
	challenge := Message{Kind: KindChallenge, By: by, Text: rand.Text()}
	if c.proof, err = g.prove(l.ctx, by, statement(KindWelcome, c.Peer, challenge.Text, c.LocalAddr())); err != nil {
		return refuse("on %s, %v", l.Self.Node, err)
	}
	if g.isDaemon(by) {
		challenge.Proof, c.proof = c.proof, ""
	}
	c.Send(challenge)
	reply, err := decode(c.reader, maxGreeting)
	if err != nil {
		return err
	} else if reply.Kind != KindProof {
		return refuse("%s", reply.Text)
	}
	err = g.check(l.ctx, by, reply.Proof, statement(KindProof, c.Peer, challenge.Text, c.LocalAddr()))
	if err != nil && g.isDaemon(by) {
		return refuse("on %s, %v", l.Self.Node, err)
	}
	return err
}

// turnAway tells the peer alone. Nothing that a stranger says can fail the job.
func (l *Listener) turnAway(c *Conn, why *Refusal) {
	last := Message{Kind: KindDenied, Text: why.reason}
	if c.Peer.Version != Version {
		why = refuse("%s", OtherVersion(c.Peer, l.Self))
		c.Send(Message{Kind: KindWelcome, Hello: l.Self})
		last = Message{Kind: KindFail, Failure: &Failure{Reason: why.reason}}
	}
	l.mu.Lock()
	l.refusals++
	l.lastRefusal = why
	l.mu.Unlock()
	c.sendLast(last)
}

// sendLast sends m and waits for the peer to close, so that no reset overtakes m.
func (c *Conn) sendLast(m Message) {
	c.Send(m)
	_, _ = c.reader.ReadByte()
}
