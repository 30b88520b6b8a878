package rendezvous

// A member: find the server, do what it asks, and wait for start or fail. A
// member that must give up tells the server and lets it report, because only the
// server knows who is missing.

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/rankshim/rankshim/internal/sys/network"
	"github.com/rankshim/rankshim/internal/sys/transport"
	"github.com/rankshim/rankshim/internal/sys/words"
)

type member struct {
	cfg      *settings
	hello    *transport.Hello
	inbox    *transport.Inbox
	deadline *time.Timer
	master   *transport.Listener // on rank 0: the master port
	server   *transport.Conn
}

// runMember is every rank's part. local is the server, if this process runs it.
func runMember(ctx context.Context, cfg *settings, local *server) (*Group, error) {
	m := &member{cfg: cfg, inbox: transport.NewInbox(1), hello: &transport.Hello{
		Version: transport.Version, Job: cfg.tag, Rank: cfg.Rank, Size: cfg.Size, Node: cfg.Node, Nonce: rand.Text(),
		Stay: cfg.Stay, SeparateLogs: cfg.SeparateLogs, LocalSize: cfg.LocalSize,
		MasterAddr: cfg.MasterAddr, MasterPort: cfg.MasterPort, Note: cfg.Note,
	}}
	own := cfg.Err
	if own == nil && cfg.Rank == 0 {
		m.master, own = offerMaster(cfg, local, m.hello)
		defer m.master.Close()
	} else if own == nil && cfg.Interface != "" {
		_, own = cfg.addrs(cfg.Interface)
	}
	timeout := cfg.timeLeft()
	if own != nil {
		m.hello.Failure, timeout = toWire(own), min(timeout, linger)
	}
	m.deadline = time.NewTimer(timeout)

	var err error
	m.server, err = m.dialServer(ctx, local)
	if err != nil {
		return nil, cmp.Or(own, err)
	}
	start, err := m.await(ctx)
	if err != nil || !cfg.Stay {
		m.server.Close()
		m.inbox.Close()
	}
	if err != nil {
		return nil, err
	}
	return m.group(start, local != nil), nil
}

func (m *member) group(start *transport.Start, serves bool) *Group {
	g := &Group{
		LocalRank: start.LocalRank, LocalSize: start.LocalSize, NodeRank: start.NodeRank, NodeCount: start.NodeCount,
		MasterAddr: start.MasterAddr, MasterPort: start.MasterPort, Addr: start.Addr, Reply: start.Reply,
		Point: Point{Host: serves}, Open: m.cfg.guard.Demand() == transport.ByNothing,
	}
	if !serves && m.cfg.LocalSize != m.cfg.Size {
		g.Point.Hosts = []string{network.IP(m.server.RemoteAddr())}
	}
	if m.cfg.Stay {
		g.ToHost = newLink(transport.LinkConfig{
			Network: m.cfg.network, Timeout: start.NodeTimeout, Size: m.cfg.Size, Replaceable: m.cfg.Replaceable,
			Inbox: m.inbox, Conns: []*transport.Conn{m.server}, Tokens: []string{start.Token}, Self: m.hello,
		})
	}
	return g
}

func (m *member) await(ctx context.Context) (*transport.Start, error) {
	probing, cancel := context.WithCancel(context.Background())
	defer cancel()
	interrupted := ctx.Done()
	var gaveUp error
	giveUp := func(message transport.Message, err error) {
		m.server.Send(message)
		gaveUp, interrupted = err, nil
		m.deadline.Reset(replyTimeout)
	}
	for {
		select {
		case <-interrupted:
			giveUp(transport.Message{Kind: transport.KindFail, Failure: toWire(context.Cause(ctx))}, context.Cause(ctx))
		case <-m.deadline.C:
			if gaveUp != nil {
				return nil, gaveUp
			}
			after := words.Span(m.cfg.Timeout)
			giveUp(transport.Message{Kind: transport.KindTimeout, Text: after},
				m.lostServer("timed out after "+after+": the rendezvous server, %s, has stopped answering"))
		case e := <-m.inbox.Events():
			switch {
			case e.Err != nil:
				return nil, m.lostServer("the rendezvous server, %s, died while waiting for the job to start")
			case e.Kind == transport.KindFail:
				return nil, fromWire(e.Failure)
			case e.Kind == transport.KindProbe:
				go m.answerProbe(probing, *e.Probe)
			case e.Kind == transport.KindRelease:
				m.master.Close()
				m.server.Send(transport.Message{Kind: transport.KindRelease})
			case e.Kind == transport.KindStart:
				// Too late to give up: the others are starting, and would hang.
				return e.Start, nil
			}
		}
	}
}

func (m *member) answerProbe(ctx context.Context, p transport.Probe) {
	probeMaster(ctx, m.cfg, &p)
	if ctx.Err() == nil {
		m.server.Send(transport.Message{Kind: transport.KindProbe, Probe: &p})
	}
}

// lostServer makes the rank after the server's report the loss. If the job has
// one node, no other rank needs to.
func (m *member) lostServer(format string) error {
	others := m.cfg.Rank != (m.server.Peer.Rank+1)%m.cfg.Size
	return &Failure{
		Reason: fmt.Sprintf(format, name(m.server.Peer)), Common: others, Reported: others && m.cfg.LocalSize == m.cfg.Size,
		Nodes: m.server.Peer.Node,
	}
}
