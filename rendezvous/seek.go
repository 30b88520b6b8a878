package rendezvous

// Finding the host. It listens on the first free one of a few ports that follow
// from the job. A member keeps dialling the first port, and the later ones less
// often, unless it finds a stranger on the one before.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/rankshim/rankshim/internal/network"
)

const (
	firstMeetingPort = 15000
	meetingPortRange = 5000
	meetingPortCount = 5

	// A member's pause between dials grows with the job, so that all together
	// dial at most 40,000 times a second.
	pausePerRank = 25 * time.Microsecond
	dialTimeout  = 6 * time.Second
)

var errDenied = errors.New("it has another RANKSHIM_SECRET; give every rank the same")

func meetingPorts(cfg *Config) []int {
	var ports []int
	if cfg.Point.Port != 0 {
		ports = append(ports, cfg.Point.Port)
	}
	for i := range meetingPortCount {
		sum := fnv.New64a()
		sum.Write([]byte(strconv.Itoa(i) + cfg.Job))
		ports = append(ports, firstMeetingPort+int(sum.Sum64()%meetingPortRange))
	}
	return ports
}

type target struct {
	name  string // as the user knows it
	addr  string
	port  int
	after *target // the same address's next port
	eager bool
	due   time.Time // zero while it is being dialled
	err   error
}

type attempt struct {
	target *target
	host   *peer
	err    error
}

type lookup struct {
	name  string
	addrs []string
}

type seeker struct {
	cfg      *Config
	ctx      context.Context
	hello    *hello
	listen   func(*peer)
	ports    []int
	began    time.Time
	targets  []*target
	attempts chan attempt
	lookups  chan lookup
}

// seek returns the host, once it has welcomed us, and gives it to listen.
func seek(parent context.Context, cfg *Config, h *host, m *hello, deadline <-chan time.Time, listen func(*peer)) (*peer, error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	defer cancel()
	s := &seeker{
		cfg: cfg, ctx: ctx, hello: m, listen: listen, ports: meetingPorts(cfg), began: time.Now(),
		attempts: make(chan attempt), lookups: make(chan lookup),
	}
	var closed <-chan struct{}
	if h != nil {
		s.ports, closed = []int{h.door.port}, h.finished
	}
	if len(cfg.Point.Hosts) == 0 {
		s.add(lookup{cfg.Node, []string{network.Loopback}})
	}
	for _, name := range cfg.Point.Hosts {
		s.follow(name)
	}
	more, progress := cfg.Point.More, firstProgress
	interrupted := parent.Done()
	var gaveUp error
	wake := time.NewTimer(time.Hour)
	defer wake.Stop()
	for {
		wake.Reset(s.dialDue())
		select {
		case a := <-s.attempts:
			if a.err == nil {
				return a.host, nil
			}
			if s.retry(a); a.err == errDenied && gaveUp == nil {
				// It may be an impostor, with the real host on the next port.
				gaveUp = fmt.Errorf("the meeting at %s refused rank %d: %w", a.target, cfg.Rank, errDenied)
				deadline = time.After(lastWord)
			}
		case l := <-s.lookups:
			s.add(l)
		case <-closed:
			if closed = nil; h.err != nil { // else our welcome and start are on their way
				return nil, h.err
			}
		case <-interrupted:
			gaveUp, interrupted, deadline = context.Cause(parent), nil, time.After(0)
			if asFailure(gaveUp).Status != 0 { // if the host is there, it should hear why
				deadline = time.After(lastWord / 4)
			}
		case <-deadline:
			if gaveUp != nil {
				return nil, gaveUp
			}
			return nil, common("timed out after %s: %s", span(cfg.Timeout), s.tried())
		case <-wake.C:
		}
		waited := time.Since(s.began)
		if more != nil && waited > time.Second && !slices.ContainsFunc(s.targets, (*target).answered) {
			go s.ask(more)
			more = nil
		}
		if waited < progress {
			continue
		}
		if h != nil && len(s.targets) > 0 && errors.Is(s.targets[0].err, syscall.ECONNREFUSED) {
			return nil, fmt.Errorf("%s does not lead to rank %d on %s, which is listening there; MASTER_ADDR must name rank 0's host",
				s.targets[0], cfg.Rank, cfg.Node)
		}
		cfg.Report(fmt.Sprintf("still waiting after %s: %s", span(progress), s.tried()), false)
		progress += nextProgress
	}
}

// follow looks a name up again and again: a pod's name comes some time after it.
func (s *seeker) follow(name string) {
	if _, err := netip.ParseAddr(name); err == nil {
		s.add(lookup{name, []string{name}})
		return
	}
	go func() {
		for pause := 100 * time.Millisecond; ; pause = min(2*pause, 5*time.Second) {
			if !s.found(lookup{name, network.Resolve(s.ctx, name)}) {
				return
			}
			time.Sleep(pause + 40*pausePerRank*time.Duration(s.cfg.Size))
		}
	}()
}

func (s *seeker) ask(more func(context.Context) []string) {
	for _, name := range more(s.ctx) {
		s.found(lookup{name, network.Resolve(s.ctx, name)})
	}
}

func (s *seeker) found(l lookup) bool {
	select {
	case s.lookups <- l:
		return true
	case <-s.ctx.Done():
		return false
	}
}

func (s *seeker) add(l lookup) {
	for _, addr := range l.addrs {
		if slices.ContainsFunc(s.targets, func(t *target) bool { return t.addr == addr }) {
			continue
		}
		for i, port := range s.ports {
			t := &target{name: cmp.Or(s.cfg.Point.Name, l.name), addr: addr, port: port, eager: i == 0, due: time.Now()}
			if i > 0 {
				t.due = t.due.Add(time.Duration(i) * s.idle())
				s.targets[len(s.targets)-1].after = t
			}
			s.targets = append(s.targets, t)
		}
	}
}

// idle is the pause for an unlikely port. It is longer than a busy host takes
// to welcome everybody, so that the usual job dials once.
func (s *seeker) idle() time.Duration {
	return 25*time.Millisecond + 10*pausePerRank*time.Duration(s.cfg.Size) + min(time.Since(s.began)/4, 2*time.Second)
}

func (s *seeker) retry(a attempt) {
	t := a.target
	t.err = a.err
	stranger := a.err == errStranger || a.err == errDenied
	if next := t.after; stranger && next != nil && !next.eager {
		if next.eager = true; !next.due.IsZero() {
			next.due = time.Now()
		}
	}
	pause := s.idle()
	if t.eager && !stranger {
		addrs := len(s.targets) / len(s.ports)
		pause = time.Millisecond + pausePerRank*time.Duration(s.cfg.Size*addrs) + min(time.Since(s.began)/400, time.Second)
	}
	if a.err != errDenied {
		t.due = time.Now().Add(pause/2 + rand.N(pause))
	}
}

// dialDue starts the dials that are due, and returns the time until the next.
func (s *seeker) dialDue() time.Duration {
	now, next := time.Now(), 250*time.Millisecond
	for _, t := range s.targets {
		if t.due.After(now) {
			next = min(next, t.due.Sub(now))
		} else if !t.due.IsZero() {
			t.due = time.Time{}
			go s.try(t)
		}
	}
	return next
}

func (s *seeker) try(t *target) {
	growStack(0)
	a := attempt{target: t}
	if a.host, a.err = dial(s.ctx, net.JoinHostPort(t.addr, strconv.Itoa(t.port))); a.err == nil {
		// No deadline: to hang up on a host that is merely slow would fail the job.
		keep := context.AfterFunc(s.ctx, a.host.close)
		if a.err = greetHost(a.host, s.hello, s.cfg.Secret); !keep() || a.err != nil {
			a.host.close()
		}
	}
	select {
	case s.attempts <- a:
		if a.err == nil {
			s.listen(a.host) // on this goroutine, whose stack has grown already
		}
	case <-s.ctx.Done():
		if a.host != nil {
			a.host.close()
		}
	}
}

func (t *target) answered() bool {
	return t.err == errStranger || errors.Is(t.err, syscall.ECONNREFUSED)
}

func (t *target) String() string { return net.JoinHostPort(t.name, strconv.Itoa(t.port)) }

func (s *seeker) tried() string {
	var tries []string
	for i := 0; i < len(s.targets) && len(tries) < 3; i += len(s.ports) {
		why := "no answer"
		if t := s.targets[i]; t.err != nil {
			why = network.Why(t.err)
		}
		tries = append(tries, fmt.Sprintf("%s (%s)", s.targets[i], why))
	}
	if len(tries) == 0 {
		tries = []string{fmt.Sprintf("%s:%d (the name does not resolve)", s.cfg.Point.Hosts[0], s.ports[0])}
	}
	return fmt.Sprintf("rank %d on %s finds no meeting at %s; check that rankshim started there and that no firewall is in the way",
		s.cfg.Rank, s.cfg.Node, strings.Join(tries, ", "))
}
