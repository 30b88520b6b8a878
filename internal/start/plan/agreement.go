package plan

// The ranks of one job must train with the same settings. If they did not, the job
// would most often succeed all the same, with a model that nobody asked for.

import (
	"fmt"
	"slices"
	"strings"
)

// Agreement is what the nodes that run one program must have alike. Config and Resume are digests.
type Agreement struct {
	Program string `json:",omitempty"`
	Config  string `json:",omitempty"` // of the config and the overrides
	Resume  string `json:",omitempty"` // of --resume-args
}

// compareAgreements looks at each program's first task on a node. Under MPMD, other
// programs and a node's further tasks may differ on purpose, and so may a node of servers.
func (p *Plan) compareAgreements() error {
	firsts := map[string]*task{}
	for _, n := range p.nodes {
		seen := map[string]bool{}
		for _, t := range n.tasks {
			program := t.Settings.Program
			if t.Workers == 0 || seen[program] {
				continue
			}
			seen[program] = true
			if first := firsts[program]; first == nil {
				firsts[program] = t
			} else if first.Settings != t.Settings {
				return p.disagreement(first, t)
			}
		}
	}
	return nil
}

func (p *Plan) disagreement(a, b *task) error {
	what, version := "the config or its overrides differ", func(s Agreement) string { return s.Config }
	cure := "; give every node the same file and overrides, and use --env for a variable that is meant to differ"
	if a.Settings.Config == b.Settings.Config {
		what, version, cure = "--resume-args differs", func(s Agreement) string { return s.Resume }, "; give every node the same"
	}
	_, groups := p.byText(func(n *node) string {
		at := slices.IndexFunc(n.tasks, func(t *task) bool { return t.Workers > 0 && t.Settings.Program == a.Settings.Program })
		if at < 0 {
			return ""
		}
		return "version " + version(n.tasks[at].Settings)
	})
	var places []string
	for _, group := range groups[:min(len(groups), 5)] {
		places = append(places, names(group))
	}
	if hint := notPassedOn(a.Site, b.Site); hint != "" {
		cure = hint
	}
	return fmt.Errorf("%s between nodes: one version is on %s%s", what, strings.Join(places, ", another on "), cure)
}
