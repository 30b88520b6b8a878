package rendezvous

// A job in virtual time, with a node for each rank. Rank 0 is the server.

import (
	"context"
	"fmt"
	"net/netip"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rankshim/rankshim/internal/sys/transport"
)

type simJob struct {
	*simNet
	t       *testing.T
	ranks   []*simRank
	began   time.Time
	running sync.WaitGroup
	reports []string // each after its time
}

type simRank struct {
	*process
	cfg   Config
	ctx   context.Context
	tweak func(*system)

	group *Group
	err   error
	took  time.Duration
}

// simulate runs test, closes all links, and checks that no socket or lock is
// left. synctest does the same for goroutines.
func simulate(t *testing.T, size int, test func(*testing.T, *simJob)) {
	t.Helper()
	// Two threads that fire a bubble's timers at once crash the race detector: go.dev/issue/78156.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	synctest.Test(t, func(t *testing.T) {
		n := &simNet{
			ctx: t.Context(), names: map[string]string{}, locks: map[string]bool{}, lastPort: 20000,
			listeners: map[netip.AddrPort]*simListener{}, open: map[*simConn]bool{},
		}
		n.changed = sync.NewCond(&n.mu)
		j := &simJob{simNet: n, t: t, began: time.Now()}
		for rank := range size {
			j.add(rank, size)
			n.names[fmt.Sprint("n", rank)] = j.ranks[rank].host.String()
		}
		test(t, j)

		j.heal()
		for _, r := range j.ranks {
			r.thaw()
		}
		j.running.Wait()
		for _, r := range j.ranks {
			r.closeLinks()
		}
		time.Sleep(time.Second)
		n.update(func() {
			if len(n.open)+len(n.listeners)+len(n.locks) > 0 {
				t.Errorf("left: %d connections, %d listeners, %d locks", len(n.open), len(n.listeners), len(n.locks))
			}
		})
	})
}

func (j *simJob) add(rank, size int) *simRank {
	r := &simRank{
		process: &process{net: j.simNet, host: netip.AddrFrom4([4]byte{10, 0, 0, byte(1 + rank)})},
		ctx:     context.Background(), tweak: func(*system) {},
		cfg: Config{
			Job: "job", Rank: rank, Size: size, Node: fmt.Sprint("n", rank), LocalSize: 1,
			Point: Point{Hosts: []string{"n0"}, Host: rank == 0},
			Report: func(text string, _ bool) {
				j.update(func() {
					j.reports = append(j.reports, fmt.Sprint(time.Since(j.began).Truncate(time.Second), " ", text))
				})
			},
		},
	}
	j.ranks = append(j.ranks, r)
	return r
}

func (r *simRank) system() system {
	n := r.net
	sys := system{
		network:      transport.Network{Dial: r.dial, Listen: r.listen, Tick: r.tick},
		hostname:     func() (string, error) { return r.cfg.Node, nil },
		addrs:        func(string) ([]string, error) { return []string{r.host.String()}, nil },
		loopbackDown: func() bool { return false },
		fileLimit:    func() int { return 4096 },
		newGuard:     func(secret string, _, _ bool) (*transport.Guard, error) { return &transport.Guard{Secret: secret}, nil },
		resolve: func(_ context.Context, name string) []string {
			if addr, known := n.names[name]; known {
				return []string{addr}
			}
			return nil
		},
		claimPort: func(port int, _ bool) (int, error) {
			if port == 0 {
				n.update(func() { n.lastPort++; port = int(n.lastPort) })
			}
			return port, nil
		},
		lock: func(name string) (unlock func(), won bool) {
			name += r.host.String()
			n.update(func() { won, n.locks[name] = !n.locks[name], true })
			return func() { n.update(func() { delete(n.locks, name) }) }, won
		},
	}
	r.tweak(&sys)
	return sys
}

func (r *simRank) freeze() { r.net.update(func() { r.frozen = true }) }
func (r *simRank) thaw()   { r.net.update(func() { r.frozen = false }) }

// kill does what the kernel does for a dead process. Its goroutines stay frozen.
func (r *simRank) kill() {
	r.net.update(func() {
		r.frozen = true
		for key, l := range r.net.listeners {
			if l.process == r.process {
				delete(r.net.listeners, key)
			}
		}
		for c := range r.net.open {
			if c.process == r.process {
				c.close(len(c.in) > 0)
			}
		}
	})
}

func (r *simRank) closeLinks() {
	if r.group != nil && r.group.ToHost != nil {
		r.group.ToHost.Close()
	}
	if r.group != nil && r.group.ToMembers != nil {
		r.group.ToMembers.Close()
	}
}

func (j *simJob) start(ranks ...int) {
	for _, rank := range ranks {
		r := j.ranks[rank]
		j.running.Go(func() {
			r.group, r.err = join(r.ctx, r.cfg, r.system())
			r.took = time.Since(j.began)
		})
	}
}

// stay starts all ranks with Stay, and returns the server's link.
func (j *simJob) stay() *Link {
	j.t.Helper()
	for rank, r := range j.ranks {
		r.cfg.Stay = true
		j.start(rank)
	}
	j.running.Wait()
	for rank, r := range j.ranks {
		if r.err != nil {
			j.t.Fatalf("rank %d: %v", rank, r.err)
		}
	}
	return j.ranks[0].group.ToMembers
}

func (j *simJob) drop(rule func(from, to *endpoint) bool) { j.update(func() { j.drops = rule }) }
func (j *simJob) partition()                              { j.drop(func(_, _ *endpoint) bool { return true }) }
func (j *simJob) heal()                                   { j.drop(nil) }

func (j *simJob) wantReports(want ...string) {
	j.t.Helper()
	j.update(func() {
		if !slices.Equal(j.reports, want) {
			j.t.Errorf("want the reports %q, got %q", want, j.reports)
		}
	})
}

// wantFailure checks how a rank's Join ended, and in which second.
func (j *simJob) wantFailure(rank int, at time.Duration, want Failure) {
	j.t.Helper()
	r := j.ranks[rank]
	f, ok := r.err.(*Failure)
	if ok {
		want.cause = f.cause
	}
	if !ok || *f != want || r.took.Truncate(time.Second) != at {
		j.t.Errorf("rank %d: want %#v at %s, got %#v at %s", rank, want, at, r.err, r.took)
	}
}
