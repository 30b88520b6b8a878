package plan

// A job's warnings and notes. Each is told once, with all the nodes that it is about.

import (
	"fmt"
	"slices"

	"github.com/rankshim/rankshim/internal/sys/hostlist"
)

func (p *Plan) warn(text string) { p.Warnings = addOnce(p.Warnings, text) }
func (p *Plan) note(text string) { p.Notes = addOnce(p.Notes, text) }

// maxTold bounds a job's warnings, and its notes.
const maxTold = 20

// Fit keeps as many texts as a job tells, each of a length fit to tell.
func Fit(texts []string) (kept []string) {
	for _, text := range texts {
		kept = addOnce(kept, fmt.Sprintf("%.1000s", text))
	}
	return kept
}

func addOnce(texts []string, text string) []string {
	if len(texts) < maxTold && !slices.Contains(texts, text) {
		return append(texts, text)
	}
	return texts
}

// byText groups the nodes by what describe says of them, and drops those of
// which it says nothing. The groups are in the order of their first nodes.
func (p *Plan) byText(describe func(*node) string) (texts []string, groups [][]*node) {
	index := map[string]int{}
	for _, n := range p.nodes {
		text := describe(n)
		if text == "" {
			continue
		}
		if _, known := index[text]; !known {
			index[text] = len(texts)
			texts, groups = append(texts, text), append(groups, nil)
		}
		groups[index[text]] = append(groups[index[text]], n)
	}
	return texts, groups
}

// warnByNode gives one warning for all the nodes of which the same is true.
func (p *Plan) warnByNode(describe func(*node) string, cure string) {
	p.tellByNode(p.warn, describe, cure)
}

func (p *Plan) tellByNode(tell func(string), describe func(*node) string, cure string) {
	texts, groups := p.byText(describe)
	for i, text := range texts {
		tell(text + " on " + names(groups[i]) + cure)
	}
}

func names(nodes []*node) string {
	list := make([]string, len(nodes))
	for i, n := range nodes {
		list[i] = n.name
	}
	return hostlist.Fold(list)
}
