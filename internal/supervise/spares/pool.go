// Package spares is the policy for an allocation's nodes and for the steps on them.
// It does no I/O and reads no clock. A node is replaced only on evidence against
// the node, so that a bug in the trainer or in a command cannot use the spares up.
package spares

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rankshim/rankshim/internal/start/roster"
)

// Pool is an allocation's nodes. It lasts from one step to the next.
type Pool struct {
	Active, Spare, Bad []string
	Lost               []string // of Bad
	Checked            []string // --before has succeeded on these
	Fresh              bool     // every restart is a new step

	hungAt map[string]string       // the line at which a node was the only suspect
	shapes map[string]roster.Shape // of each active node, or of the one that it replaces
	runner int                     // of those
}

// NewPool keeps the last nodes as spares.
func NewPool(nodes []string, spares int) *Pool {
	active := len(nodes) - spares
	return &Pool{
		Active: slices.Clone(nodes[:active]), Spare: slices.Clone(nodes[active:]), Fresh: spares == 0,
		hungAt: map[string]string{}, shapes: map[string]roster.Shape{},
	}
}

// Replace marks nodes as bad, and if there are enough spares puts those in their
// places. It returns a text such as "node2 by node9", or "" if there are too few.
func (p *Pool) Replace(nodes []string) string {
	p.Bad = append(p.Bad, nodes...)
	if len(nodes) > len(p.Spare) {
		return ""
	}
	var pairs []string
	for _, node := range nodes {
		spare := p.Spare[0]
		p.Active[slices.Index(p.Active, node)], p.shapes[spare] = spare, p.shapes[node]
		pairs, p.Spare = append(pairs, node+" by "+spare), p.Spare[1:]
	}
	return strings.Join(pairs, ", ")
}

// Lose notes that a node no longer answers.
func (p *Pool) Lose(node string) {
	if !slices.Contains(p.Lost, node) {
		p.Lost = append(p.Lost, node)
	}
}

// WorthATrial is for nodes that have failed where none has passed. What fails on
// several alike is no node's fault, but a lone node can be compared with a spare.
func (p *Pool) WorthATrial(failed int) bool { return failed == 1 && len(p.Spare) > 0 }

// HungElsewhere notes a hang, and reports whether the node's last was at another line.
func (p *Pool) HungElsewhere(node, line string) bool {
	before := p.hungAt[node]
	p.hungAt[node] = line
	return before != "" && before != line
}

// Misfits checks a step's nodes, which must add up to what those of the runner's first
// step did. In that one, a node is short only if others have a GPU for each worker,
// and a spare is there to try.
func (p *Pool) Misfits(runner int, shapes []roster.Shape) (faults []Fault) {
	first := p.shapes[shapes[0].Node].Node == "" || runner != p.runner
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
		if lack.Workers, lack.GPUs = lack.Workers+want.Workers-s.Workers, lack.GPUs+want.GPUs-s.GPUs; s.Workers != want.Workers || s.GPUs < want.GPUs {
			why := fmt.Sprintf("its %d rank(s) would share %d GPU(s), where the job needs %d with %d", s.Workers, s.GPUs, want.Workers, want.GPUs)
			faults = append(faults, Fault{Name: "rankshim", Node: s.Node, Why: why})
		}
	}
	if (lack.Workers != 0 || lack.GPUs > 0) && (!first || len(faults) <= len(p.Spare)) {
		return faults
	}
	for _, s := range shapes {
		p.runner, p.shapes[s.Node] = runner, s
	}
	return nil
}

// Newcomers blames the nodes that have joined since a step of which why was not true, if there was one.
func (p *Pool) Newcomers(earlier []string, why string) (faults []Fault) {
	for _, node := range p.Active {
		if earlier != nil && !slices.Contains(earlier, node) {
			faults = append(faults, Fault{Name: "rankshim", Node: node, Why: why})
		}
	}
	return faults
}
