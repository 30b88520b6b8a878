package rendezvous

// What the host says when a job cannot start, and how it tells everybody.

import (
	"fmt"
	"slices"
	"time"

	"github.com/rankshim/rankshim/internal/hostlist"
)

func (m *hello) name() string { return fmt.Sprintf("rank %d on %s", m.Rank, m.Node) }

func (m *hello) blame(f *Failure) error {
	return &Failure{Reason: m.name() + ": " + f.Reason, Status: f.Status}
}

// conflict finds a member that cannot be of one job with those before it.
func (h *host) conflict(m *hello) error {
	own := &hello{Rank: h.cfg.Rank, Node: h.cfg.Node}
	switch {
	case m.Version != version:
		return fmt.Errorf("%s speaks protocol version %d, but %s speaks %d; install the same rankshim on every node",
			m.name(), m.Version, own.name(), version)
	case m.Size != h.cfg.Size || m.Rank < 0 || m.Rank >= m.Size:
		return fmt.Errorf("%s says the world size is %d, but %s says %d; give every rank the same size",
			m.name(), m.Size, own.name(), h.cfg.Size)
	case h.peers[m.Rank] != nil:
		return fmt.Errorf("two processes claim rank %d, on %s and on %s; each task must run rankshim once, with a rank of its own",
			m.Rank, h.peers[m.Rank].hello.Node, m.Node)
	case m.Stay != h.cfg.Stay && m.Failure == nil && h.cfg.Err == nil:
		return fmt.Errorf("%s and %s differ in whether they supervise or need endpoints; give every rank the same flags",
			m.name(), own.name())
	}
	return nil
}

// absent says who is missing, and where they were expected.
func (h *host) absent() string {
	var missing []int
	arrived, expected := map[string]int{}, map[string]int{}
	for _, node := range h.cfg.Nodes {
		expected[node] = 1
	}
	for rank, p := range h.peers {
		if p == nil {
			missing = append(missing, rank)
			continue
		}
		arrived[p.hello.Node]++
		expected[p.hello.Node] = p.hello.LocalSize
	}
	if len(missing) == 0 {
		return fmt.Sprintf("all %d ranks arrived, but one has stopped answering", h.cfg.Size)
	}
	noun := "ranks"
	if len(missing) == 1 {
		noun = "rank"
	}
	text := fmt.Sprintf("%d of %d ranks arrived; missing %s %s", h.arrived, h.cfg.Size, noun, clip(hostlist.Ranges(missing)))
	var short []string
	for node, count := range expected {
		if arrived[node] < count {
			short = append(short, node)
		}
	}
	if slices.Sort(short); len(short) > 0 {
		text += ", expected on " + clip(hostlist.Fold(short))
	}
	switch denied := h.door.denied.Load(); {
	case denied == 1:
		text += "; 1 connection had the wrong RANKSHIM_SECRET"
	case denied > 1:
		text += fmt.Sprintf("; %d connections had the wrong RANKSHIM_SECRET", denied)
	}
	return text
}

func clip(list string) string {
	if len(list) > 400 {
		return list[:400] + "..."
	}
	return list
}

// fail reports first, because mpirun kills the job when any rank exits. It
// returns when all have heard, or when no more seem to be coming.
func (h *host) fail(err error) *Failure {
	failure := asFailure(err)
	h.cfg.Report(failure.Reason, true)
	failure.Reported = true

	told := h.peers[:0:0]
	heard, speaking := map[string]bool{}, map[string]bool{h.cfg.Node: true}
	tell := func(p *peer) {
		if p == nil {
			return
		}
		f := *failure
		f.Reported = !p.hello.SeparateLogs || speaking[p.hello.Node]
		speaking[p.hello.Node], heard[p.hello.Nonce] = true, true
		p.send(message{Kind: kindFail, Failure: &f})
		told = append(told, p)
	}
	for _, p := range append(h.peers, h.extra) {
		tell(p)
	}
	patience := time.NewTimer(min(linger, h.cfg.Timeout-time.Since(h.opened)))
	for waiting := !h.expired; waiting && len(heard) < h.cfg.Size; {
		select {
		case e := <-h.events:
			if e.err != nil {
				e.from.leave()
			} else if e.Kind == kindHello {
				h.welcome(e.from)
				tell(e.from)
				patience.Reset(min(linger, h.cfg.Timeout-time.Since(h.opened)))
			}
		case <-patience.C:
			waiting = false
		}
	}
	h.closeDoor()
	h.peers = told
	return failure
}

func (p *peer) leave() {
	p.gone = true
	p.reset()
}

// hangUp closes the connections. If it waits for the other ends to close first,
// they have surely read everything, and nothing is left in TIME_WAIT here.
func hangUp(peers []*peer, events <-chan event, wait bool) {
	open := 0
	for _, p := range peers {
		if !p.gone {
			open++
		}
	}
	for wait && open > 0 {
		select {
		case e := <-events:
			if e.Kind == kindHello {
				e.from.reset()
			} else if e.err != nil && !e.from.gone {
				e.from.leave()
				open--
			}
		case <-time.After(lastWord):
			wait = false
		}
	}
	for _, p := range peers {
		p.close()
	}
}
