package control

// The coordinator before an attempt: its chores, and the start.

import (
	"slices"
	"time"

	"github.com/rankshim/rankshim/internal/start/roster"
	"github.com/rankshim/rankshim/internal/supervise/policy"
	"github.com/rankshim/rankshim/internal/sys/hostlist"
)

const (
	firstProgress = 10 * time.Second
	nextProgress  = time.Minute
)

// A Chore comes before an attempt. A user's has the name of its flag, and so has its Exit.
type Chore string

// The chores, in their order.
const (
	Before         Chore = "--before"
	HealthCheck    Chore = "--health-check"
	claimPorts     Chore = "claim"
	FindCheckpoint Chore = "--checkpoint" // last, when no old worker can be writing one
)

type preparation struct {
	chores      []Chore // the present one, and those after it
	firstOfStep bool
	began       time.Duration
	doers       []bool // by task
	passed      bool   // by some node
	ports       Ports
	checkpoint  *policy.Checkpoint
	progress    timer
	timeout     timer
	gate        timer // see Relaunch.Wait
}

func (p *preparation) deadline() time.Duration { return earliest(p.progress, p.timeout, p.gate) }

func (c *coordinator) prepare(first bool) {
	wanted := map[Chore]bool{Before: c.Before && first, HealthCheck: c.HealthCheck, claimPorts: true, FindCheckpoint: c.Checkpoint}
	c.firstOfStep = first
	c.chores = slices.DeleteFunc([]Chore{Before, HealthCheck, claimPorts, FindCheckpoint}, func(chore Chore) bool { return !wanted[chore] })
	if !first && c.attempt.Restart == 0 {
		for _, text := range c.Job.Runners[c.attempt.Runner].Warnings {
			c.do(Notice{Kind: Warning, Text: text})
		}
	}
	c.beginChore()
}

// beginChore has one task on each node run a command, and the job's first find the checkpoint.
func (c *coordinator) beginChore() {
	chore, info, covered := c.chores[0], c.Job.Coordinator(c.attempt.Runner, c.Task), map[string]bool{}
	c.enter(preparing)
	c.began, c.doers = c.now, make([]bool, len(c.tasks))
	c.progress, c.timeout = timer{c.now + firstProgress, chore != claimPorts}, timer{c.now + c.Timeout, chore != claimPorts}
	c.passed = len(c.Past.Active) == 1 && !c.firstOfStep // a lone node can only be compared with its past
	for _, node := range c.Past.PassedBefore {
		covered[node], c.passed = chore == Before, c.passed || chore == Before
	}
	c.toEach(func(task int) Message {
		m, node := &prepareMessage{c.attempt, c.plans()[task], info, c.firstOfStep, ""}, c.Job.Nodes[task]
		if chore == claimPorts || !covered[node] && !c.isManager(task) && (chore != FindCheckpoint || task == 0) {
			m.Chore, covered[node], c.doers[task] = chore, true, true
		}
		return Message{Prepare: m}
	})
}

func (c *coordinator) ready(task int, m readyMessage) {
	c.answer(task)
	c.ports.MasterPort = max(c.ports.MasterPort, m.MasterPort)
	c.ports.Endpoints = append(c.ports.Endpoints, m.Endpoints...)
	switch first := c.first(task); {
	case m.Err != "":
		c.refuse(first.with(StatusOwn, HowNotStarted+m.Err))
	case m.How != "":
		c.failChore(first.Node, m.How, m.Output)
	case c.doers[task] && c.chores[0] == FindCheckpoint:
		c.chooseCheckpoint(first.Node, m.Matches)
	case c.doers[task]:
		c.passed = true
		if c.chores[0] == Before {
			c.Past.PassedBefore = append(c.Past.PassedBefore, first.Node)
		}
	}
}

func (c *coordinator) failChore(node, how string, output []string) {
	e := Exit{Name: string(c.chores[0]), Node: node, Status: StatusOwn, How: how, Stderr: output}
	if c.chores[0] == HealthCheck || c.chores[0] == Before && c.Managed {
		c.find(policy.FailedStart, how, e)
	} else {
		c.refuse(e)
	}
}

// refuse keeps the next attempt from starting. The first reason stands.
func (c *coordinator) refuse(why Exit) {
	if c.cancel == nil {
		c.cancel = &why
	}
}

// unready lists the nodes that have yet to answer.
func (c *coordinator) unready() (nodes []string) {
	for task, t := range c.tasks {
		if !t.answered && c.doers[task] {
			nodes = append(nodes, c.Job.Nodes[task])
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

func (c *coordinator) advancePreparing() {
	if c.progress.fires(c.now) && c.unready() != nil {
		waited := (c.now - c.began).Truncate(time.Second)
		c.notify(Notice{Kind: AwaitingChore, Chore: c.chores[0], Who: hostlist.Fold(c.unready()), Text: waited.String()})
		c.progress.start(c.now + nextProgress)
	}
	if c.timeout.fires(c.now) {
		for _, node := range c.unready() {
			c.failChore(node, "timed out after "+c.Timeout.String(), nil)
		}
	}
	c.gate.fires(c.now)
	switch {
	case c.hindered():
	case c.newStep:
		c.relaunch()
	case c.chores == nil:
		c.prepare(false)
	case c.pending > 0 || c.gate.on && c.chores[0] == claimPorts:
	case len(c.chores) > 1:
		c.chores = c.chores[1:]
		c.beginChore()
	default:
		c.start()
	}
}

// hindered reports whether something stands in the attempt's way, and if so may conclude it.
func (c *coordinator) hindered() bool {
	switch {
	case c.cancel == nil && c.findings == nil:
		return false
	case c.anyLost() && !c.lossIsClear():
		return true
	case c.anyLost() && (c.cancel == nil || !c.Managed):
		return c.conclude(policy.Hindered, c.lossVerdict(Verdict{}))
	case c.cancel != nil:
		return c.conclude(policy.Refused, failure(*c.cancel))
	case c.othersMayFailAlike():
		return true
	}
	return c.conclude(policy.Hindered, failure(c.obstacle))
}

func (c *coordinator) othersMayFailAlike() bool {
	return c.pending > 0 && c.chores != nil && (c.chores[0] == claimPorts || !c.passed && c.timeout.on)
}

func (c *coordinator) start() {
	c.phase = running
	c.confirmTrial()
	entry, m := Record{Event: "attempt", Attempt: new(c.attempt), Checkpoint: c.checkpoint}, startMessage{Ports: c.ports}
	m.Patient = c.Patient && len(c.Past.Spare) == 0
	if c.checkpoint != nil {
		m.Checkpoint = c.checkpoint.Path
		c.notify(Notice{Kind: Resuming, Text: m.Checkpoint})
	}
	for task, p := range c.plans() {
		c.run.tasks[task].ended = make([]bool, len(p.Processes))
		c.run.running += len(p.Processes)
		for _, process := range p.Processes {
			if !process.Serves {
				c.run.needed++
			}
		}
		if len(p.Processes) > 0 {
			entry.Tasks = append(entry.Tasks, TaskEntry{c.Job.Nodes[task], roster.Names(p.Processes)})
		}
	}
	c.do(entry)
	slices.SortStableFunc(c.ports.Endpoints, func(a, b roster.Endpoint) int { return a.Index - b.Index }) // frameworks list a role in this order
	c.send(Everybody, Message{Start: &m})
	if c.Exec {
		c.phase = finished
	}
}
