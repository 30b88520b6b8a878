package transport

// Who vouches for the two ends of a connection. Each side settles what it demands
// from its own surroundings, before it hears anybody, so no message can lower that.

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net"
	"os"
	"sync"

	"github.com/rankshim/rankshim/internal/sys/owner"
)

// A Voucher is what shows that a peer is of the job. A daemon goes by its name, "munge" or "slurm".
type Voucher string

// All but ByNothing keep other users out.
const (
	BySecret  Voucher = "secret"
	ByKernel  Voucher = "kernel"
	ByHome    Voucher = "home"
	ByNothing Voucher = "none"
)

// A Guard is one side's demand, and its means of proof. The zero Guard demands nothing.
type Guard struct {
	Secret  string
	OneNode bool                      // demand the kernel's word
	Kernel  func(net.Conn) owner.Peer // nil where it is not asked
	Daemon  *owner.Daemon
	Home    func() (string, error) // nil outside a Slurm step; see [owner.HomeSecret]
}

// NewGuard looks at this process's surroundings, which may mean reading a file server.
func NewGuard(secret string, oneNode, slurmStep bool) (*Guard, error) {
	g := &Guard{Secret: secret}
	if secret != "" {
		return g, nil
	}
	// In a pod, other nodes' connections may come from a proxy that is another user's.
	if oneNode || os.Getenv("KUBERNETES_SERVICE_HOST") == "" {
		g.Kernel = owner.Kernel()
	}
	g.OneNode = oneNode && g.Kernel != nil
	if g.OneNode || !slurmStep {
		return g, nil
	}
	g.Home = sync.OnceValues(owner.HomeSecret)
	g.Daemon = owner.FindDaemon()
	if g.Daemon != nil {
		return g, nil
	}
	_, err := g.Home()
	return g, err
}

// Demand names what this side relies on. It accepts any other real proof too.
func (g *Guard) Demand() Voucher {
	switch {
	case g.Secret != "":
		return BySecret
	case g.OneNode:
		return ByKernel
	case g.Daemon != nil:
		return Voucher(g.Daemon.Name)
	case g.key(ByHome) != "":
		return ByHome
	}
	return ByNothing
}

// Stalled names a daemon that is keeping a handshake waiting, or is "".
func (g *Guard) Stalled(node string) string {
	if g.Daemon == nil || !g.Daemon.Stalled() {
		return ""
	}
	return fmt.Sprintf("on %s, %s does not answer%s", node, g.Daemon, owner.Cure)
}

// key returns the secret behind a voucher, or "" if this side has none.
func (g *Guard) key(by Voucher) string {
	if by == ByHome && g.Home != nil {
		secret, _ := g.Home()
		return secret
	} else if by == BySecret {
		return g.Secret
	}
	return ""
}

func (g *Guard) peer(c *Conn) owner.Peer {
	if g.Kernel == nil {
		return owner.Unknown
	}
	return g.Kernel(c.socket.Conn)
}

// choose is the server's part: it picks a voucher that both sides have and accept.
func (g *Guard) choose(c *Conn, node string) (Voucher, *Refusal) {
	ours, theirs, peer := g.Demand(), c.Peer.Demand, g.peer(c)
	if theirs == "" { // another version, which the rendezvous refuses by name
		theirs = ByNothing
	}
	switch {
	case ours == BySecret && theirs == BySecret:
		return BySecret, nil
	case ours == BySecret || theirs == BySecret:
		return "", ErrWrongSecret
	case peer == owner.SameUser && (c.Peer.AsksKernel || theirs == ByNothing):
		return ByKernel, nil
	case peer == owner.OtherUser:
		return "", errOtherUser
	case ours == ByKernel:
		return "", refuse("the job is taken to be on %s alone, but the kernel there cannot vouch for a task on %.64s; "+
			"if both are yours, give every task the same RANKSHIM_SECRET", node, c.Peer.Node)
	case ours == theirs:
		return ours, nil
	case theirs != ByNothing && g.key(ByHome) != "":
		return ByHome, nil
	}
	return "", refuse("%s proves its user by %q and %.64s by %.16q, as if only one is in a container; "+
		"give every task the same RANKSHIM_SECRET",
		node, ours, c.Peer.Node, theirs)
}

// has reports whether a member can go by the server's choice.
func (g *Guard) has(by Voucher) bool {
	if g.Secret != "" {
		return by == BySecret
	}
	return by == ByKernel && g.Kernel != nil || g.isDaemon(by) || g.key(by) != ""
}

func (g *Guard) isDaemon(by Voucher) bool { return g.Daemon != nil && by == Voucher(g.Daemon.Name) }

// prove signs a statement. The kernel needs no proof.
func (g *Guard) prove(ctx context.Context, by Voucher, statement string) (string, error) {
	switch {
	case by == ByKernel:
		return "", nil
	case g.isDaemon(by):
		return g.Daemon.Sign(ctx, statement)
	}
	mac := hmac.New(sha256.New, []byte(g.key(by)))
	mac.Write([]byte(statement))
	return hex.EncodeToString(mac.Sum(nil)), nil
}

// check returns nil if the peer's proof holds.
func (g *Guard) check(ctx context.Context, by Voucher, proof, statement string) error {
	if g.isDaemon(by) {
		return g.Daemon.Verify(ctx, proof, statement)
	}
	want, _ := g.prove(ctx, by, statement)
	switch {
	case same(proof, want):
		return nil
	case by == ByHome:
		return refuse("the two have different files ~/%s, so they are two users' or their home is not shared; "+
			"if both are yours, give every task the same RANKSHIM_SECRET", owner.HomeFile)
	}
	return ErrWrongSecret
}

func same(a, b string) bool { return hmac.Equal([]byte(a), []byte(b)) }
