package rendezvous

// The host: gather, prove the master, decide, start. One goroutine owns all the
// state. The first thing that goes wrong is reported here, once, and then told
// to every member, including those that are still on their way.

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/rankshim/rankshim/internal/network"
	"github.com/rankshim/rankshim/internal/port"
)

// spareFiles is what the hosting process needs beside a descriptor per member.
const spareFiles = 64

type host struct {
	cfg     *Config
	door    *door
	lock    int // see elect
	opened  time.Time
	peers   []*peer // by rank
	arrived int
	extra   *peer // the member whose arrival failed the job

	events   chan event
	abort    chan error
	done     chan struct{} // closed when nothing reads events any more
	deadline *time.Timer
	progress *time.Timer
	expired  bool

	finished chan struct{}
	link     *Link
	err      error
}

// openHost returns nil if this process is not the host.
func openHost(cfg *Config) (*host, error) {
	lock, won := elect(cfg)
	if !won {
		return nil, nil
	}
	h := &host{
		cfg: cfg, lock: lock, opened: time.Now(), peers: make([]*peer, cfg.Size),
		events: make(chan event, 64), abort: make(chan error, 1),
		done: make(chan struct{}), finished: make(chan struct{}),
		deadline: time.NewTimer(cfg.Timeout), progress: time.NewTimer(firstProgress),
	}
	room, tooMany := hallRoom(cfg.Size)
	addr, ports := "", meetingPorts(cfg)
	if cfg.Size == 1 {
		addr, ports = network.Loopback, []int{0}
	} else if cfg.LocalSize == cfg.Size && len(cfg.Point.Hosts) == 0 && cfg.Point.Port == 0 {
		addr = network.Loopback
	}
	var err error
	for _, p := range ports {
		if h.door, err = openDoor(addr, p, cfg, room, h.admit); err == nil {
			go h.run(tooMany)
			return h, nil
		}
	}
	h.closeDoor()
	return nil, fmt.Errorf("%s cannot listen on any of the ports %v: %s", cfg.Node, ports, network.Why(err))
}

// elect makes the first candidate on the node the host. So the meeting opens
// as early as it can, and of two that claim rank 0, one meets the other.
func elect(cfg *Config) (lock int, won bool) {
	if cfg.Size == 1 || !cfg.Point.Host {
		return -1, cfg.Size == 1
	}
	lock, err := port.Lock(fmt.Sprintf("host/%d/%s", os.Getuid(), jobTag(cfg.Job)))
	return lock, !errors.Is(err, syscall.EADDRINUSE)
}

func hallRoom(size int) (int, error) {
	var limit syscall.Rlimit // Go has raised the soft limit to the hard one
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return maxStrangers, nil
	}
	files := int(min(limit.Cur, 1<<30))
	if files < size+spareFiles {
		return spareFiles / 4, fmt.Errorf("a meeting of %d ranks needs %d open files, but the host's limit (ulimit -Hn) is %d; "+
			"raise it, or start one task per node with --nproc-per-node", size, size+spareFiles, limit.Max)
	}
	return min(size+maxStrangers, files-size-spareFiles/2), nil
}

func (h *host) admit(p *peer) {
	select {
	case h.events <- event{from: p, message: message{Kind: kindHello}}:
	case <-h.done:
		p.reset()
	}
}

func (h *host) closeDoor() {
	h.door.close()
	if h.lock >= 0 {
		_ = syscall.Close(h.lock)
		h.lock = -1
	}
}

func (h *host) run(err error) {
	defer close(h.finished)
	if err == nil {
		err = h.meet()
	}
	if err != nil {
		h.err = h.fail(err)
	} else if h.cfg.Stay {
		h.link = newLink(h.peers, h.events, h.done)
		return
	}
	hangUp(h.peers, h.events, err != nil || h.door.port == h.cfg.MasterPort)
	close(h.done)
}

// finish takes the outcome of this process's own member.
func (h *host) finish(err error) (*Link, error) {
	if err != nil {
		h.abort <- err
	}
	<-h.finished
	if h.err != nil {
		return nil, h.err
	}
	return h.link, err
}

func (h *host) meet() error {
	for h.arrived < h.cfg.Size {
		if _, err := h.next(nil); err != nil {
			return err
		}
	}
	roll, leaders := h.roll()
	if err := h.proveMaster(&roll, leaders); err != nil {
		return err
	}
	replies, err := h.cfg.decide(roll)
	if err != nil {
		return err
	}
	// No trainer may find us on the master port, and no later step at our door.
	h.peers[0].send(message{Kind: kindRelease})
	for e := (event{}); e.Kind != kindRelease; {
		if e, err = h.next(nil); err != nil {
			return err
		}
	}
	h.closeDoor()

	sizes, seen := make([]int, len(leaders)), make([]int, len(leaders))
	for _, m := range roll.Members {
		sizes[m.NodeRank]++
	}
	for rank, m := range roll.Members {
		h.peers[rank].send(message{Kind: kindStart, Group: &Group{
			LocalRank: seen[m.NodeRank], LocalSize: sizes[m.NodeRank], NodeRank: m.NodeRank, NodeCount: len(leaders),
			MasterAddr: roll.MasterAddr, MasterPort: roll.MasterPort, Addr: m.Addr, Reply: replies[rank],
		}})
		seen[m.NodeRank]++
	}
	return nil
}

// roll numbers the nodes. Their leaders are their lowest ranks.
func (h *host) roll() (roll Roll, leaders []*peer) {
	nodeRanks := map[string]int{}
	roll.Members = make([]Member, len(h.peers))
	for rank, p := range h.peers {
		if _, known := nodeRanks[p.hello.Node]; !known {
			nodeRanks[p.hello.Node] = len(leaders)
			leaders = append(leaders, p)
		}
		roll.Members[rank] = Member{Node: p.hello.Node, NodeRank: nodeRanks[p.hello.Node], Late: p.late, Note: p.hello.Note}
	}
	return roll, leaders
}

// next waits for one event, or for tick, and handles what means the same in
// every phase.
func (h *host) next(tick <-chan time.Time) (e event, err error) {
	select {
	case e = <-h.events:
	case <-tick:
		return e, nil
	case err := <-h.abort:
		return e, err
	case <-h.deadline.C:
		return e, h.timeout(span(h.cfg.Timeout))
	case <-h.progress.C:
		h.progress.Reset(nextProgress)
		h.cfg.Report(fmt.Sprintf("still waiting after %s: %s", span(time.Since(h.opened).Round(time.Second)), h.absent()), true)
		return e, nil
	}
	switch {
	case e.err != nil:
		e.from.leave()
		return e, fmt.Errorf("%s died while waiting for the job to start", e.from.hello.name())
	case e.Kind == kindHello:
		return e, h.arrive(e.from)
	case e.Kind == kindFail:
		return e, e.from.hello.blame(e.Failure)
	case e.Kind == kindTimeout:
		return e, h.timeout(e.Text)
	}
	return e, nil
}

func (h *host) timeout(after string) error {
	h.expired = true
	return fmt.Errorf("timed out after %s: %s", after, h.absent())
}

func (h *host) arrive(p *peer) error {
	if h.seated(p) {
		p.reset()
		return nil
	}
	h.welcome(p)
	if err := h.conflict(p.hello); err != nil {
		h.extra = p
		return err
	}
	p.late = time.Since(h.opened)
	h.peers[p.hello.Rank] = p
	h.arrived++
	if p.hello.Failure != nil {
		return p.hello.blame(p.hello.Failure)
	}
	return nil
}

// seated finds a member that tried two of our addresses at once.
func (h *host) seated(p *peer) bool {
	rank := p.hello.Rank
	return rank >= 0 && rank < len(h.peers) && h.peers[rank] != nil && h.peers[rank].hello.Nonce == p.hello.Nonce
}

func (h *host) welcome(p *peer) {
	p.send(message{Kind: kindWelcome, Text: p.proof, Hello: &hello{Version: version, Rank: h.cfg.Rank, Node: h.cfg.Node}})
	go p.listen(h.events, h.done)
}
