package control

// The coordinator before an attempt: --before, the ports, and the start.

import (
	"slices"
	"time"

	"github.com/rankshim/rankshim/internal/start/plan"
	"github.com/rankshim/rankshim/internal/sys/hostlist"
)

const (
	firstProgress = 10 * time.Second
	nextProgress  = time.Minute
)

type preparation struct {
	ports    Ports
	progress timer // of --before
	timeout  timer
	gate     timer // see Relaunch.Wait
}

func (p *preparation) deadline() time.Duration { return earliest(p.progress, p.timeout, p.gate) }

func (c *coordinator) ready(task int, m readyMessage) {
	c.answer(task)
	c.ports.MasterPort = max(c.ports.MasterPort, m.MasterPort)
	c.ports.Endpoints = append(c.ports.Endpoints, m.Endpoints...)
	first := c.Job.first(c.attempt.Runner, task)
	switch {
	case m.Err != "":
		c.refuse(first.with(StatusOwn, HowNotStarted+m.Err))
	case m.Check != nil && m.Check.How != "":
		c.failCheck(Exit{Name: BeforeName, Node: first.Node, Status: StatusOwn, How: m.Check.How, Stderr: m.Check.Output})
	case m.Check != nil && c.Pool != nil:
		c.Pool.Checked = append(c.Pool.Checked, first.Node)
	}
}

func (c *coordinator) failCheck(e Exit) {
	if c.Pool == nil {
		c.refuse(e)
	}
	c.condemn(e)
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
		if !t.answered {
			nodes = append(nodes, c.Job.Nodes[task])
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

func (c *coordinator) advancePreparing() {
	if c.progress.fires(c.now) && c.pending > 0 {
		c.notify(Notice{Kind: AwaitingCheck, Who: hostlist.Fold(c.unready()), Text: c.now.Truncate(time.Second).String()})
		c.progress.start(c.now + nextProgress)
	}
	if c.timeout.fires(c.now) {
		for _, node := range c.unready() {
			c.failCheck(Exit{Name: BeforeName, Node: node, Status: StatusOwn, How: "timed out after " + c.Timeout.String()})
		}
	}
	c.gate.fires(c.now)
	switch {
	case c.anyLost() && !c.lossIsClear():
	case c.anyLost() && c.Pool == nil:
		c.conclude(c.lossVerdict(Verdict{}))
	case c.cancel != nil:
		c.conclude(failure(*c.cancel))
	case len(c.bad) > 0:
		c.tryOtherNodes(failure(c.bad[0]))
	case c.anyLost():
		c.tryOtherNodes(c.lossVerdict(Verdict{}))
	case c.pending == 0 && !c.gate.on:
		c.start()
	}
}

// tryOtherNodes does not count as a restart, since the trainer has not run.
func (c *coordinator) tryOtherNodes(v Verdict) {
	if !c.replaceBad(&v) {
		c.conclude(v)
		return
	}
	c.verdict, c.next = v, new(c.attempt)
	c.do(Tell{c.attempt, v})
	c.recordVerdict(c.attempt, v)
	c.publish()
}

func (c *coordinator) start() {
	c.phase = running
	entry := Record{Event: "attempt", Attempt: new(c.attempt)}
	for task, p := range c.plans() {
		c.run.tasks[task].ended = make([]bool, len(p.Processes))
		c.run.running += len(p.Processes)
		for _, process := range p.Processes {
			if !process.Serves {
				c.run.needed++
			}
		}
		if c.Records && len(p.Processes) > 0 {
			entry.Tasks = append(entry.Tasks, TaskEntry{c.Job.Nodes[task], nameAll(p.Processes)})
		}
	}
	c.do(entry)
	plan.SortEndpoints(c.ports.Endpoints)
	c.send(Everybody, Message{Start: new(c.ports)})
	if c.Exec {
		c.phase = finished
	}
}
