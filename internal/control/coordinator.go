package control

// The coordinator: it starts each attempt, hears how every process ends, and
// decides what follows. stopping.go has what it does from a failure or a signal
// to the verdict.

import (
	"slices"
	"time"

	"github.com/rankshim/rankshim/internal/plan"
	"github.com/rankshim/rankshim/internal/stall"
)

type phase int

const (
	preparing  phase = iota // ports are being claimed
	running                 // the workers have been told to start
	concluding              // the verdict waits for its turn; see contest
	cleaning                // the verdict is out, and leftovers and output are being dealt with
	finished
)

type coordinator struct {
	*shared
	phase   phase
	attempt Attempt
	tasks   []taskRecord
	lost    int
	pending int // tasks that have yet to answer in this phase
	ports   Ports
	warned  []string // topics

	run     attemptRecord
	verdict Verdict
	next    *Attempt // after the verdict: what follows, if anything
	cancel  *Exit    // why that cannot start after all
	contest *contest
	giveUp  timer // after a silence, on hearing of every exit; see coordinatorTurn
}

// taskRecord lasts for the whole job.
type taskRecord struct {
	echo         bool // its node's output goes to a place of its own
	lost         bool
	loss         Loss
	whileStalled bool // it was lost just after we had been suspended
	signals      int
	answered     bool // in this phase
}

// attemptRecord lasts for one attempt.
type attemptRecord struct {
	tasks   []taskAttempt
	endings []ending
	running int // processes that have not ended
	needed  int // those that the job waits for, and that have not succeeded
	stopping
	hangRecord
}

type taskAttempt struct {
	ended  []bool // by worker
	signal recentSignal
	told   stopLevel
	// Its running workers: while none moves, and just before they were stopped.
	quiet, survivors []stall.Summary
}

func newCoordinator(s *shared) *coordinator {
	c := &coordinator{shared: s, tasks: make([]taskRecord, len(s.Job.Nodes))}
	seen := map[string]bool{s.Node: true}
	for task, node := range s.Job.Nodes {
		c.tasks[task].echo = s.SeparateLogs && !seen[node]
		seen[node] = true
	}
	c.begin(Attempt{})
	return c
}

func (c *coordinator) plans() []plan.TaskPlan { return c.Job.Runners[c.attempt.Runner].Tasks }

func (c *coordinator) begin(attempt Attempt) {
	c.attempt, c.ports, c.next, c.cancel = attempt, Ports{}, nil, nil
	c.run = attemptRecord{tasks: make([]taskAttempt, len(c.tasks))}
	c.enter(preparing)
}

// enter begins a phase in which every task that is left must answer.
func (c *coordinator) enter(p phase) {
	c.phase, c.pending = p, 0
	for i := range c.tasks {
		c.tasks[i].answered = c.tasks[i].lost
		if !c.tasks[i].lost {
			c.pending++
		}
	}
}

func (c *coordinator) answer(task int) {
	if !c.tasks[task].answered {
		c.tasks[task].answered = true
		c.pending--
	}
}

func (c *coordinator) step(event Event) {
	switch e := event.(type) {
	case Received:
		if !c.tasks[e.From].lost {
			c.receive(e.From, e.Message)
		}
	case Lost:
		c.lose(e)
	}
	switch {
	case c.phase == preparing && c.cancel == nil && c.pending == 0 && !c.anyLost():
		c.start()
	case c.phase == preparing || c.phase == running:
		c.advance()
	case c.phase == cleaning && c.pending == 0:
		c.proceed()
	}
	if c.phase == concluding && c.contest.step(c.shared, event) {
		c.contest = nil
		c.publish()
	}
}

func (c *coordinator) deadline() time.Duration {
	if c.phase == preparing || c.phase == running {
		return min(c.run.deadline(), earliest(c.giveUp, c.run.judge))
	}
	return c.contest.deadline()
}

func (c *coordinator) receive(task int, m Message) {
	switch {
	case m.Ready != nil && c.phase == preparing:
		c.answer(task)
		c.ports.MasterPort = max(c.ports.MasterPort, m.Ready.MasterPort)
		c.ports.Endpoints = append(c.ports.Endpoints, m.Ready.Endpoints...)
		if m.Ready.Err != "" {
			c.refuse(c.Job.first(c.attempt.Runner, task).with(StatusOwn, HowNotStarted+m.Ready.Err))
		}
	case m.Exited != nil && c.phase == running:
		c.exited(task, *m.Exited)
	case m.Looked != nil && c.phase == running:
		c.looked(task, *m.Looked)
	case m.Signal != nil:
		c.signalled(task, *m.Signal)
	case m.Warned != nil && !slices.Contains(c.warned, m.Warned.Topic):
		c.warned = append(c.warned, m.Warned.Topic)
		c.do(Notice{Kind: Trouble, Text: m.Warned.Text})
	case m.Clean && c.phase == cleaning:
		c.answer(task)
	}
}

// refuse keeps the next attempt from starting. The first reason stands.
func (c *coordinator) refuse(why Exit) {
	if c.cancel == nil {
		c.cancel = &why
	}
}

func (c *coordinator) start() {
	c.phase = running
	for task, p := range c.plans() {
		c.run.tasks[task].ended = make([]bool, len(p.Processes))
		c.run.running += len(p.Processes)
		for _, process := range p.Processes {
			if !process.Serves {
				c.run.needed++
			}
		}
	}
	plan.SortEndpoints(c.ports.Endpoints)
	ports := c.ports
	c.send(Everybody, Message{Start: &ports})
	if c.Exec {
		c.phase = finished
	}
}

// conclude takes the attempt's verdict, and decides what follows and who tells.
func (c *coordinator) conclude(v Verdict) {
	c.next = nil
	switch {
	case v.Restart:
		c.next = &Attempt{c.attempt.Runner, c.attempt.Restart + 1}
	case v.Failure == nil && c.attempt.Runner+1 < len(c.Job.Runners):
		c.next = &Attempt{Runner: c.attempt.Runner + 1}
		if sig := c.run.signal; sig.active(c.now) && !sig.signal.IsWarning() {
			c.refuse(nobody(StatusOwn, "was asked to end by "+sig.signal.String()+", so nothing more starts"))
		}
	}
	c.verdict = v
	if c.contest = c.contested(v); c.contest != nil {
		c.phase = concluding
		return
	}
	if v.Failure != nil {
		c.do(Tell{c.attempt, v})
	}
	c.do(Save{c.attempt, v})
	c.publish()
}

func (c *coordinator) publish() {
	c.enter(cleaning)
	brief := Verdict{Status: c.verdict.Status, Restart: c.verdict.Restart}
	c.toEach(func(task int) Message {
		if c.tasks[task].echo && c.verdict.Failure != nil {
			return Message{Verdict: &verdictMessage{Attempt: c.attempt, Verdict: c.verdict, Next: c.next, Report: c.verdict.Report, Echo: true}}
		}
		return Message{Verdict: &verdictMessage{Attempt: c.attempt, Verdict: brief, Next: c.next}}
	})
}

// proceed is called when nothing is left of the attempt on any node. No task
// exits sooner, since mpirun would then kill the others with output unwritten.
func (c *coordinator) proceed() {
	if c.next == nil {
		c.send(Everybody, Message{Finish: true})
		c.phase = finished
		return
	}
	cancel, runner := c.cancel, c.Job.Runners[c.next.Runner]
	c.begin(*c.next)
	c.cancel = cancel
	if c.attempt.Restart == 0 && runner.Err != "" {
		c.refuse(nobody(StatusOwn, HowNotStarted+runner.Err))
	}
	if c.cancel != nil || c.anyLost() {
		c.advance()
		return
	}
	if c.attempt.Restart == 0 {
		for _, text := range runner.Warnings {
			c.do(Notice{Kind: Warning, Text: text})
		}
	}
	leader := c.Job.Leader(c.attempt.Runner, c.Task)
	c.toEach(func(task int) Message {
		return Message{Prepare: &prepareMessage{c.attempt, Assignment{runner.Tasks[task], leader}}}
	})
}

func (c *coordinator) toEach(message func(task int) Message) {
	for task, t := range c.tasks {
		if !t.lost {
			c.send(task, message(task))
		}
	}
}

// notify prints a notice wherever a verdict would be printed.
func (c *coordinator) notify(n Notice) {
	c.do(n)
	for task, t := range c.tasks {
		if t.echo && !t.lost {
			c.send(task, Message{Notice: &n})
		}
	}
}

func (c *coordinator) anyLost() bool { return c.lost > 0 }
