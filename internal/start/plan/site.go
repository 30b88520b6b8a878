package plan

// What only the whole job shows of its surroundings: interface settings that cannot
// work, settings that reached some nodes only, and tasks of two jobs that have met.

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rankshim/rankshim/internal/sys/network"
)

// Site is a task's surroundings. In the usual job it is empty.
type Site struct {
	Interfaces []network.BadSetting `json:",omitempty"`
	// Settings has the variable of each job-wide setting that the task was given:
	// true if by that variable, and false if by its flag.
	Settings map[string]bool `json:",omitempty"`
	// These are given only where neither an id nor a port tells one job from another.
	User, Program, Arguments string `json:",omitempty"`
}

func (p *Plan) judgeSite(tasks []*task) {
	p.judgeInterfaces(tasks)
	p.compareSettings()
	p.compareCommands(tasks)
}

func (p *Plan) judgeInterfaces(tasks []*task) {
	var seen []network.BadSetting
	for _, t := range tasks {
		for _, bad := range t.Site.Interfaces {
			if slices.Contains(seen, bad) || len(seen) == maxTold || bad.Loopback && len(p.nodes) == 1 {
				continue
			}
			seen = append(seen, bad)
			why := " matches no interface with an address"
			if bad.Loopback {
				why = " selects loopback, which other nodes cannot reach,"
			}
			p.warnByNode(func(n *node) string {
				if slices.ContainsFunc(n.tasks, func(t *task) bool { return slices.Contains(t.Site.Interfaces, bad) }) {
					return bad.Setting + why
				}
				return ""
			}, "; unset it, or take a name from `ip address` there")
		}
	}
}

// compareSettings looks at one task a node: under MPMD, tasks may differ on purpose.
func (p *Plan) compareSettings() {
	inherited := map[string]bool{}
	for _, n := range p.nodes {
		for name, byVariable := range n.tasks[0].Site.Settings {
			inherited[name] = inherited[name] || byVariable
		}
	}
	for _, name := range slices.Sorted(maps.Keys(inherited)) {
		p.warnByNode(func(n *node) string {
			if _, given := n.tasks[0].Site.Settings[name]; inherited[name] && !given {
				return name + " is set on some nodes, but not"
			}
			return ""
		}, passOn(name))
	}
}

func passOn(name string) string {
	return "; give it to every rank, under Open MPI with mpirun -x " + name
}

// notPassedOn ends the error for tasks whose flags differ, if a variable may be why.
func notPassedOn(a, b Site) string {
	for _, pair := range [][2]Site{{a, b}, {b, a}} {
		for _, name := range slices.Sorted(maps.Keys(pair[0].Settings)) {
			if _, given := pair[1].Settings[name]; pair[0].Settings[name] && !given {
				return ", and only one has " + name + passOn(name)
			}
		}
	}
	return ""
}

func (p *Plan) compareCommands(tasks []*task) {
	const cure = "; if these are two jobs, their ranks are mixed up; give each job a --master-port of its own"
	first := tasks[0]
	other := func(field func(Site) string) *task {
		for _, t := range tasks {
			if a, b := field(first.Site), field(t.Site); a != "" && b != "" && a != b {
				return t
			}
		}
		return nil
	}
	if t := other(func(s Site) string { return s.User }); t != nil {
		p.warn(fmt.Sprintf("the user is %q on %s but %q on %s%s", first.Site.User, first.Node, t.Site.User, t.Node, cure))
	} else if t := other(func(s Site) string { return s.Program }); t != nil {
		p.warn(fmt.Sprintf("the program is %q on %s but %q on %s%s", first.Site.Program, first.Node, t.Site.Program, t.Node, cure))
	} else if t := other(func(s Site) string { return s.Arguments }); t != nil {
		p.note(fmt.Sprintf("the trainer's arguments differ between %s and %s%s", first.Node, t.Node, cure))
	}
}
