package torchrun

// Numbers for nodes that all run the same command line, as under the c10d
// backend. The rendezvous needs them before it can begin.
//
// The node that has the endpoint's address listens there, and is node 0. Once all
// the others are connected, it numbers them in the order of their names.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rankshim/rankshim/internal/sys/hostlist"
	"github.com/rankshim/rankshim/internal/sys/network"
	"github.com/rankshim/rankshim/internal/sys/transport"
	"github.com/rankshim/rankshim/internal/sys/waiting"
)

const (
	redial    = 100 * time.Millisecond
	lastWords = 2 * time.Second // for a number to reach its node
	strangers = 64              // pending connections allowed beside the job's
)

// node describes one of the nodes.
type node struct {
	Host        string
	Port, Nodes int
	Job, Secret string
	Node        string // this one's name
	IsHost      *bool  // if set, whether Host is this node
}

type search struct {
	node
	hello *transport.Hello
	guard *transport.Guard
	news  atomic.Value // a string: what a timeout should say
}

// takeNumber returns this node's number. The endpoint's port is then free again.
func takeNumber(r node, limit waiting.Limit) (int, error) {
	s := &search{node: r, hello: &transport.Hello{
		Version: transport.Version, Job: transport.JobTag("numbering " + r.Job), Size: r.Nodes, Node: r.Node,
	}}
	s.guard, _ = transport.NewGuard(r.Secret, false, false) // only a Slurm step's can fail
	s.news.Store("its name does not resolve")
	number, err := waiting.For(limit, fmt.Sprintf("not all %d nodes have come to %s", r.Nodes, s.endpoint()), s.run)
	if errors.As(err, new(*waiting.Timeout)) {
		err = fmt.Errorf("%w: %s; give every node the same --rdzv-endpoint and --rdzv-id", err, s.news.Load())
	}
	return number, err
}

func (s *search) endpoint() string { return net.JoinHostPort(s.Host, strconv.Itoa(s.Port)) }

func (s *search) run(ctx context.Context) (int, error) {
	for pause := redial; ; pause = min(pause+redial, time.Second) {
		taken := ""
		if s.isHost(ctx) {
			inbox := transport.NewInbox(1)
			l, err := transport.TCP().Serve("", s.Port,
				transport.Admission{Job: s.hello.Job, MaxPending: s.Nodes + strangers, Inbox: inbox, Guard: s.guard, Self: s.hello})
			if err == nil {
				return 0, s.serve(ctx, l)
			}
			taken = "this node cannot listen there (" + network.Why(err) + "), and " // another torchrun of this job may have the port
		}
		m, err := s.ask(ctx, taken)
		switch {
		case errors.As(err, new(*transport.Refusal)):
			return 0, fmt.Errorf("%s refused this node: %w", s.endpoint(), err)
		case err == nil && m.Kind == transport.KindStart && m.Start != nil:
			return m.Start.NodeRank, nil
		case err == nil && m.Failure != nil:
			return 0, errors.New(m.Failure.Reason)
		case err != nil && ctx.Err() == nil:
			s.news.Store(taken + "the last try gave: " + network.Why(err))
		}
		if !waiting.Sleep(ctx, pause) {
			return 0, ctx.Err()
		}
	}
}

// isHost is asked again and again: a pod's name resolves only some time after it starts.
func (s *search) isHost(ctx context.Context) bool {
	if s.IsHost != nil {
		return *s.IsHost
	}
	return s.Host == s.Node || slices.ContainsFunc(network.Resolve(ctx, s.Host), func(addr string) bool {
		return network.IsLoopback(addr) || network.Device(addr) != ""
	})
}

func (s *search) ask(ctx context.Context, taken string) (transport.Message, error) {
	c, err := transport.TCP().Connect(ctx, s.endpoint())
	if err != nil {
		return transport.Message{}, err
	}
	defer c.Reset()
	defer context.AfterFunc(ctx, c.Reset)()
	s.news.Store(taken + "what listens there does not answer")
	if err := c.Greet(ctx, *s.hello, s.guard); err != nil {
		return transport.Message{}, err
	}
	s.news.Store(c.Peer.Node + " is there, and tells who else is")
	inbox := transport.NewInbox(0)
	defer inbox.Close()
	go inbox.Read(c)
	e := <-inbox.Events()
	return e.Message, e.Err
}

func (s *search) serve(ctx context.Context, l *transport.Listener) error {
	defer l.Inbox.Close()
	others, err := s.gather(ctx, l)
	l.Close()                                                      // before any node goes on to the rendezvous, which needs the port
	slices.SortStableFunc(others, func(a, b *transport.Conn) int { // node9 before node10
		return cmp.Or(len(a.Peer.Node)-len(b.Peer.Node), strings.Compare(a.Peer.Node, b.Peer.Node))
	})
	for i, c := range others {
		if err == nil {
			c.Send(transport.Message{Kind: transport.KindStart, Start: &transport.Start{NodeRank: i + 1}})
		} else {
			c.Send(transport.Message{Kind: transport.KindFail, Failure: &transport.Failure{Reason: s.Node + " gave up: " + err.Error()}})
		}
	}
	awaitClosed(others, l.Inbox)
	return err
}

// awaitClosed lets the others close first, or TIME_WAIT could keep a trainer off the port.
func awaitClosed(open []*transport.Conn, inbox *transport.Inbox) {
	for limit := time.After(lastWords); len(open) > 0; {
		select {
		case e := <-inbox.Events():
			open = drop(open, e.From)
		case <-limit:
			transport.CloseAll(open, 0) // the kernel still delivers their numbers
			return
		}
	}
}

func drop(conns []*transport.Conn, gone *transport.Conn) []*transport.Conn {
	gone.Reset()
	return slices.DeleteFunc(conns, func(c *transport.Conn) bool { return c == gone })
}

// gather forgets a node that goes away, so that it may come again.
func (s *search) gather(ctx context.Context, l *transport.Listener) (others []*transport.Conn, _ error) {
	for len(others) < s.Nodes-1 {
		names := []string{s.Node}
		for _, c := range others {
			names = append(names, c.Peer.Node)
		}
		s.news.Store("so far only " + hostlist.Fold(names))
		select {
		case <-ctx.Done():
			return others, context.Cause(ctx)
		case e := <-l.Inbox.Events():
			if !e.New {
				others = drop(others, e.From)
				continue
			}
			e.From.Welcome(s.hello)
			go l.Inbox.Read(e.From)
			others = append(others, e.From)
			if peer := e.From.Peer; peer.Version != transport.Version {
				return others, fmt.Errorf("%s and %s speak different versions of the protocol; install the same rankshim on every node",
					peer.Node, s.Node)
			} else if peer.Size != s.Nodes {
				return others, fmt.Errorf("%s has --nnodes=%d, but %s has %d; give every node the same",
					peer.Node, peer.Size, s.Node, s.Nodes)
			}
		}
	}
	return others, nil
}
