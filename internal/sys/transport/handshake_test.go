package transport

// Who is admitted. Package test has real daemons and real second users.

import (
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"

	"github.com/rankshim/rankshim/internal/sys/owner"
)

var member = Hello{Version: Version, Job: "ours", Rank: 1, Node: "n1", Nonce: "n"}

// serveWith welcomes whoever g admits.
func serveWith(t *testing.T, g *Guard) (*Listener, func() *Conn) {
	inbox := NewInbox(0)
	l, connect := serve(t, Admission{Job: "ours", MaxPending: 8, Inbox: inbox, Guard: g})
	go func() {
		select {
		case e := <-inbox.Events():
			e.From.Welcome(l.Self)
			e.From.Close()
		case <-t.Context().Done():
		}
	}()
	return l, connect
}

func says(peer owner.Peer) func(net.Conn) owner.Peer {
	return func(net.Conn) owner.Peer { return peer }
}

func home(secret string) func() (string, error) {
	return func() (string, error) { return secret, nil }
}

func TestWhoVouches(t *testing.T) {
	oneNode := func(peer owner.Peer) Guard { return Guard{OneNode: true, Kernel: says(peer)} }
	munge := &owner.Daemon{Name: "munge"} // never called here
	const stranger, cure = "another program answers there", "the same RANKSHIM_SECRET"
	for name, tc := range map[string]struct {
		server, member Guard
		want           string
	}{
		"nothing":                        {},
		"nothing, and another user here": {Guard{Kernel: says(owner.OtherUser)}, Guard{}, "different users"},
		"one secret":                     {Guard{Secret: "a"}, Guard{Secret: "a"}, ""},
		"two secrets":                    {Guard{Secret: "a"}, Guard{Secret: "b"}, "another RANKSHIM_SECRET"},
		"only the server has a secret":   {Guard{Secret: "a"}, oneNode(owner.SameUser), "another RANKSHIM_SECRET"},
		"only the member has a secret":   {oneNode(owner.SameUser), Guard{Secret: "a"}, "another RANKSHIM_SECRET"},
		"the kernel":                     {oneNode(owner.SameUser), oneNode(owner.SameUser), ""},
		"the kernel, for an open member": {oneNode(owner.SameUser), Guard{}, ""},
		"the kernel in a daemon's place": {Guard{Daemon: munge, Kernel: says(owner.SameUser)}, Guard{Daemon: munge, Kernel: says(owner.SameUser)}, ""},
		"another user's member":          {oneNode(owner.OtherUser), Guard{}, "different users"},
		"a member from elsewhere":        {oneNode(owner.Unknown), Guard{}, "taken to be on n0 alone"},
		"another user's server":          {oneNode(owner.SameUser), oneNode(owner.OtherUser), stranger},
		"another user's denial":          {oneNode(owner.OtherUser), oneNode(owner.OtherUser), stranger},
		"a server elsewhere":             {oneNode(owner.SameUser), oneNode(owner.Unknown), stranger},
		"one home":                       {Guard{Home: home("a")}, Guard{Home: home("a")}, ""},
		"two homes":                      {Guard{Home: home("a")}, Guard{Home: home("b")}, "different files ~/.rankshim-secret"},
		"only the server has a daemon":   {Guard{Daemon: munge, Home: home("a")}, Guard{Home: home("a")}, ""},
		"only the member has a daemon":   {Guard{Home: home("a")}, Guard{Daemon: munge, Home: home("a")}, ""},
		"and the member has no home":     {Guard{Home: home("a")}, Guard{Daemon: munge, Home: home("")}, cure},
		"a member that offers nothing":   {Guard{Daemon: munge, Home: home("a")}, Guard{}, `n0 proves its user by "munge" and n1 by "none"`},
		"a server that demands nothing":  {Guard{}, Guard{Daemon: munge}, cure},
	} {
		t.Run(name, func(t *testing.T) {
			_, connect := serveWith(t, &tc.server)
			err := connect().Greet(t.Context(), member, &tc.member)
			if (err == nil) != (tc.want == "") || err != nil && !strings.Contains(err.Error(), tc.want) {
				t.Errorf("want %q, got %v", tc.want, err)
			}
		})
	}
}

func TestOnlyAFreshProofAdmits(t *testing.T) {
	g, h := &Guard{Secret: "open sesame"}, member
	h.Demand = BySecret
	l, connect := serveWith(t, g)
	prove := func(g *Guard, side Kind, challenge string) string {
		proof, _ := g.prove(t.Context(), BySecret, statement(side, &h, challenge, l.socket.Addr()))
		return proof
	}
	for name, proof := range map[string]func(challenge string) string{
		"the secret itself": func(string) string { return "open sesame" },
		"a replay":          func(string) string { return prove(g, KindProof, "earlier") },
		"the server's own":  func(challenge string) string { return prove(g, KindWelcome, challenge) },
		"of another secret": func(challenge string) string { return prove(&Guard{Secret: "open barley"}, KindProof, challenge) },
	} {
		c := connect()
		c.Send(Message{Kind: KindHello, Hello: &h})
		challenge, _ := decode(c.reader, maxGreeting)
		c.Send(Message{Kind: KindProof, Proof: proof(challenge.Text)})
		if reply, _ := decode(c.reader, maxGreeting); reply.Kind != KindDenied || challenge.Proof != "" {
			t.Errorf("%s as proof was answered with %+v, after %+v", name, reply, challenge)
		}
	}
	if err := connect().Greet(t.Context(), member, g); err != nil || l.Trouble() != "4 connections had the wrong RANKSHIM_SECRET" {
		t.Errorf("the right secret: %v, after %q", err, l.Trouble())
	}
}

// listen serves one connection, and returns the member's end of it.
func listen(t *testing.T, serve func(net.Conn)) *Conn {
	t.Helper()
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		defer func() { _ = socket.Close() }()
		if c, err := socket.Accept(); err == nil {
			serve(c)
			_ = c.Close()
		}
	}()
	c, err := TCP().Connect(t.Context(), socket.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func TestAProofCannotBeRelayed(t *testing.T) {
	g := &Guard{Secret: "open sesame"}
	l, _ := serveWith(t, g)
	c := listen(t, func(from net.Conn) {
		if to, err := net.Dial("tcp", "127.0.0.1:"+strconv.Itoa(l.Port)); err == nil {
			go func() { _, _ = io.Copy(from, to) }()
			_, _ = io.Copy(to, from)
			_ = to.Close()
		}
	})
	if err := c.Greet(t.Context(), member, g); !errors.Is(err, ErrWrongSecret) {
		t.Errorf("want a refusal, got %v", err)
	}
}

func TestNoServerCanLowerTheDemand(t *testing.T) {
	guards := []*Guard{{Secret: "a"}, {OneNode: true, Kernel: says(owner.OtherUser)}, {Home: home("a")}, {Daemon: &owner.Daemon{Name: "munge"}}}
	for _, g := range guards {
		for _, by := range []Voucher{"no challenge", "", ByNothing, ByKernel, BySecret, ByHome, "munge", "slurm"} {
			c := listen(t, func(raw net.Conn) {
				c := newConn(raw)
				hello, _ := decode(c.reader, maxGreeting)
				if by != "no challenge" {
					c.Send(Message{Kind: KindChallenge, By: by, Text: "x"})
				}
				keyless, _ := new(Guard).prove(t.Context(), by, statement(KindWelcome, hello.Hello, "x", c.LocalAddr()))
				c.Send(Message{Kind: KindWelcome, Proof: keyless, Hello: &Hello{Version: Version}})
				_, _ = io.Copy(io.Discard, raw)
			})
			if c.Greet(t.Context(), member, g) == nil {
				t.Errorf("a member that demands %q was content with %q", g.Demand(), by)
			}
		}
	}
}
