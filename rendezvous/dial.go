package rendezvous

// Finding the server. It listens on the first free one of a few ports that follow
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

	"github.com/rankshim/rankshim/internal/sys/hostlist"
	"github.com/rankshim/rankshim/internal/sys/network"
	"github.com/rankshim/rankshim/internal/sys/transport"
	"github.com/rankshim/rankshim/internal/sys/waiting"
	"github.com/rankshim/rankshim/internal/sys/words"
)

const (
	firstServerPort = 15000
	serverPortRange = 5000
	serverPortCount = 5

	// A member's pause between dials grows with the job, so that all together
	// dial at most 40,000 times a second.
	pausePerRank = 25 * time.Microsecond
)

func serverPorts(cfg *Config) []int {
	var ports []int
	if cfg.Point.Port != 0 {
		ports = append(ports, cfg.Point.Port)
	}
	for i := range serverPortCount {
		sum := fnv.New64a()
		sum.Write([]byte(strconv.Itoa(i) + cfg.Job))
		ports = append(ports, firstServerPort+int(sum.Sum64()%serverPortRange))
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
	conn   *transport.Conn
	err    error
}

type lookup struct {
	name  string
	addrs []string
}

type dialer struct {
	*member
	ctx      context.Context
	ports    []int
	began    time.Time
	targets  []*target
	attempts chan attempt
	lookups  chan lookup
}

// dialServer returns a connection on which the server has welcomed us, and which
// is being read into m.inbox.
func (m *member) dialServer(parent context.Context, local *server) (*transport.Conn, error) {
	cfg, deadline := m.cfg, m.deadline.C
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	defer cancel()
	d := &dialer{
		member: m, ctx: ctx, ports: serverPorts(&cfg.Config), began: time.Now(),
		attempts: make(chan attempt), lookups: make(chan lookup),
	}
	var closed <-chan struct{}
	if local != nil {
		d.ports, closed = []int{local.listener.Port}, local.finished
	}
	if len(cfg.Point.Hosts) == 0 {
		d.add(lookup{cfg.Node, []string{network.Loopback}})
	}
	for _, name := range cfg.Point.Hosts {
		d.follow(name)
	}
	more, progress := cfg.Point.More, firstProgress
	interrupted := parent.Done()
	var gaveUp error
	wake := time.NewTimer(time.Hour)
	for {
		wake.Reset(d.dialDue())
		select {
		case a := <-d.attempts:
			if a.err == nil {
				return a.conn, nil
			}
			d.retry(a)
			if refusal, ok := a.err.(*transport.Refusal); ok && gaveUp == nil {
				gaveUp = fmt.Errorf("the rendezvous at %s refused rank %d: %w", a.target, cfg.Rank, refusal)
				deadline = time.After(d.patience(refusal))
			}
		case l := <-d.lookups:
			d.add(l)
		case <-closed:
			closed = nil
			if local.err != nil { // else our welcome and start are on their way
				return nil, local.err
			}
		case <-interrupted:
			gaveUp, interrupted, deadline = context.Cause(parent), nil, time.After(cancelGrace(parent))
		case <-deadline:
			if gaveUp != nil {
				return nil, gaveUp
			}
			reason := fmt.Sprintf("timed out after %s: %s", words.Span(cfg.Timeout), d.tried())
			return nil, &Failure{Reason: reason, Common: true, Nodes: hostlist.Fold(cfg.Nodes[:min(len(cfg.Nodes), 1)])}
		case <-wake.C:
		}
		waited := time.Since(d.began)
		if more != nil && waited > time.Second && !slices.ContainsFunc(d.targets, (*target).answered) {
			go d.ask(more)
			more = nil
		}
		if waited < progress {
			continue
		}
		if local != nil && len(d.targets) > 0 && errors.Is(d.targets[0].err, syscall.ECONNREFUSED) {
			return nil, fmt.Errorf("%s does not lead to rank %d on %s, which is listening there; MASTER_ADDR must name rank 0's host",
				d.targets[0], cfg.Rank, cfg.Node)
		}
		cfg.Report(fmt.Sprintf("still waiting after %s: %s", words.Span(progress), d.tried()), false)
		progress += nextProgress
	}
}

// patience is how long to go on after a refusal. It may be an impostor's, with the
// real server on the next port, or come from a daemon that is being restarted.
func (d *dialer) patience(refusal *transport.Refusal) time.Duration {
	if refusal == transport.ErrWrongSecret {
		return replyTimeout
	}
	return min(linger, d.cfg.timeLeft())
}

// follow looks a name up again and again: a pod's name resolves only some time after it starts.
func (d *dialer) follow(name string) {
	if _, err := netip.ParseAddr(name); err == nil {
		d.add(lookup{name, []string{name}})
		return
	}
	go func() {
		for pause := 100 * time.Millisecond; ; pause = min(2*pause, 5*time.Second) {
			d.lookUp(name)
			if !waiting.Sleep(d.ctx, pause+40*pausePerRank*time.Duration(d.cfg.Size)) {
				return
			}
		}
	}()
}

func (d *dialer) ask(more func(context.Context) []string) {
	for _, name := range more(d.ctx) {
		d.lookUp(name)
	}
}

func (d *dialer) lookUp(name string) {
	select {
	case d.lookups <- lookup{name, d.cfg.resolve(d.ctx, name)}:
	case <-d.ctx.Done():
	}
}

func (d *dialer) add(l lookup) {
	for _, addr := range l.addrs {
		if slices.ContainsFunc(d.targets, func(t *target) bool { return t.addr == addr }) {
			continue
		}
		for i, port := range d.ports {
			t := &target{name: cmp.Or(d.cfg.Point.Name, l.name), addr: addr, port: port, eager: i == 0, due: time.Now()}
			if i > 0 {
				t.due = t.due.Add(time.Duration(i) * d.idle())
				d.targets[len(d.targets)-1].after = t
			}
			d.targets = append(d.targets, t)
		}
	}
}

// idle is the pause for an unlikely port. It is longer than a busy server takes
// to welcome everybody, so that the usual job dials once.
func (d *dialer) idle() time.Duration {
	return 25*time.Millisecond + 10*pausePerRank*time.Duration(d.cfg.Size) + min(time.Since(d.began)/4, 2*time.Second)
}

func (d *dialer) retry(a attempt) {
	t := a.target
	t.err = a.err
	_, refused := a.err.(*transport.Refusal)
	stranger := refused || a.err == transport.ErrStranger
	if next := t.after; stranger && next != nil && !next.eager {
		next.eager = true
		if !next.due.IsZero() {
			next.due = time.Now()
		}
	}
	pause := d.idle()
	if t.eager && !stranger {
		addrs := len(d.targets) / len(d.ports)
		pause = time.Millisecond + pausePerRank*time.Duration(d.cfg.Size*addrs) + min(time.Since(d.began)/400, time.Second)
	}
	if a.err != transport.ErrWrongSecret {
		t.due = time.Now().Add(pause/2 + rand.N(pause))
	}
}

// dialDue starts the dials that are due, and returns the time until the next.
func (d *dialer) dialDue() time.Duration {
	now, next := time.Now(), 250*time.Millisecond
	for _, t := range d.targets {
		if t.due.After(now) {
			next = min(next, t.due.Sub(now))
		} else if !t.due.IsZero() {
			t.due = time.Time{}
			go d.try(t)
		}
	}
	return next
}

func (d *dialer) try(t *target) {
	a := attempt{target: t}
	a.conn, a.err = d.cfg.network.Connect(d.ctx, net.JoinHostPort(t.addr, strconv.Itoa(t.port)))
	if a.err == nil {
		// No deadline: to disconnect from a server that is merely slow would fail the job.
		keep := context.AfterFunc(d.ctx, a.conn.Close)
		a.err = a.conn.Greet(d.ctx, *d.hello, d.cfg.guard)
		if !keep() || a.err != nil {
			a.conn.Close()
		}
	}
	select {
	case d.attempts <- a:
		if a.err == nil {
			d.inbox.Read(a.conn)
		}
	case <-d.ctx.Done():
		if a.conn != nil {
			a.conn.Close()
		}
	}
}

func (t *target) answered() bool {
	return t.err == transport.ErrStranger || errors.Is(t.err, syscall.ECONNREFUSED)
}

func (t *target) String() string { return net.JoinHostPort(t.name, strconv.Itoa(t.port)) }

func (d *dialer) tried() string {
	if stalled := d.cfg.guard.Stalled(d.cfg.Node); stalled != "" {
		return stalled
	}
	var tries []string
	for i := 0; i < len(d.targets) && len(tries) < 3; i += len(d.ports) {
		why := "no answer"
		if t := d.targets[i]; t.err != nil {
			why = network.Why(t.err)
		}
		tries = append(tries, fmt.Sprintf("%s (%s)", d.targets[i], why))
	}
	if len(tries) == 0 {
		tries = []string{fmt.Sprintf("%s:%d (the name does not resolve)", d.cfg.Point.Hosts[0], d.ports[0])}
	}
	return fmt.Sprintf("rank %d on %s finds no rendezvous at %s; check that rankshim started there and that no firewall is in the way",
		d.cfg.Rank, d.cfg.Node, strings.Join(tries, ", "))
}
