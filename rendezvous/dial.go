package rendezvous

// The member's half of the greeting; door.go has the host's.

import (
	"context"
	"net"
)

func dial(ctx context.Context, addr string) (*peer, error) {
	dialer := net.Dialer{Timeout: dialTimeout, KeepAlive: -1}
	conn, err := dialer.DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	return newPeer(conn), nil
}

// greetHost leaves the host's rank and node in p.hello.
func greetHost(p *peer, m *hello, secret string) error {
	p.send(message{Kind: kindHello, Hello: m})
	reply, err := decode(p.reader, maxGreeting)
	want := ""
	if err == nil && reply.Kind == kindChallenge {
		want = prove(secret, kindWelcome, m, reply.Text)
		p.send(message{Kind: kindProof, Text: prove(secret, kindProof, m, reply.Text)})
		reply, err = decode(p.reader, maxGreeting)
	}
	switch {
	case err == nil && reply.Kind == kindDenied:
		return errDenied
	case err != nil || reply.Kind != kindWelcome || reply.Hello == nil:
		return errStranger
	case !same(reply.Text, want) || secret != "" && want == "":
		return errStranger
	}
	p.hello = reply.Hello
	return nil
}

// growStack makes room for dialling and JSON in one step, while the stack is
// still empty. Growing it twice on the way took a seventh of a member's time.
//
//go:noinline
func growStack(i int) byte {
	var room [8 << 10]byte
	return room[i]
}
