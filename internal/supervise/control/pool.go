package control

// Spare nodes. With them the coordinator runs outside the step, in the process
// that started it, and outlasts it. A node is replaced only on evidence against
// the node, so that a bug in the trainer cannot use the spares up.

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rankshim/rankshim/internal/sys/hostlist"
)

const (
	// fenceTime is how much later than we a node that is cut off may find so, and
	// kill its workers.
	fenceTime = 1100 * time.Millisecond
	// relayDelay lets Slurm's own copy of a signal reach the tasks before ours would.
	relayDelay = 500 * time.Millisecond
)

// Pool is an allocation's nodes. It lasts from one step to the next.
type Pool struct {
	Active, Spare, Bad []string
	Lost               []string // of Bad
	Checked            []string // --before has succeeded on these

	fresh  bool              // every restart is a new step
	hungAt map[string]string // the line at which a node was the only suspect
}

// NewPool keeps the last nodes as spares.
func NewPool(nodes []string, spares int) *Pool {
	active := len(nodes) - spares
	return &Pool{Active: slices.Clone(nodes[:active]), Spare: slices.Clone(nodes[active:]), fresh: spares == 0, hungAt: map[string]string{}}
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
		p.Active[slices.Index(p.Active, node)] = p.Spare[0]
		pairs, p.Spare = append(pairs, node+" by "+p.Spare[0]), p.Spare[1:]
	}
	return strings.Join(pairs, ", ")
}

// Unreachable is the verdict on nodes at which a step could not be started. Unless
// it has Replaced, the job is over.
func (p *Pool) Unreachable(nodes []string) Verdict {
	v := failure(Exit{Name: "rankshim", Node: hostlist.Fold(nodes), Status: StatusOwn, How: HowNotStarted + "Slurm does not reach it"})
	p.Lost = append(p.Lost, nodes...)
	if v.Replaced = p.Replace(nodes); v.Replaced == "" {
		v.NotRestarted, v.BadNodes = noSpare, hostlist.Fold(p.Bad)
	}
	return v
}

const noSpare = "no spare node is left"

// Relaunch asks for a new step on the pool's active nodes.
type Relaunch struct {
	Attempt Attempt
	// Wait is how long its workers must not start, lest the old ones still run.
	Wait time.Duration
}

// steering is the coordinator's part, for one step.
type steering struct {
	bad      []Exit // one for each node that has yet to be replaced
	newStep  bool
	fencedAt time.Duration
	relays   []relay
}

type relay struct {
	signal Signal
	due    time.Duration
}

// condemn notes evidence against the node of e.
func (c *coordinator) condemn(e Exit) {
	known := func(other Exit) bool { return other.Node == e.Node }
	if c.Pool != nil && slices.Contains(c.Pool.Active, e.Node) && !slices.Contains(c.Pool.Bad, e.Node) && !slices.ContainsFunc(c.bad, known) {
		c.bad = append(c.bad, e)
	}
}

func (c *coordinator) condemnLost(task int) {
	if c.Pool == nil {
		return
	}
	c.newStep = true
	loss, node := c.tasks[task].loss, c.Job.Nodes[task]
	if loss == Silent {
		c.fencedAt = c.now + fenceTime
	}
	// One that has dropped us is alive, and has killed its workers.
	if loss != Dropped {
		c.condemn(c.vanished(task))
	}
	if loss != Dropped && !slices.Contains(c.Pool.Lost, node) {
		c.Pool.Lost = append(c.Pool.Lost, node)
	}
}

// condemnRepeatedHang goes by the line: a bug hangs at the same one again, a
// faulty GPU or disk anywhere.
func (c *coordinator) condemnRepeatedHang(v Verdict) {
	if c.Pool == nil || v.Hang == nil || v.Hang.Line == 0 {
		return
	}
	node, line := v.Failure.Node, fmt.Sprint(v.Hang.File, ":", v.Hang.Line)
	for task, p := range c.plans() {
		for _, process := range p.Processes {
			if c.Job.Nodes[task] != node && string(process.Role) == v.Failure.Role && slices.Contains(v.Hang.Suspects, process.Index) {
				return
			}
		}
	}
	if before := c.Pool.hungAt[node]; before != "" && before != line {
		c.condemn(*v.Failure)
	}
	c.Pool.hungAt[node] = line
}

// replaceBad reports whether the job has enough good nodes to go on.
func (c *coordinator) replaceBad(v *Verdict) bool {
	if len(c.bad) == 0 {
		return true
	}
	if v.Replaced = c.Pool.Replace(c.takeBad()); v.Replaced == "" {
		v.NotRestarted = noSpare
		return false
	}
	c.newStep = true
	return true
}

func (c *coordinator) takeBad() (nodes []string) {
	for _, e := range c.bad {
		nodes = append(nodes, e.Node)
	}
	c.bad = nil
	return nodes
}

// listBad completes a job's last verdict.
func (c *coordinator) listBad(v *Verdict) {
	if c.Pool != nil {
		c.Pool.Bad = append(c.Pool.Bad, c.takeBad()...)
		v.BadNodes = hostlist.Fold(c.Pool.Bad)
	}
}

// relaySignals passes on a signal that we have had. A task that has had it too ignores ours.
func (c *coordinator) relaySignals() {
	for len(c.relays) > 0 && c.relays[0].due <= c.now {
		r := c.relays[0]
		c.relays = c.relays[1:]
		for task, t := range c.tasks {
			if !t.lost && task != c.Task {
				c.send(task, Message{Relay: r.signal})
			}
		}
	}
}
