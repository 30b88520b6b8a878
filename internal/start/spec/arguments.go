package spec

// Notes on what will not reach the trainer as the user may think.

import (
	"fmt"
	"slices"
	"strings"
)

// expandNotes finds a slip such as {MASTER_PROT}, which the trainer would get as it is.
func (s *Spec) expandNotes() []string {
	if !s.Expand {
		return unexpanded(s.Command)
	}
	if !slices.ContainsFunc(s.Command, func(arg string) bool { return strings.Contains(arg, "{") }) {
		return nil
	}
	// The names are known before the rendezvous, though not their values. Errors are reported later.
	p, _, err := s.PlanLocally(0)
	var t Trainer
	if err != nil || len(p.Plan.Processes) == 0 || s.build(&t, p, p.Plan.Processes[0]) != nil {
		return nil
	}
	if typed, near := t.Env.Misspelt(s.CommandOf(t.Role)[1:]); typed != "" {
		return []string{fmt.Sprintf("--expand leaves {%s} as it is; did you mean {%s}?", typed, near)}
	}
	return nil
}

func unexpanded(command []string) []string {
	_, after, found := strings.Cut(strings.ReplaceAll(strings.Join(command, " "), "${", ""), "{RANKSHIM_")
	name, _, closed := strings.Cut(after, "}")
	if !found || !closed || slices.Contains(command, "--expand") { // that is an inner rankshim's
		return nil
	}
	return []string{fmt.Sprintf("the trainer gets {RANKSHIM_%.40s} as it is; to have it replaced, add --expand or set RANKSHIM_EXPAND=1", name)}
}

func (s *Spec) configNotes(m Machine) []string {
	switch c := s.Config; {
	case s.ID.Rank != 0 || len(s.Command) == 0:
	case c.OnlyInFile && !strings.Contains(m.Script+strings.Join(s.ConfigRequest().Args, " "), "RANKSHIM_RESOLVED_CONFIG"):
		return []string{fmt.Sprintf("the overrides may not reach the trainer, since none of its arguments names %s; "+
			"give it that file as an argument, or have it read the file in RANKSHIM_RESOLVED_CONFIG", c.File)}
	case len(c.Replaced) > 0 && s.ResolvedDir == "" && findContainer(s.Command, s.Env).ownTmp:
		return []string{"the changed config is in " + c.Path() + ", which this container may not see; give --resolved-dir a directory that it does"}
	}
	return nil
}
