package plan

// What only the whole job shows of its surroundings: interface settings that cannot
// work, settings that reached some nodes only, and tasks of two jobs that have mixed.

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// Site is a task's surroundings. In the usual job it is empty.
type Site struct {
	Interfaces []BadInterface `json:",omitempty"`
	Settings   []Setting      `json:",omitempty"`
	// LockedMemory is the limit, if that is too low for the node's InfiniBand.
	LockedMemory string `json:",omitempty"`
	User         string `json:",omitempty"` // by name, since one person may have another uid on each host
	// These are given only where neither an id nor a port tells one job from another.
	Program, Arguments string `json:",omitempty"`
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
	Vital     bool // without it, a node would train in another way, or lose its work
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

func (p *Plan) judgeLockedMemory() {
	if len(p.nodes)+p.nodesBefore+p.nodesAfter == 1 {
		return
	}
	p.warnByNode(func(n *node) string {
		if limit := n.tasks[0].Site.LockedMemory; limit != "" {
			return "locked memory is limited to " + limit + ", too little for InfiniBand,"
		}
		return ""
	}, "; run ulimit -l unlimited before the launcher, or give srun --propagate=NONE. If the hard limit is that low too, "+
		"ask the administrator")
}

// compareSettings looks at one task a node: under MPMD, tasks may differ on purpose.
func (p *Plan) compareSettings() (refusal error) {
	var seen []Setting
	for _, n := range p.nodes {
		for _, s := range n.tasks[0].Site.Settings {
			if !s.Inherited || slices.Contains(seen, s) {
				continue
			}
			seen = append(seen, s)
			tell := p.warn
			if s.Vital {
				tell = func(text string) { refusal = cmp.Or(refusal, errors.New(text)) }
			}
			p.tellByNode(tell, func(n *node) string {
				if !n.tasks[0].Site.has(s.Variable) {
					return s.Variable + " is set on some nodes, but not"
				}
				return ""
			}, passOn(s.Variable))
		}
	}
	return refusal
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

// differing returns a task that has another value than the first, where both have one.
func differing(tasks []*task, field func(Site) string) *task {
	for _, t := range tasks {
		if a, b := field(tasks[0].Site), field(t.Site); a != "" && b != "" && a != b {
			return t
		}
	}
	return nil
}

// compareCommands is for tasks that nothing identifies. One job may give its ranks different arguments.
func (p *Plan) compareCommands(tasks []*task) error {
	const cure = "; if these are two jobs, their ranks are mixed up; give each job a --master-port of its own"
	first := tasks[0]
	if t := differing(tasks, func(s Site) string { return s.Program }); t != nil {
		return fmt.Errorf("the program is %q on %s but %q on %s%s. One job with several programs needs that flag too",
			first.Site.Program, first.Node, t.Site.Program, t.Node, cure)
	}
	if t := differing(tasks, func(s Site) string { return s.Arguments }); t != nil {
		p.note(fmt.Sprintf("the trainer's arguments differ between %s and %s%s", first.Node, t.Node, cure))
	}
	return nil
}

// judgeOpenJob is for a job in which nothing vouches for the tasks.
func (p *Plan) judgeOpenJob(tasks []*task, rules Rules) error {
	if p.roll.ProtectedBy != "none" {
		return nil
	}
	if t := differing(tasks, func(s Site) string { return s.User }); t != nil {
		return fmt.Errorf("the user is %q on %s but %q on %s; if these are two jobs, give each a --master-port of its own; "+
			"if they are one, give every task the same RANKSHIM_SECRET", tasks[0].Site.User, tasks[0].Node, t.Site.User, t.Node)
	}
	if !rules.OwnInput && rules.StdinRank >= max(tasks[0].Workers, 1) && len(p.nodes) > 1 {
		return fmt.Errorf("--stdin-rank=%d would send the input to whoever joins as that rank, "+
			"since nothing here can prove a task's user; "+
			"set RANKSHIM_SECRET before the launcher", rules.StdinRank)
	}
	return nil
}
