package spec

// What a torchrun command line asks for beyond rankshim's own flags.

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/rankshim/rankshim/internal/start/environ"
)

// Torchrun is set when rankshim stands in for torchrun.
type Torchrun struct {
	Role, RunID    string
	Redirects, Tee Streams
	LocalRanks     []int  // whose output is shown; nil for all
	Prefix         string // a template for the lines of Tee
}

// Stream is Stdout, Stderr or their sum, by torchrun's numbers.
type Stream int

// A worker's two streams.
const (
	Stdout Stream = 1
	Stderr Stream = 2
)

// Streams chooses streams of every worker, or by local rank.
type Streams struct {
	All    Stream
	ByRank map[int]Stream
}

func (s Streams) has(localRank int, stream Stream) bool {
	return (s.All|s.ByRank[localRank])&stream != 0
}

// Any reports whether a stream is chosen at all.
func (s Streams) Any() bool { return s.All != 0 || len(s.ByRank) > 0 }

// Show says whether a worker's stream is kept off ours, and else what goes before each line.
func (r *Torchrun) Show(t Trainer, stream Stream) (tag string, hide bool) {
	switch {
	case r.LocalRanks != nil && !slices.Contains(r.LocalRanks, t.LocalRank):
		return "", true
	case r.Tee.has(t.LocalRank, stream):
		rank, local := strconv.Itoa(t.Index), strconv.Itoa(t.LocalRank)
		return strings.NewReplacer("$$", "$", "${role_name}", r.Role, "$role_name", r.Role, "${rank}", rank, "$rank", rank,
			"${local_rank}", local, "$local_rank", local).Replace(cmp.Or(r.Prefix, "[${role_name}${local_rank}]:")), false
	}
	return "", r.Redirects.has(t.LocalRank, stream)
}

// asOwnNode makes this task a node, as each torchrun is, even beside another on one host.
func (s *Spec) asOwnNode(p Placement) Placement {
	p.NodeRank, p.NodeCount, p.Plan.LocalSize = s.ID.Rank, s.ID.Size, s.Runners[p.Runner].workers
	p.Plan.Processes = slices.Clone(p.Plan.Processes)
	for i := range min(p.Plan.LocalSize, len(p.Plan.Processes)) { // workers come first
		p.Plan.Processes[i].LocalRank = i
	}
	return p
}

func (s *Spec) setTorchrun(env *environ.Env, p Placement) {
	env.From("as torchrun does").Set("ROLE_NAME", s.Torchrun.Role)
	env.Set("TORCHELASTIC_RUN_ID", cmp.Or(s.Torchrun.RunID, "rankshim-"+p.RunID))
	switch {
	case s.Env.Get("OMP_NUM_THREADS") != "":
	case p.Plan.LocalSize > 1:
		env.Set("OMP_NUM_THREADS", "1")
	default:
		env.Unset("OMP_NUM_THREADS")
	}
}
