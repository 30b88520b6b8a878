package transport

// The handshake. The two middle steps are left out if neither side has a secret.
//
//	member                  server
//	hello       ------->               closes if the job is another
//	            <-------    challenge
//	proof       ------->
//	            <-------    welcome, with its own proof; or denied

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"syscall"
)

// ErrDenied means that the server did not accept our proof of the secret.
var ErrDenied = errors.New("it has another RANKSHIM_SECRET; give every rank the same")

// JobTag stands for the job on the wire, at a fixed length.
func JobTag(job string) string {
	sum := sha256.Sum256([]byte(job))
	return hex.EncodeToString(sum[:12])
}

// Greet is the member's side of the handshake. It sets c.Peer.
func (c *Conn) Greet(h *Hello, secret string) error {
	c.Send(Message{Kind: KindHello, Hello: h})
	reply, err := decode(c.reader, maxGreeting)
	want := ""
	if err == nil && reply.Kind == KindChallenge {
		want = prove(secret, KindWelcome, h, reply.Text)
		c.Send(Message{Kind: KindProof, Text: prove(secret, KindProof, h, reply.Text)})
		reply, err = decode(c.reader, maxGreeting)
	}
	switch {
	case err == nil && reply.Kind == KindDenied:
		return ErrDenied
	case err != nil || reply.Kind != KindWelcome:
		return ErrStranger
	case !same(reply.Text, want) || secret != "" && want == "":
		return ErrStranger
	}
	c.Peer = reply.Hello
	return nil
}

// Welcome ends the server's side of the handshake.
func (c *Conn) Welcome(server *Hello) {
	c.Send(Message{Kind: KindWelcome, Text: c.proof, Hello: server})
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
		return m, l.authenticate(c)
	}
	return m, false
}

func (l *Listener) authenticate(c *Conn) bool {
	if l.Secret == "" && !c.Peer.Secret {
		return true
	}
	challenge := rand.Text()
	c.Send(Message{Kind: KindChallenge, Text: challenge})
	m, err := decode(c.reader, maxGreeting)
	if err != nil {
		return false
	}
	if !same(m.Text, prove(l.Secret, KindProof, c.Peer, challenge)) {
		l.denied.Add(1)
		c.sendLast(Message{Kind: KindDenied})
		return false
	}
	c.proof = prove(l.Secret, KindWelcome, c.Peer, challenge)
	return true
}

// sendLast sends m and waits for the peer to close, so that no reset overtakes m.
func (c *Conn) sendLast(m Message) {
	c.Send(m)
	_, _ = c.reader.ReadByte()
}

// prove shows knowledge of the secret, for one side of one connection.
func prove(secret string, side Kind, h *Hello, challenge string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(fmt.Appendf(nil, "%s %q %d %q %q", side, h.Job, h.Rank, h.Nonce, challenge))
	return hex.EncodeToString(mac.Sum(nil))
}

func same(a, b string) bool { return hmac.Equal([]byte(a), []byte(b)) }

// GrowStack makes room for dialling and JSON in one step, while a goroutine's
// stack is still empty. Growing it twice on the way took a seventh of a member's time.
func GrowStack() { useStack(0) }

//go:noinline
func useStack(i int) byte {
	var room [8 << 10]byte
	return room[i]
}
