package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rankshim/rankshim/internal/start/roster"
)

// Past is what a job has been through. With spare nodes, it lasts from one step to the next.
type Past struct {
	Active, Spare, Bad []string
	HadSpares          bool
	Lost               []string          // of Bad, those that no longer answer
	OnTrial            string            // of Bad, the one whose spare has yet to do better
	HungAt             map[string]string // by node, the line of the last hang that it was blamed for
	Resuming           Resuming
	PassedBefore       []string // --before has succeeded on these, and does not run there again

	// What the last step that could start was like.
	runner   int
	shapes   map[string]roster.Shape // of each node; a spare takes over that of the node it replaces
	accepted []string
}

// NewPast keeps the last nodes as spares. A job without --spare-nodes has none.
func NewPast(nodes []string, spares int) *Past {
	active := len(nodes) - spares
	return &Past{
		Active: slices.Clone(nodes[:active]), Spare: slices.Clone(nodes[active:]), HadSpares: spares > 0,
		HungAt: map[string]string{}, shapes: map[string]roster.Shape{},
	}
}

func (p Past) clone() Past {
	p.Active, p.Bad, p.Lost = slices.Clone(p.Active), slices.Clone(p.Bad), slices.Clone(p.Lost)
	p.HungAt, p.shapes = maps.Clone(p.HungAt), maps.Clone(p.shapes)
	return p
}

// replace puts a spare in each node's place, and returns a text such as "node2 by node9".
func (p *Past) replace(nodes []string) string {
	var pairs []string
	for _, node := range nodes {
		spare := p.Spare[0]
		p.Spare, p.Bad = p.Spare[1:], append(p.Bad, node)
		p.Active[slices.Index(p.Active, node)] = spare
		p.shapes[spare] = p.shapes[node]
		pairs = append(pairs, node+" by "+spare)
	}
	return strings.Join(pairs, ", ")
}

// Misfits finds the nodes of a new step that would change the size of the job.
//
// A later step must add up to what the runner's first did. In the first, a node is short
// only if another has a GPU for each worker, and if a spare is there to try.
func (p Past) Misfits(runner int, shapes []roster.Shape) (findings []Finding) {
	first := p.accepted == nil || runner != p.runner
	enough := slices.ContainsFunc(shapes, func(s roster.Shape) bool { return s.GPUs > 0 && s.GPUs == s.Workers })
	var lack roster.Shape // in all, since Slurm may deal the tasks out otherwise
	for _, s := range shapes {
		want := p.shapes[s.Node]
		if first {
			want = s
		}
		if first && enough {
			want.GPUs = s.Workers
		}
		lack.Workers += want.Workers - s.Workers
		lack.GPUs += want.GPUs - s.GPUs
		if s.Workers != want.Workers || s.GPUs < want.GPUs {
			why := fmt.Sprintf("its %d rank(s) would share %d GPU(s), where the job needs %d with %d",
				s.Workers, s.GPUs, want.Workers, want.GPUs)
			findings = append(findings, failedStart(s.Node, why))
		}
	}
	if (lack.Workers != 0 || lack.GPUs > 0) && (!first || len(findings) <= len(p.Spare)) {
		return findings
	}
	return nil
}

// Newcomers is for a warning that --strict makes fatal. If an earlier step had no such
// warning, the spares that have joined since must have brought it.
func (p Past) Newcomers(warning string) (findings []Finding) {
	for _, node := range p.Active {
		if p.accepted != nil && !slices.Contains(p.accepted, node) {
			findings = append(findings, failedStart(node, warning))
		}
	}
	return findings
}

// Accept notes a step that may start, as the measure of later ones.
func (p *Past) Accept(runner int, shapes []roster.Shape) {
	p.runner, p.accepted = runner, slices.Clone(p.Active)
	for _, s := range shapes {
		p.shapes[s.Node] = s
	}
}

func failedStart(node, why string) Finding {
	return Finding{Kind: FailedStart, Name: "rankshim", Node: node, What: why}
}
