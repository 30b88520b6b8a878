package spec

import (
	"fmt"
	"slices"
	"strings"
)

// expandNotes finds a slip such as {MASTER_PROT}, which the trainer would get as it is.
func (s *Spec) expandNotes() []string {
	if !s.Expand || !slices.ContainsFunc(s.Command, func(arg string) bool { return strings.Contains(arg, "{") }) {
		return nil
	}
	// The names are known before the rendezvous, though not their values. Errors are reported later.
	p, _, err := s.PlanLocally(0)
	var t Trainer
	if err != nil || len(p.Plan.Processes) == 0 || s.build(&t, p, p.Plan.Processes[0]) != nil {
		return nil
	}
	if typed, near := t.Env.Misspelt(s.commandOf(t.Role)[1:]); typed != "" {
		return []string{fmt.Sprintf("--expand leaves {%s} as it is; did you mean {%s}?", typed, near)}
	}
	return nil
}
