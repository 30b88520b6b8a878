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
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/rankshim/rankshim/internal/hostlist"
	"github.com/rankshim/rankshim/internal/network"
	"github.com/rankshim/rankshim/internal/port"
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

// offerMaster is rank 0's part. The door is nil if the meeting's serves.
func offerMaster(cfg *Config, h *host, m *hello) (d *door, err error) {
	if m.Addrs, err = network.Addrs(cfg.Interface); err != nil {
		return nil, err
	}
	if cfg.Interface == "" {
		m.Hostname, _ = os.Hostname()
	}
	shared := h != nil && h.door.port == cfg.MasterPort
	if m.MasterPort, err = claimMasterPort(cfg.MasterPort, shared); err != nil || shared {
		return nil, err
	}
	room, _ := hallRoom(cfg.Size) // too few files is the host's to tell
	if d, err = openDoor("", m.MasterPort, cfg, room, nil); err != nil {
		return nil, fmt.Errorf("cannot listen on master port %d: %s", m.MasterPort, network.Why(err))
	}
	return d, nil
}

// knock is a leader's part. A reset means that rank 0's hall was full.
func knock(ctx context.Context, job string, p probe) *probe {
	growStack(0)
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	err := p.try(ctx, job)
	for ; errors.Is(err, syscall.ECONNRESET) && ctx.Err() == nil; err = p.try(ctx, job) {
		time.Sleep(100 * time.Millisecond)
	}
	if err != nil {
		p.Error = network.Why(err)
	}
	return &p
}

func (p *probe) try(ctx context.Context, job string) error {
	conn, err := dial(ctx, net.JoinHostPort(p.Addr, strconv.Itoa(p.Port)))
	if err != nil {
		return err
	}
	defer conn.close()
	defer context.AfterFunc(ctx, conn.close)()
	p.Local, p.Remote = network.IP(conn.conn.LocalAddr()), network.IP(conn.conn.RemoteAddr())
	if _, err = conn.conn.Write(encode(message{Kind: kindKnock, Text: jobTag(job)})); err != nil {
		return err
	}
	if m, err := decode(conn.reader, maxGreeting); errors.Is(err, syscall.ECONNRESET) {
		return err
	} else if err != nil || m.Kind != kindWelcome {
		return errStranger
	}
	return nil
}

type candidate struct {
	addr, why string
	headStart time.Duration
	answers   map[*peer]*probe
	failed    []*peer
}

// candidates lists the addresses to try, after checking that the user gave no
// two ranks different ones.
func (h *host) candidates(nodes int) (list []*candidate, given bool, err error) {
	zero := h.peers[0].hello
	stated := zero
	for _, p := range h.peers {
		m := p.hello
		if m.MasterPort != 0 && m.MasterPort != zero.MasterPort {
			return nil, false, fmt.Errorf("%s has MASTER_PORT=%d, but %s has %d; give every rank the same, or none",
				m.name(), m.MasterPort, zero.name(), zero.MasterPort)
		}
		switch {
		case m.MasterAddr == "" || m.MasterAddr == stated.MasterAddr:
		case stated.MasterAddr == "" || stated == zero && network.IsLoopback(zero.MasterAddr):
			stated = m // Kubeflow tells rank 0 "localhost", and the others its name
		default:
			return nil, false, fmt.Errorf("%s has MASTER_ADDR=%s, but %s has %s; give every rank the same, or none",
				m.name(), m.MasterAddr, stated.name(), stated.MasterAddr)
		}
	}
	add := func(addr, why string, headStart time.Duration) {
		list = append(list, &candidate{addr: addr, why: why, headStart: headStart, answers: map[*peer]*probe{}})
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
		if h.cfg.Size == 1 {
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

func (h *host) proveMaster(roll *Roll, leaders []*peer) error {
	list, given, err := h.candidates(len(leaders))
	if err != nil {
		return err
	}
	roll.MasterPort = h.peers[0].hello.MasterPort
	tried, settled := 0, 0
	var headStart <-chan time.Time
	for tryNext := true; settled < len(list); {
		if tryNext && tried < len(list) {
			frame := encode(message{Kind: kindProbe, Probe: &probe{Addr: list[tried].addr, Port: roll.MasterPort}})
			for _, p := range leaders {
				p.write(frame)
			}
			headStart = time.After(list[tried].headStart)
			tried++
		}
		e, err := h.next(headStart)
		if err != nil {
			return err
		}
		if tryNext = e.from == nil; e.Kind != kindProbe {
			continue
		}
		i := slices.IndexFunc(list, func(c *candidate) bool { return c.addr == e.Probe.Addr && c.answers[e.from] == nil })
		if i < 0 {
			continue
		}
		c := list[i]
		// A trainer that binds a name which is 127.0.1.1 at home hears nobody.
		if len(leaders) > 1 && !given && network.IsLoopback(e.Probe.Remote) {
			e.Probe.Error = "it is loopback there"
		}
		if c.answers[e.from] = e.Probe; e.Probe.Error != "" {
			c.failed = append(c.failed, e.from)
			tryNext = i == tried-1
		}
		if len(c.answers) == len(leaders) {
			if settled++; len(c.failed) == 0 {
				c.adopt(roll, leaders)
				return nil
			}
		}
	}
	return h.unreachable(list, given, roll.MasterPort)
}

func (c *candidate) adopt(roll *Roll, leaders []*peer) {
	roll.MasterAddr, roll.Why = c.addr, c.why
	for i := range roll.Members {
		m := &roll.Members[i]
		m.Addr = c.answers[leaders[m.NodeRank]].Local
		if m.NodeRank == 0 { // as the others see it
			m.Addr = c.answers[leaders[len(leaders)-1]].Remote
		}
	}
}

func (h *host) unreachable(list []*candidate, given bool, port int) error {
	var tries []string
	for _, c := range list[:min(len(list), 4)] {
		var nodes []string
		for _, p := range c.failed {
			nodes = append(nodes, p.hello.Node)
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
		h.peers[0].hello.name(), cmp.Or(strings.Join(tries, ", "), "it has no address"), cure)
}
