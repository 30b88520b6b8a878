package control

// Spare nodes. With them the coordinator runs outside the step, in the process
// that started it, and outlasts it. A node is replaced only on evidence against
// the node, so that a bug in the trainer cannot use the spares up.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rankshim/rankshim/internal/supervise/spares"
	"github.com/rankshim/rankshim/internal/sys/hostlist"
)

// fenceTime is how much later than we a node that is cut off may find so, and kill its workers.
const fenceTime = 1100 * time.Millisecond

// Relaunch asks for a new step on the pool's active nodes.
type Relaunch struct {
	Attempt Attempt
	// Wait is how long its workers must not start, lest the old ones still run.
	Wait time.Duration
	// Trial is a failure that no other node was there to compare with. It is told
	// once the spare has shown whether it was the node's.
	Trial *Verdict
}

// StartFailure is why a rendezvous has failed.
type StartFailure struct {
	Reason string
	Status int
	Signal Signal // if that was the cause
	Faults []spares.Fault
	Passed bool // a node with no fault has shown that the job can start
}

// steering is the coordinator's part, for one step.
type steering struct {
	pool     *spares.Pool // Pool, or else one with no spares
	bad      []Exit       // one for each node that has yet to be replaced
	newStep  bool
	fencedAt time.Duration
	relays   []delayed
}

func (c *coordinator) failStart(f StartFailure) {
	c.answer(c.Task)
	c.fencedAt = c.From.Wait
	if f.Signal != 0 {
		c.noteSignal(c.Task, f.Signal)
	}
	for _, fault := range f.Faults {
		c.condemnIfSpares(Exit{Name: fault.Name, Node: fault.Node, Status: cmp.Or(fault.Status, StatusOwn), How: HowNotStarted + fault.Why})
		if fault.Lost && c.Pool != nil {
			c.Pool.Lose(fault.Node)
		} else if fault.Lost {
			c.end.CancelStep = true
		}
	}
	if len(c.bad) == 0 || f.Signal != 0 {
		c.refuse(nobody(f.Status, HowNotStarted+f.Reason))
	}
}

// doubtful is true of a failure that every node may have, since none has done better.
func (c *coordinator) doubtful(e Exit) bool {
	return c.Failed != nil && !c.Failed.Passed || e.OfChore() && !c.passed
}

// tryOtherNodes does not count as a restart, since the trainer has not run.
func (c *coordinator) tryOtherNodes(v Verdict) {
	doubtful := len(c.bad) > 0 && c.doubtful(c.bad[0])
	if doubtful && (c.From.Trial != nil || !c.pool.WorthATrial(len(c.bad))) {
		e := *cmp.Or(c.From.Trial, &v).Failure
		if c.bad = nil; !e.OfChore() {
			e = nobody(e.Status, HowNotStarted+e.Name+" on "+e.Node+": "+strings.TrimPrefix(e.How, HowNotStarted))
		}
		e.Node = ""
		v = failure(e)
		v.NotRestarted = "no node has done better, so none is to blame"
		c.conclude(v)
		return
	}
	if !c.replaceBad(&v) {
		c.conclude(v)
		return
	}
	if c.verdict, c.next = v, new(c.attempt); doubtful {
		c.From.Trial = &v
	} else {
		c.tell(c.attempt, v)
		c.record(c.attempt, v)
	}
	c.publish()
}

// confirmTrial is for a step that has started.
func (c *coordinator) confirmTrial() {
	if v := c.From.Trial; v != nil {
		c.tell(c.attempt, *v)
		c.record(c.attempt, *v)
		c.From.Trial = nil
	}
}

// condemn notes evidence against the node of e.
func (c *coordinator) condemn(e Exit) {
	known := func(other Exit) bool { return other.Node == e.Node }
	if e.Vanished { // which leaves no doubt
		c.bad = slices.DeleteFunc(c.bad, func(other Exit) bool { return known(other) && !other.Vanished })
	}
	if slices.Contains(c.pool.Active, e.Node) && !slices.Contains(c.pool.Bad, e.Node) && !slices.ContainsFunc(c.bad, known) {
		c.bad = append(c.bad, e)
	}
}

// condemnIfSpares is for evidence that does not keep a job with none from restarting.
func (c *coordinator) condemnIfSpares(e Exit) {
	if c.Pool != nil {
		c.condemn(e)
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
		c.Pool.Lose(node)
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
	if c.Pool.HungElsewhere(node, line) {
		c.condemn(*v.Failure)
	}
}

// replaceBad reports whether the job has enough good nodes to go on.
func (c *coordinator) replaceBad(v *Verdict) bool {
	if len(c.bad) == 0 {
		return true
	}
	if v.Replaced = c.pool.Replace(c.takeBad()); v.Replaced == "" {
		if c.Pool != nil {
			v.NotRestarted = "no spare node is left"
		} else if c.MaxRestarts > 0 {
			v.NotRestarted = "a node is bad, and without --spare-nodes none can replace it"
		}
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
	bad := append(c.pool.Bad, c.takeBad()...)
	if trial := c.From.Trial; trial != nil { // nothing has been shown against it
		bad = slices.DeleteFunc(bad, func(node string) bool { return node == trial.Failure.Node })
	}
	c.pool.Bad, v.BadNodes = bad, hostlist.Fold(bad)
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
