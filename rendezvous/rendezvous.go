// Package rendezvous has the ranks of a job meet over TCP. They learn how they
// lie on nodes, and a master address and port at which every node has just
// reached rank 0 and which rank 0 can now bind.
//
// Every rank is a member, and one also hosts the meeting. Either all start or
// all get the same [Failure]. The package knows nothing of launchers and never
// prints.
package rendezvous

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/rankshim/rankshim/internal/network"
)

// Config describes one member. Job, Rank, Size and Point are enough.
type Config struct {
	Job        string // equal on all ranks; keeps other jobs out
	Rank, Size int
	Point      Point
	Node       string        // ranks with equal names share a node; default: the host name
	Secret     string        // if set, both sides prove that they know it
	Timeout    time.Duration // for the whole meeting; default: 10 minutes

	MasterAddr string // keep and prove this address in place of choosing one
	MasterPort int    // likewise
	Interface  string // choose the address from this interface or CIDR network

	// Nodes and LocalSize, where known, let a timeout say where ranks are missing.
	Nodes     []string
	LocalSize int

	// Note is for Decide: at most 16 KiB.
	Note []byte
	// Decide runs on the host once all have arrived and the master is proven. It
	// returns each rank's [Group.Reply], or an error that fails the job.
	Decide func(Roll) ([][]byte, error)
	// Stay keeps the connections open, as [Group.ToHost] and [Group.ToMembers].
	Stay bool

	// Report is given news of a long wait. On the host it is also given the reason
	// for a failure, before any member hears of it, and forAll is true.
	Report func(text string, forAll bool)
	// SeparateLogs says that each node's output goes to a place of its own, so
	// that one member on each should repeat what the host reported.
	SeparateLogs bool
	// Err, if set, is why this rank cannot start. It joins only to fail the job.
	Err error
}

// Point says where the meeting is. The ports follow from the job.
type Point struct {
	Hosts []string // names or addresses to try; none means this host
	Name  string   // what messages call them, if not that
	Host  bool     // this process may host; of several on a node, the first does
	Port  int      // if set, a port to try before the others; it may be MasterPort
	// More, if set, is asked for further hosts when none of Hosts can be reached.
	More func(context.Context) []string
}

// Roll is the job as the host sees it.
type Roll struct {
	Members    []Member // by rank
	MasterAddr string
	MasterPort int
	Why        string // why that address
}

// Member is one rank in a [Roll].
type Member struct {
	Node     string
	NodeRank int
	Addr     string        // the node's address on the master's network
	Late     time.Duration // how long after the meeting opened it arrived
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

	Point     Point `json:"-"` // where the same processes can meet again, as another Job
	ToHost    *Link `json:"-"` // with Stay
	ToMembers *Link `json:"-"` // with Stay, on the host only; it reaches the host's own member too
}

// Failure is why a job did not start. To choose the status that all ranks get,
// use one as [Config.Err], Decide's error or the context's cause.
type Failure struct {
	Reason   string
	Status   int  // an exit status, or 0 for no particular one
	Reported bool // another rank tells of it, usually by the host's Report
	Common   bool `json:"-"` // there was no host to tell, so other ranks are likely to have it too
}

func (f *Failure) Error() string { return f.Reason }

func asFailure(err error) *Failure {
	f := Failure{Reason: err.Error()}
	if inner := (*Failure)(nil); errors.As(err, &inner) {
		f.Status, f.Reported, f.Common = inner.Status, inner.Reported, inner.Common
	}
	return &f
}

func common(format string, args ...any) error {
	return &Failure{Reason: fmt.Sprintf(format, args...), Common: true}
}

const (
	firstProgress = 10 * time.Second
	nextProgress  = time.Minute
	// linger is how long a failure waits for its audience: a failed rank for the
	// host, and the host for each further rank.
	linger = 10 * time.Second
	// lastWord is how long to wait for a peer that should answer at once.
	lastWord = 2 * time.Second
)

// Join meets the job's other ranks. Its error is a [*Failure]. Ending ctx fails
// the whole job, with the context's cause.
func Join(ctx context.Context, cfg Config) (*Group, error) {
	if cfg.Rank < 0 || cfg.Rank >= cfg.Size {
		return nil, &Failure{Reason: fmt.Sprintf("rank %d is not in a job of size %d", cfg.Rank, cfg.Size)}
	}
	if cfg.Node == "" {
		cfg.Node, _ = os.Hostname()
	}
	if len(cfg.Note) > maxNote {
		cfg.Note, cfg.Err = nil, fmt.Errorf("its note of %d bytes is over the limit of %d", len(cfg.Note), maxNote)
	}
	if cfg.Report == nil {
		cfg.Report = func(string, bool) {}
	}
	cfg.Timeout = cmp.Or(cfg.Timeout, 10*time.Minute)

	meet := together
	if cfg.Size == 1 && (cfg.Err != nil || !cfg.Stay && cfg.MasterAddr == "" && cfg.Interface == "") {
		meet = alone
	}
	group, err := meet(ctx, &cfg)
	if err != nil {
		return nil, asFailure(err)
	}
	return group, nil
}

// alone is a job of one with nothing to prove. It needs no network.
func alone(_ context.Context, cfg *Config) (*Group, error) {
	if cfg.Err != nil {
		return nil, cfg.Err
	}
	port, err := claimMasterPort(cfg.MasterPort, false)
	if err != nil {
		return nil, err
	}
	group := &Group{LocalSize: 1, NodeCount: 1, MasterAddr: network.Loopback, MasterPort: port, Addr: network.Loopback}
	replies, err := cfg.decide(Roll{
		Members:    []Member{{Node: cfg.Node, Addr: group.Addr, Note: cfg.Note}},
		MasterAddr: group.MasterAddr, MasterPort: port, Why: whyAlone,
	})
	if err != nil {
		return nil, err
	}
	group.Reply = replies[0]
	return group, nil
}

func together(ctx context.Context, cfg *Config) (*Group, error) {
	h, err := openHost(cfg)
	if err != nil {
		return nil, err
	}
	group, err := attend(ctx, cfg, h)
	if h == nil {
		return group, err
	}
	// The hosting process stays until every member has its answer.
	toMembers, err := h.finish(err)
	if err != nil {
		return nil, err
	}
	group.ToMembers = toMembers
	return group, nil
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

// span writes 9m59.98s as 10m.
func span(d time.Duration) string {
	if d = d.Round(100 * time.Millisecond); d > 5*time.Second {
		d = d.Round(time.Second)
	}
	if d >= time.Minute && d%time.Minute == 0 {
		return fmt.Sprintf("%dm", d/time.Minute)
	}
	return d.String()
}
