package control

// The coordinator before an attempt: --before, the ports, and the start.

import (
	"slices"
	"time"

	"github.com/rankshim/rankshim/internal/start/roster"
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

// prepare has one task on each node run --before, unless it has passed there.
func (c *coordinator) prepare(first bool) {
	info, checked := c.Job.Coordinator(c.attempt.Runner, c.Task), map[string]bool{}
	if c.Pool != nil {
		for _, node := range c.Pool.Checked {
			checked[node] = true
		}
	}
	c.toEach(func(task int) Message {
		node := c.Job.Nodes[task]
		before := c.Before && first && !checked[node] && (c.Pool == nil || task != c.Task)
		checked[node] = checked[node] || before
		return Message{Prepare: &prepareMessage{c.attempt, c.plans()[task], info, first, before}}
	})
}

func (c *coordinator) ready(task int, m readyMessage) {
	c.answer(task)
	c.ports.MasterPort = max(c.ports.MasterPort, m.MasterPort)
	c.ports.Endpoints = append(c.ports.Endpoints, m.Endpoints...)
	first := c.first(task)
	switch {
	case m.Err != "":
		c.refuse(first.with(StatusOwn, HowNotStarted+m.Err))
	case m.Before != nil && m.Before.How != "":
		c.failBefore(Exit{Name: BeforeName, Node: first.Node, Status: StatusOwn, How: m.Before.How, Stderr: m.Before.Output})
	case m.Before != nil && c.Pool != nil:
		c.Pool.Checked = append(c.Pool.Checked, first.Node)
	}
}

func (c *coordinator) failBefore(e Exit) {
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
		c.notify(Notice{Kind: AwaitingBefore, Who: hostlist.Fold(c.unready()), Text: c.now.Truncate(time.Second).String()})
		c.progress.start(c.now + nextProgress)
	}
	if c.timeout.fires(c.now) {
		for _, node := range c.unready() {
			c.failBefore(Exit{Name: BeforeName, Node: node, Status: StatusOwn, How: "timed out after " + c.Timeout.String()})
		}
	}
	c.gate.fires(c.now)
	if c.anyLost() || c.cancel != nil {
		c.bad = slices.DeleteFunc(c.bad, c.doubtful)
	}
	switch {
	case c.anyLost() && !c.lossIsClear():
	case c.anyLost() && c.Pool == nil:
		c.conclude(c.lossVerdict(Verdict{}))
	case c.cancel != nil:
		c.conclude(failure(*c.cancel))
	case c.anyLost():
		c.tryOtherNodes(c.lossVerdict(Verdict{}))
	case len(c.bad) > 0 && c.doubtful(c.bad[0]) && c.pending > 0 && c.timeout.on: // the others may fail alike
	case len(c.bad) > 0:
		c.tryOtherNodes(failure(c.bad[0]))
	case c.pending == 0 && !c.gate.on:
		c.start()
	}
}

func (c *coordinator) start() {
	c.phase = running
	c.confirmTrial()
	entry := Record{Event: "attempt", Attempt: new(c.attempt)}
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
	roster.SortEndpoints(c.ports.Endpoints)
	c.send(Everybody, Message{Start: new(c.ports)})
	if c.Exec {
		c.phase = finished
	}
}
