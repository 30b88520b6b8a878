// Package rendezvous brings the ranks of a job together over TCP. They learn how they
// lie on nodes, and a master address and port at which every node has just
// reached rank 0 and which rank 0 can now bind.
//
// Every rank is a member, and one also runs the server. Either all start or
// all get the same [Failure]. The package knows nothing of launchers and never
// prints.
package rendezvous

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rankshim/rankshim/internal/sys/network"
	"github.com/rankshim/rankshim/internal/sys/transport"
	"github.com/rankshim/rankshim/internal/sys/waiting"
)

// Config describes one member. Job, Rank, Size and Point are enough.
type Config struct {
	Job        string // equal on all ranks; keeps other jobs out
	Rank, Size int
	Point      Point
	Node       string        // ranks with equal names share a node; default: the host name
	Secret     string        // if set, both sides prove that they know it
	Timeout    time.Duration // for the whole rendezvous; default: 10 minutes
	Began      time.Time     // when Timeout began to run; default: now

	// Without a Secret, these say what can vouch that all ranks are one user's: the
	// kernel, or else Slurm's daemon or a shared home. Each must be equal on all ranks.
	OneNode   bool // all ranks share a network namespace
	SlurmStep bool

	MasterAddr string // keep and prove this address in place of choosing one
	MasterPort int    // likewise
	Interface  string // choose the address from this interface or CIDR network

	// Nodes and LocalSize, where known, let a timeout say where ranks are missing.
	Nodes     []string
	LocalSize int

	// Note is for Decide: at most 16 KiB.
	Note []byte
	// Decide runs on the server once all have arrived and the master is proven. It
	// returns each rank's [Group.Reply], or an error that fails the job.
	Decide func(Roll) ([][]byte, error)
	// Stay keeps the connections open, as [Group.ToHost] and [Group.ToMembers].
	Stay bool
	// NodeTimeout is how long, with Stay, a rank may be silent before it is lost.
	// The server's value holds for all. Default: 30 seconds; at least one second.
	NodeTimeout time.Duration
	// Replaceable says that a silent rank's work will go to another; see [Link.Lease]. Give all ranks the same.
	Replaceable bool

	// Report is given news of a long wait. On the server it is also given the reason
	// for a failure, before any member hears of it, and forAll is true.
	Report func(text string, forAll bool)
	// Seen, on the server, is called when a rank arrives, and again if it fails or
	// dies before the start. err is the rank's own [Config.Err], or [ErrDied].
	Seen func(rank int, m Member, err error)
	// SeparateLogs says that each node's output goes to a place of its own, so
	// that one member on each should repeat what the server reported.
	SeparateLogs bool
	// Err, if set, is why this rank cannot start. It joins only to fail the job.
	Err error
}

// Point says where the rendezvous is. The ports follow from the job.
type Point struct {
	Hosts []string // names or addresses to try; none means this host
	Name  string   // what messages call them, if not that
	Host  bool     // this process may be the server; of several on a node, the first is
	Port  int      // if set, a port to try before the others; it may be MasterPort
	// More, if set, is asked for further hosts when none of Hosts can be reached.
	More func(context.Context) []string
	// Hint, if set, ends the server's reports of missing ranks.
	Hint string
}

// Roll is the job as the server sees it.
type Roll struct {
	Members    []Member // by rank
	MasterAddr string
	MasterPort int
	Why        string // why that address
	// ProtectedBy is what the server demanded: secret, kernel, munge, slurm, home or none.
	ProtectedBy string
}

// Member is one rank in a [Roll].
type Member struct {
	Node     string
	NodeRank int
	Addr     string        // the node's address on the master's network
	Late     time.Duration // how long after the rendezvous opened it arrived
	Note     []byte
}

// Group is what a member learns.
type Group struct {
	LocalRank, LocalSize int
	NodeRank, NodeCount  int // nodes are numbered by their lowest rank
	MasterAddr           string
	MasterPort           int    // claimed on rank 0's node until rank 0's process ends
	Addr                 string // this node's address on the master's network
	Reply                []byte
	Open                 bool // nothing vouched for the server, which may be anybody's

	Point     Point `json:"-"` // where the same processes can join again, as another Job
	ToHost    *Link `json:"-"` // with Stay
	ToMembers *Link `json:"-"` // with Stay, on the server only; it reaches the server's own member too
}

// Failure is why a job did not start. To choose the status that all ranks get,
// use one as [Config.Err], Decide's error or the context's cause.
type Failure struct {
	Reason   string
	Status   int  // an exit status, or 0 for no particular one
	Reported bool // another rank tells of it, usually by the server's Report
	Common   bool `json:"-"` // there was no server to tell, so other ranks are likely to have it too
	// Nodes are those that died, fell silent or never arrived, as far as this rank knows: "node[2-3]".
	Nodes string `json:"-"`

	cause error // see Unwrap
}

// ErrDied is for [Config.Seen].
var ErrDied = errors.New("died while waiting for the job to start")

func (f *Failure) Error() string { return f.Reason }

// Unwrap lets [errors.Is] find the error and the cause of Join's context, if it had ended.
func (f *Failure) Unwrap() error { return f.cause }

func asFailure(err error) *Failure {
	f := Failure{Reason: err.Error()}
	if inner := (*Failure)(nil); errors.As(err, &inner) {
		f.Status, f.Reported, f.Common, f.Nodes = inner.Status, inner.Reported, inner.Common, inner.Nodes
	}
	return &f
}

const (
	maxNote = 16 << 10

	firstProgress = 10 * time.Second
	nextProgress  = time.Minute
	// linger is how long a failed rank waits for the server, and the server of a
	// failed job for each further rank, to pass the failure on.
	linger = 10 * time.Second
	// replyTimeout is how long to wait for a peer that should answer at once.
	replyTimeout = 2 * time.Second
	// cancelTimeout takes the place of both once the context has ended.
	cancelTimeout = 500 * time.Millisecond
)

// settings is a Config with its defaults filled in, and the machine to run it on.
type settings struct {
	Config
	system
	tag   string // the job on the wire
	guard *transport.Guard
}

// Join waits for the job's other ranks. Its error is a [*Failure]. Ending ctx fails
// the whole job, with the context's cause.
func Join(ctx context.Context, cfg Config) (*Group, error) { return join(ctx, cfg, realSystem()) }

func join(ctx context.Context, config Config, sys system) (*Group, error) {
	cfg := &settings{Config: config, system: sys, tag: transport.JobTag(config.Job)}
	if cfg.Rank < 0 || cfg.Rank >= cfg.Size {
		return nil, &Failure{Reason: fmt.Sprintf("rank %d is not in a job of size %d", cfg.Rank, cfg.Size)}
	}
	if cfg.Node == "" {
		cfg.Node, _ = cfg.hostname()
	}
	if len(cfg.Note) > maxNote {
		cfg.Note, cfg.Err = nil, fmt.Errorf("its note of %d bytes is over the limit of %d", len(cfg.Note), maxNote)
	}
	if cfg.Report == nil {
		cfg.Report = func(string, bool) {}
	}
	if cfg.Seen == nil {
		cfg.Seen = func(int, Member, error) {}
	}
	cfg.Timeout = cmp.Or(cfg.Timeout, 10*time.Minute)
	if cfg.Began.IsZero() {
		cfg.Began = time.Now()
	}
	cfg.NodeTimeout = cmp.Or(cfg.NodeTimeout, defaultNodeTimeout)
	if cfg.NodeTimeout < minNodeTimeout && cfg.Err == nil {
		cfg.Err = fmt.Errorf("its node timeout of %s is under the minimum of %s", cfg.NodeTimeout, minNodeTimeout)
	}

	run := together
	if cfg.Size == 1 && (cfg.Err != nil || !cfg.Stay && cfg.MasterAddr == "" && cfg.Interface == "") {
		run = alone
	}
	group, err := run(ctx, cfg)
	if err == nil {
		return group, nil
	}
	failure := asFailure(err)
	if ctx.Err() != nil {
		failure.cause = errors.Join(ctx.Err(), context.Cause(ctx))
	}
	return nil, failure
}

// alone is a job of one with nothing to prove. It needs no network.
func alone(_ context.Context, cfg *settings) (*Group, error) {
	if cfg.Err != nil {
		return nil, cfg.Err
	}
	port, err := cfg.claimPort(cfg.MasterPort, false)
	if err != nil {
		return nil, err
	}
	group := &Group{LocalSize: 1, NodeCount: 1, MasterAddr: network.Loopback, MasterPort: port, Addr: network.Loopback}
	replies, err := cfg.decide(Roll{
		Members:    []Member{{Node: cfg.Node, Addr: group.Addr, Note: cfg.Note}},
		MasterAddr: group.MasterAddr, MasterPort: port, Why: whyAlone,
		ProtectedBy: string(transport.ByKernel), // nothing listens
	})
	if err != nil {
		return nil, err
	}
	group.Reply = replies[0]
	return group, nil
}

func together(ctx context.Context, cfg *settings) (*Group, error) {
	if cfg.serverIsLocal() && cfg.loopbackDown() {
		return nil, cmp.Or[error](cfg.Err, &Failure{Common: cfg.LocalSize == cfg.Size && cfg.Size > 1, Reason: fmt.Sprintf(
			"the loopback interface is down on %s, so its ranks cannot connect to each other; bring it up with: ip link set lo up",
			cfg.Node)})
	}
	if err := cfg.findGuard(ctx); err != nil {
		return nil, cmp.Or(cfg.Err, err)
	}
	s, err := startServer(ctx, cfg)
	if err != nil {
		return nil, err
	}
	group, err := runMember(ctx, cfg, s)
	if s == nil {
		return group, err
	}
	// The server's process stays until every member has its answer.
	toMembers, err := s.finish(err)
	if err != nil {
		return nil, err
	}
	group.ToMembers = toMembers
	return group, nil
}

// findGuard has a deadline, because slurm.conf and the home may be on a file server.
func (cfg *settings) findGuard(ctx context.Context) (err error) {
	// A rank that is interrupted still tells the server, so it waits here too, but briefly.
	patient, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() {
		waiting.Sleep(patient, cancelTimeout)
		cancel(context.Cause(ctx))
	})()
	limit := waiting.NewLimit(patient, max(cfg.timeLeft(), cancelTimeout), func(text string) { cfg.Report(text, false) })
	cfg.guard, err = waiting.For(limit, "slurm.conf or the home cannot be read on "+cfg.Node,
		func(context.Context) (*transport.Guard, error) {
			return cfg.newGuard(cfg.Secret, cfg.OneNode || cfg.Size == 1, cfg.SlurmStep)
		})
	return err
}

func (cfg *Config) timeLeft() time.Duration { return cfg.Timeout - time.Since(cfg.Began) }

// serverIsLocal reports whether the server is known to be on this host. Every
// address of this host is then reached through the loopback interface.
func (cfg *Config) serverIsLocal() bool {
	remote := func(host string) bool { return !network.IsLoopback(host) }
	return cfg.Size == 1 || cfg.Point.Host || !slices.ContainsFunc(cfg.Point.Hosts, remote)
}

func (cfg *Config) decide(roll Roll) ([][]byte, error) {
	if cfg.Decide == nil {
		return make([][]byte, cfg.Size), nil
	}
	replies, err := cfg.Decide(roll)
	if err == nil && len(replies) != cfg.Size {
		err = fmt.Errorf("there are %d replies for %d ranks", len(replies), cfg.Size)
	}
	return replies, err
}

// cancelGrace is how long a rank and the server still wait for each other once ctx
// has ended. A cause with an exit status is worth it, so that it is reported once.
func cancelGrace(ctx context.Context) time.Duration {
	if asFailure(context.Cause(ctx)).Status == 0 {
		return 0
	}
	return cancelTimeout
}
