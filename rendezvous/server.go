package rendezvous

// The server: gather the members, prove the master address, decide, start. One
// goroutine owns all the state. The first thing that goes wrong is reported here,
// once, and then told to every member, including those that have yet to arrive.

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/rankshim/rankshim/internal/sys/hostlist"
	"github.com/rankshim/rankshim/internal/sys/network"
	"github.com/rankshim/rankshim/internal/sys/transport"
	"github.com/rankshim/rankshim/internal/sys/words"
)

const (
	spareFiles   = 64   // what the server's process needs beside a descriptor per member
	maxStrangers = 1024 // pending connections allowed beside the whole job's
)

type server struct {
	cfg      *settings
	hello    *transport.Hello
	listener *transport.Listener
	inbox    *transport.Inbox
	unlock   func() // see elect
	opened   time.Time

	members []*transport.Conn // by rank
	late    []time.Duration   // by rank
	arrived int
	extra   *transport.Conn // the member whose arrival failed the job
	owing   []string        // nodes that have all their ranks here, but owe an answer

	abort    chan error
	deadline *time.Timer
	progress *time.Timer
	expired  bool

	finished chan struct{}
	link     *Link
	err      error
}

// startServer returns nil if this process is not the server.
func startServer(ctx context.Context, cfg *settings) (*server, error) {
	unlock, won := elect(cfg)
	if !won {
		return nil, nil
	}
	s := &server{
		cfg: cfg, hello: &transport.Hello{Version: transport.Version, Rank: cfg.Rank, Node: cfg.Node},
		inbox: transport.NewInbox(64), unlock: sync.OnceFunc(unlock), opened: time.Now(),
		members: make([]*transport.Conn, cfg.Size), late: make([]time.Duration, cfg.Size),
		abort: make(chan error, 1), finished: make(chan struct{}),
		deadline: time.NewTimer(cfg.timeLeft()), progress: time.NewTimer(firstProgress),
	}
	pending, tooMany := maxPending(cfg)
	addr, ports := "", serverPorts(&cfg.Config)
	if cfg.Size == 1 {
		addr, ports = network.Loopback, []int{0}
	} else if cfg.LocalSize == cfg.Size && len(cfg.Point.Hosts) == 0 && cfg.Point.Port == 0 {
		addr = network.Loopback
	}
	var err error
	for _, port := range ports {
		s.listener, err = cfg.network.Serve(addr, port,
			transport.Admission{Job: cfg.tag, MaxPending: pending, Inbox: s.inbox, Guard: cfg.guard, Self: s.hello})
		if err == nil {
			go s.run(ctx, tooMany)
			return s, nil
		}
	}
	s.unlock()
	return nil, fmt.Errorf("%s cannot listen on any of the ports %v: %s", cfg.Node, ports, network.Why(err))
}

// elect makes the first candidate on the node the server. So the rendezvous opens
// as early as it can, and two processes that claim rank 0 find each other.
func elect(cfg *settings) (unlock func(), won bool) {
	if cfg.Size == 1 || !cfg.Point.Host {
		return func() {}, cfg.Size == 1
	}
	// Every version uses this name, so that mixed versions elect one server.
	return cfg.lock(fmt.Sprintf("host/%d/%s", os.Getuid(), cfg.tag))
}

func maxPending(cfg *settings) (int, error) {
	size, files := cfg.Size, cfg.fileLimit()
	if files < size+spareFiles {
		return spareFiles / 4, fmt.Errorf("a rendezvous of %d tasks needs %d open files, but its server's limit (ulimit -Hn) is %d; "+
			"raise it, or start one task per node with --nproc-per-node", size, size+spareFiles, files)
	}
	return min(size+maxStrangers, files-size-spareFiles/2), nil
}

func (s *server) run(ctx context.Context, err error) {
	defer close(s.finished)
	if err == nil {
		err = s.serve()
	}
	if err != nil {
		s.err = s.fail(ctx, err)
	}
	if s.link != nil {
		return
	}
	if err != nil || s.listener.Port == s.cfg.MasterPort {
		s.awaitClosed(ctx)
	}
	limit := s.cfg.NodeTimeout // for a long reply to a slow member
	if err != nil {
		limit = 0
	}
	transport.CloseAll(s.members, limit)
	s.inbox.Close()
}

// finish takes the outcome of this process's own member.
func (s *server) finish(err error) (*Link, error) {
	if err != nil {
		s.abort <- err
	}
	<-s.finished
	if s.err != nil {
		return nil, s.err
	}
	if err != nil && s.link != nil {
		s.link.Close()
	}
	return s.link, err
}

func (s *server) serve() error {
	for s.arrived < s.cfg.Size {
		if _, err := s.next(nil); err != nil {
			return err
		}
	}
	roll, leaders := s.roll()
	if err := s.proveMaster(&roll, leaders); err != nil {
		return err
	}
	replies, err := s.cfg.decide(roll)
	if err != nil {
		return err
	}
	// Rank 0 closes its listener before the start, so that the trainer can bind MASTER_PORT.
	s.members[0].Send(transport.Message{Kind: transport.KindRelease})
	s.owing = []string{roll.Members[0].Node}
	for e := (transport.Event{}); e.Kind != transport.KindRelease; {
		if e, err = s.next(nil); err != nil {
			return err
		}
	}
	s.start(roll, len(leaders), replies)
	return nil
}

func (s *server) start(roll Roll, nodes int, replies [][]byte) {
	// Stop admitting members first, so that a later step cannot reach this rendezvous.
	resumable := s.cfg.Stay && s.cfg.Size > 1 && s.listener.Port != roll.MasterPort
	if resumable {
		s.listener.AdmitOnlyResumes()
	} else {
		s.listener.Close()
	}
	s.unlock()

	sizes, seen, tokens := make([]int, nodes), make([]int, nodes), make([]string, s.cfg.Size)
	for _, m := range roll.Members {
		sizes[m.NodeRank]++
	}
	for rank, m := range roll.Members {
		start := &transport.Start{
			LocalRank: seen[m.NodeRank], LocalSize: sizes[m.NodeRank], NodeRank: m.NodeRank, NodeCount: nodes,
			MasterAddr: roll.MasterAddr, MasterPort: roll.MasterPort, Addr: m.Addr, Reply: replies[rank],
		}
		if resumable {
			tokens[rank] = rand.Text()
		}
		if s.cfg.Stay {
			start.NodeTimeout, start.Token = s.cfg.NodeTimeout, tokens[rank]
		}
		s.members[rank].Send(transport.Message{Kind: transport.KindStart, Start: start})
		seen[m.NodeRank]++
	}
	if s.cfg.Stay {
		s.link = newLink(transport.LinkConfig{
			Network: s.cfg.network, Timeout: s.cfg.NodeTimeout, Size: s.cfg.Size, Replaceable: s.cfg.Replaceable,
			Inbox: s.inbox, Conns: s.members, Tokens: tokens, Listener: s.listener,
		})
	}
}

// roll numbers the nodes. Their leaders are their lowest ranks.
func (s *server) roll() (roll Roll, leaders []*transport.Conn) {
	nodeRanks := map[string]int{}
	roll.Members, roll.ProtectedBy = make([]Member, len(s.members)), string(s.cfg.guard.Demand())
	for rank, c := range s.members {
		node := c.Peer.Node
		if _, known := nodeRanks[node]; !known {
			nodeRanks[node] = len(leaders)
			leaders = append(leaders, c)
		}
		roll.Members[rank] = Member{Node: node, NodeRank: nodeRanks[node], Late: s.late[rank], Note: c.Peer.Note}
	}
	return roll, leaders
}

// next waits for one event, or for tick, and handles what means the same in
// every phase.
func (s *server) next(tick <-chan time.Time) (e transport.Event, err error) {
	select {
	case e = <-s.inbox.Events():
	case <-tick:
		return e, nil
	case err := <-s.abort:
		return e, err
	case <-s.deadline.C:
		return e, s.timeout(words.Span(s.cfg.Timeout))
	case <-s.progress.C:
		s.progress.Reset(nextProgress)
		text, _ := s.absent()
		s.cfg.Report(fmt.Sprintf("still waiting after %s: %s", words.Span(time.Since(s.opened).Round(time.Second)), text), true)
		return e, nil
	}
	switch {
	case e.Err != nil:
		e.From.Reset()
		s.seen(e.From, ErrDied)
		return e, &Failure{Reason: name(e.From.Peer) + " " + ErrDied.Error(), Nodes: e.From.Peer.Node}
	case e.New:
		return e, s.arrive(e.From)
	case e.Kind == transport.KindFail:
		s.seen(e.From, fromWire(e.Failure))
		return e, blame(e.From.Peer, e.Failure)
	case e.Kind == transport.KindTimeout:
		return e, s.timeout(e.Text)
	}
	return e, nil
}

func (s *server) timeout(after string) error {
	s.expired = true
	text, nodes := s.absent()
	return &Failure{Reason: "timed out after " + after + ": " + text, Nodes: hostlist.Fold(nodes)}
}

func (s *server) arrive(c *transport.Conn) error {
	if s.hasArrived(c.Peer) {
		c.Reset()
		return nil
	}
	s.welcome(c)
	if err := s.conflict(c.Peer); err != nil {
		s.extra = c
		return err
	}
	s.members[c.Peer.Rank], s.late[c.Peer.Rank] = c, time.Since(s.opened)
	s.arrived++
	if c.Peer.Failure != nil {
		return blame(c.Peer, c.Peer.Failure)
	}
	return nil
}

// hasArrived finds a member that dialled two of our addresses at once.
func (s *server) hasArrived(h *transport.Hello) bool {
	return h.Rank >= 0 && h.Rank < len(s.members) && s.members[h.Rank] != nil && s.members[h.Rank].Peer.Nonce == h.Nonce
}

func (s *server) welcome(c *transport.Conn) {
	c.Welcome(s.hello)
	go s.inbox.Read(c)
	if f := c.Peer.Failure; f != nil {
		s.seen(c, fromWire(f))
	} else {
		s.seen(c, nil)
	}
}

func (s *server) seen(c *transport.Conn, err error) {
	s.cfg.Seen(c.Peer.Rank, Member{Node: c.Peer.Node, Late: time.Since(s.opened), Note: c.Peer.Note}, err)
}
