package rendezvous

// What the server says when a job cannot start, and how it tells everybody.
// An interrupted server stays for late members for at most a second. With no
// server to report a failure, a few ranks do: about one on each node in a small
// job, and 16 in a job of 10,000.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rankshim/rankshim/internal/sys/hostlist"
	"github.com/rankshim/rankshim/internal/sys/transport"
)

func name(h *transport.Hello) string { return fmt.Sprintf("rank %d on %s", h.Rank, h.Node) }

func blame(h *transport.Hello, f *transport.Failure) error {
	return &Failure{Reason: name(h) + ": " + f.Reason, Status: f.Status}
}

func toWire(err error) *transport.Failure {
	f := asFailure(err)
	return &transport.Failure{Reason: f.Reason, Status: f.Status, Reported: f.Reported}
}

func fromWire(f *transport.Failure) *Failure {
	return &Failure{Reason: f.Reason, Status: f.Status, Reported: f.Reported}
}

// conflict finds a member that cannot be of one job with those before it.
func (s *server) conflict(m *transport.Hello) error {
	switch {
	case m.Version != transport.Version:
		return errors.New(transport.OtherVersion(m, s.hello))
	case m.Size != s.cfg.Size || m.Rank < 0 || m.Rank >= m.Size:
		return fmt.Errorf("%s says the world size is %d, but %s says %d; give every rank the same size",
			name(m), m.Size, name(s.hello), s.cfg.Size)
	case s.members[m.Rank] != nil:
		return fmt.Errorf("two processes claim rank %d, on %s and on %s; each task must run rankshim once, with a rank of its own",
			m.Rank, s.members[m.Rank].Peer.Node, m.Node)
	case m.Stay != s.cfg.Stay && m.Failure == nil && s.cfg.Err == nil:
		return fmt.Errorf("%s and %s differ in whether they supervise or need endpoints; give every rank the same flags "+
			"and variables, which Open MPI passes on only with -x",
			name(m), name(s.hello))
	}
	return nil
}

// absent says who is missing, and where they were expected.
func (s *server) absent() (text string, short []string) {
	var missing []int
	arrived, expected := map[string]int{}, map[string]int{}
	for _, node := range s.cfg.Nodes {
		expected[node] = 1
	}
	for rank, c := range s.members {
		if c == nil {
			missing = append(missing, rank)
			continue
		}
		arrived[c.Peer.Node]++
		expected[c.Peer.Node] = c.Peer.LocalSize
	}
	if len(missing) == 0 {
		return fmt.Sprintf("all %d ranks arrived, but one has stopped answering", s.cfg.Size), s.owing
	}
	noun := "ranks"
	if len(missing) == 1 {
		noun = "rank"
	}
	text = fmt.Sprintf("%d of %d ranks arrived; missing %s %s", s.arrived, s.cfg.Size, noun, clip(hostlist.Ranges(missing)))
	for node, count := range expected {
		if arrived[node] < count {
			short = append(short, node)
		}
	}
	slices.Sort(short)
	if len(short) > 0 {
		text += ", expected on " + clip(hostlist.Fold(short))
	}
	if trouble := s.listener.Trouble(); trouble != "" {
		text += "; " + trouble
	}
	if s.cfg.Point.Hint != "" {
		text += "; " + s.cfg.Point.Hint
	}
	return text, short
}

func clip(list string) string {
	if len(list) > 400 {
		return list[:400] + "..."
	}
	return list
}

// fail reports first, because mpirun kills the job when any rank exits. It
// returns when all ranks have been told, or when no more seem to be coming.
func (s *server) fail(ctx context.Context, err error) *Failure {
	failure := asFailure(err)
	s.cfg.Report(failure.Reason, true)
	failure.Reported = true

	var told []*transport.Conn
	processes, reporting := map[string]bool{}, map[string]bool{s.cfg.Node: true}
	tell := func(c *transport.Conn) {
		f := toWire(failure)
		f.Reported = !c.Peer.SeparateLogs || reporting[c.Peer.Node]
		reporting[c.Peer.Node], processes[c.Peer.Nonce] = true, true
		c.Send(transport.Message{Kind: transport.KindFail, Failure: f})
		told = append(told, c)
	}
	for _, c := range append(s.members, s.extra) {
		if c != nil {
			tell(c)
		}
	}
	idle := time.NewTimer(min(linger, s.cfg.timeLeft()))
	interrupted := ctx.Done()
	var cutoff <-chan time.Time
	for waiting := !s.expired; waiting && len(processes) < s.cfg.Size; {
		select {
		case e := <-s.inbox.Events():
			if e.Err != nil {
				e.From.Reset()
			} else if e.New {
				s.welcome(e.From)
				tell(e.From)
				idle.Reset(min(linger, s.cfg.timeLeft()))
			}
		case <-interrupted:
			interrupted, cutoff = nil, time.After(cancelGrace(ctx))
		case <-cutoff:
			waiting = false
		case <-idle.C:
			waiting = false
		}
	}
	s.listener.Close()
	s.unlock()
	s.members = told
	return failure
}

// awaitClosed lets the members close first. Then they have surely read
// everything, and nothing is left in TIME_WAIT here.
func (s *server) awaitClosed(ctx context.Context) {
	open := 0
	for _, c := range s.members {
		if !c.Closed() {
			open++
		}
	}
	interrupted := ctx.Done()
	var cutoff <-chan time.Time
	for open > 0 {
		select {
		case e := <-s.inbox.Events():
			if e.New {
				e.From.Reset()
			} else if e.Err != nil && !e.From.Closed() {
				e.From.Reset()
				open--
			}
		case <-interrupted:
			interrupted, cutoff = nil, time.After(cancelTimeout)
		case <-cutoff:
			return
		case <-time.After(replyTimeout):
			return
		}
	}
}
