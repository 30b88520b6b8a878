package rendezvous

// The master address is proven, not guessed. Rank 0 listens on the master port
// and offers addresses, best first. The first at which the leader of every node
// gets rank 0's own answer is the one that the trainers get.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/rankshim/rankshim/internal/sys/hostlist"
	"github.com/rankshim/rankshim/internal/sys/network"
	"github.com/rankshim/rankshim/internal/sys/port"
	"github.com/rankshim/rankshim/internal/sys/transport"
	"github.com/rankshim/rankshim/internal/sys/waiting"
	"github.com/rankshim/rankshim/internal/sys/words"
)

const (
	probeTimeout = 6 * time.Second // three SYNs
	// How long an address is tried alone before the next is tried beside it.
	nameHeadStart = 2 * time.Second
	addrHeadStart = 250 * time.Millisecond

	whyAlone = "a lone process"
)

// claimMasterPort claims the user's port, which we may be listening on, or picks one.
func claimMasterPort(chosen int, listening bool) (int, error) {
	if chosen == 0 {
		return port.Pick()
	}
	err := port.Claim(chosen)
	if err == nil && !listening {
		err = port.Check(chosen)
	}
	if err != nil {
		return 0, fmt.Errorf("master %w; choose another MASTER_PORT, or unset it to get a free one", err)
	}
	return chosen, nil
}

// offerMaster is rank 0's part. The listener is nil if the server's is on the master port.
func offerMaster(cfg *settings, local *server, h *transport.Hello) (l *transport.Listener, err error) {
	if h.Addrs, err = cfg.addrs(cfg.Interface); err != nil {
		return nil, err
	}
	if cfg.Interface == "" {
		h.Hostname, _ = cfg.hostname()
	}
	shared := local != nil && local.listener.Port == cfg.MasterPort
	h.MasterPort, err = cfg.claimPort(cfg.MasterPort, shared)
	if err != nil || shared {
		return nil, err
	}
	pending, _ := maxPending(cfg) // the server reports too low a limit
	if l, err = cfg.network.Serve("", h.MasterPort, transport.Admission{Job: cfg.tag, MaxPending: pending}); err != nil {
		return nil, fmt.Errorf("cannot listen on master port %d: %s", h.MasterPort, network.Why(err))
	}
	return l, nil
}

// probeMaster is a leader's part, and leaves the result in p.
func probeMaster(ctx context.Context, cfg *settings, p *transport.Probe) {
	err := probeHost(ctx, cfg, p, p.Addr)
	if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsTimeout { // a dead name server used up the time
		for _, addr := range cfg.resolve(ctx, p.Addr) {
			if err = probeHost(ctx, cfg, p, addr); err == nil {
				break
			}
		}
	}
	if err != nil {
		p.Error = network.Why(err)
	}
}

// probeHost tries again after a reset, which means that rank 0 had too many pending connections.
func probeHost(ctx context.Context, cfg *settings, p *transport.Probe, host string) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	err := probeOnce(ctx, cfg, p, host)
	for errors.Is(err, syscall.ECONNRESET) && waiting.Sleep(ctx, 100*time.Millisecond) {
		err = probeOnce(ctx, cfg, p, host)
	}
	return err
}

func probeOnce(ctx context.Context, cfg *settings, p *transport.Probe, host string) error {
	c, err := cfg.network.Connect(ctx, net.JoinHostPort(host, strconv.Itoa(p.Port)))
	if err != nil {
		return err
	}
	defer c.Close()
	defer context.AfterFunc(ctx, c.Close)()
	p.Local, p.Remote = network.IP(c.LocalAddr()), network.IP(c.RemoteAddr())
	return c.Check(cfg.tag)
}

type candidate struct {
	addr, why string
	headStart time.Duration
	answers   map[*transport.Conn]*transport.Probe
	failed    []*transport.Conn
}

// candidates lists the addresses to try, after checking that the user gave no
// two ranks different ones.
func (s *server) candidates(nodes int) (list []*candidate, given bool, err error) {
	zero := s.members[0].Peer
	stated := zero
	for _, p := range s.members {
		m := p.Peer
		if m.MasterPort != 0 && m.MasterPort != zero.MasterPort {
			return nil, false, fmt.Errorf("%s has MASTER_PORT=%d, but %s has %d; give every rank the same, or none",
				name(m), m.MasterPort, name(zero), zero.MasterPort)
		}
		switch {
		case m.MasterAddr == "" || m.MasterAddr == stated.MasterAddr:
		case stated.MasterAddr == "" || stated == zero && network.IsLoopback(zero.MasterAddr):
			stated = m // Kubeflow tells rank 0 "localhost", and the others its name
		default:
			return nil, false, fmt.Errorf("%s has MASTER_ADDR=%s, but %s has %s; give every rank the same, or none",
				name(m), m.MasterAddr, name(stated), stated.MasterAddr)
		}
	}
	add := func(addr, why string, headStart time.Duration) {
		list = append(list, &candidate{addr: addr, why: why, headStart: headStart, answers: map[*transport.Conn]*transport.Probe{}})
	}
	if stated.MasterAddr != "" {
		if nodes > 1 && network.IsLoopback(stated.MasterAddr) {
			return nil, false, fmt.Errorf("MASTER_ADDR=%s is loopback, but the job has %d nodes; unset it", stated.MasterAddr, nodes)
		}
		add(stated.MasterAddr, "given by you, and every node reached it", probeTimeout)
		return list, true, nil
	}
	why := "on the chosen interface, and every node reached it"
	if zero.Hostname != "" {
		why = "rank 0's host name " + zero.Hostname + " does not work on every node, and this address does"
		if s.cfg.Size == 1 {
			add(network.Loopback, whyAlone, nameHeadStart)
			return list, false, nil
		}
		add(zero.Hostname, "rank 0's host name, and every node reached it", nameHeadStart)
		if nodes == 1 {
			add(network.Loopback, why, addrHeadStart)
		}
	}
	for _, addr := range zero.Addrs {
		if addr != zero.Hostname {
			add(addr, why, addrHeadStart)
		}
	}
	return list, false, nil
}

func (s *server) proveMaster(roll *Roll, leaders []*transport.Conn) error {
	list, given, err := s.candidates(len(leaders))
	if err != nil {
		return err
	}
	roll.MasterPort = s.members[0].Peer.MasterPort
	tried, settled := 0, 0
	var headStart <-chan time.Time
	began, heard := time.Now(), map[*transport.Conn]bool{}
	for tryNext := true; settled < len(list); {
		if tryNext && tried < len(list) {
			probe := &transport.Probe{Addr: list[tried].addr, Port: roll.MasterPort}
			for _, p := range leaders {
				p.Send(transport.Message{Kind: transport.KindProbe, Probe: probe})
			}
			headStart = time.After(list[tried].headStart)
			tried++
		}
		e, err := s.next(headStart)
		if err != nil {
			return err
		}
		heard[e.From] = true
		tryNext = e.From == nil
		if tryNext && tried == len(list) {
			headStart, s.owing = time.After(time.Second), silent(leaders, heard)
			// A name that the user gave may take any time to resolve.
			if waited := time.Since(began); s.owing != nil && !given && waited > s.cfg.NodeTimeout+2*probeTimeout {
				return &Failure{Reason: fmt.Sprintf("all %d ranks arrived, but %s has not answered for %s",
					s.cfg.Size, clip(hostlist.Fold(s.owing)), words.Span(waited)), Nodes: hostlist.Fold(s.owing)}
			}
		}
		if e.Kind != transport.KindProbe {
			continue
		}
		i := slices.IndexFunc(list, func(c *candidate) bool { return c.addr == e.Probe.Addr && c.answers[e.From] == nil })
		if i < 0 {
			continue
		}
		c := list[i]
		// If rank 0's name is 127.0.1.1 on its own node, a trainer that binds it is unreachable.
		if len(leaders) > 1 && !given && network.IsLoopback(e.Probe.Remote) {
			e.Probe.Error = "it is loopback there"
		}
		c.answers[e.From] = e.Probe
		if e.Probe.Error != "" {
			c.failed = append(c.failed, e.From)
			tryNext = i == tried-1
		}
		if len(c.answers) == len(leaders) {
			settled++
			if len(c.failed) == 0 {
				c.adopt(roll, leaders)
				return nil
			}
		}
	}
	return s.unreachable(list, given, roll.MasterPort)
}

func silent(leaders []*transport.Conn, heard map[*transport.Conn]bool) (nodes []string) {
	for _, c := range leaders {
		if !heard[c] {
			nodes = append(nodes, c.Peer.Node)
		}
	}
	return nodes
}

func (c *candidate) adopt(roll *Roll, leaders []*transport.Conn) {
	roll.MasterAddr, roll.Why = c.addr, c.why
	for i := range roll.Members {
		m := &roll.Members[i]
		m.Addr = c.answers[leaders[m.NodeRank]].Local
		if m.NodeRank == 0 { // as the others see it
			m.Addr = c.answers[leaders[len(leaders)-1]].Remote
		}
	}
}

func (s *server) unreachable(list []*candidate, given bool, port int) error {
	var tries []string
	for _, c := range list[:min(len(list), 4)] {
		var nodes []string
		for _, p := range c.failed {
			nodes = append(nodes, p.Peer.Node)
		}
		slices.Sort(nodes)
		tries = append(tries, fmt.Sprintf("%s cannot reach %s (%s)", clip(hostlist.Fold(nodes)),
			net.JoinHostPort(c.addr, strconv.Itoa(port)), c.answers[c.failed[0]].Error))
	}
	cure := "choose an open port with --master-port, or a shared network with --interface"
	if given {
		cure = "MASTER_ADDR must lead to rank 0's host; unset it to have one chosen"
	}
	return fmt.Errorf("no master address leads to %s: %s; %s",
		name(s.members[0].Peer), cmp.Or(strings.Join(tries, ", "), "it has no address"), cure)
}
