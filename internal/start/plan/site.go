package plan

// What only the whole job shows of its surroundings: interface settings that cannot
// work, settings that reached some nodes only, and tasks of two jobs that have mixed.

import (
	"fmt"
	"slices"
)

// Site is a task's surroundings. In the usual job it is empty.
type Site struct {
	Interfaces []BadInterface `json:",omitempty"`
	Settings   []Setting      `json:",omitempty"`
	// These are given only where neither an id nor a port tells one job from another.
	User, Program, Arguments string `json:",omitempty"`
}

// A BadInterface is a variable, as NAME=value, that selects no usable interface on a node.
type BadInterface struct {
	Setting  string
	Loopback bool // it selects only loopback, which is right for one node
	Needed   bool // the job is sure to read it
}

// A Setting is a flag that should be given on every node or on none.
type Setting struct {
	Variable  string
	Inherited bool // it was given by that variable
}

func (s Site) has(variable string) bool {
	return slices.ContainsFunc(s.Settings, func(own Setting) bool { return own.Variable == variable })
}

func (p *Plan) judgeInterfaces(tasks []*task) {
	var seen []BadInterface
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
			tell := p.note
			if bad.Needed {
				tell = p.warn
			}
			p.tellByNode(tell, func(n *node) string {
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
	var seen []Setting
	for _, n := range p.nodes {
		for _, s := range n.tasks[0].Site.Settings {
			if !s.Inherited || slices.Contains(seen, s) {
				continue
			}
			seen = append(seen, s)
			p.warnByNode(func(n *node) string {
				if !n.tasks[0].Site.has(s.Variable) {
					return s.Variable + " is set on some nodes, but not"
				}
				return ""
			}, passOn(s.Variable))
		}
	}
}

func passOn(name string) string {
	return "; give it to every rank, under Open MPI with mpirun -x " + name
}

// notPassedOn ends the error for tasks whose flags differ, if a variable may be why.
func notPassedOn(a, b Site) string {
	for _, pair := range [][2]Site{{a, b}, {b, a}} {
		for _, s := range pair[0].Settings {
			if s.Inherited && !pair[1].has(s.Variable) {
				return ", and only one has " + s.Variable + passOn(s.Variable)
			}
		}
	}
	return ""
}

// compareCommands gives only notes: one job may have several users and programs.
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
		p.note(fmt.Sprintf("the user is %q on %s but %q on %s%s", first.Site.User, first.Node, t.Site.User, t.Node, cure))
	} else if t := other(func(s Site) string { return s.Program }); t != nil {
		p.note(fmt.Sprintf("the program is %q on %s but %q on %s%s", first.Site.Program, first.Node, t.Site.Program, t.Node, cure))
	} else if t := other(func(s Site) string { return s.Arguments }); t != nil {
		p.note(fmt.Sprintf("the trainer's arguments differ between %s and %s%s", first.Node, t.Node, cure))
	}
}
