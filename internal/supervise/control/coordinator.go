package control

// The coordinator: it starts each attempt, hears how every process ends, and
// decides what follows. Its phases are in prepare.go, stopping.go and finish.go.

import (
	"slices"
	"time"

	"github.com/rankshim/rankshim/internal/hang/stall"
	"github.com/rankshim/rankshim/internal/start/roster"
	"github.com/rankshim/rankshim/internal/supervise/spares"
)

type phase int

const (
	preparing  phase = iota // ports are being claimed
	running                 // the workers have been told to start
	concluding              // the verdict is being saved
	cleaning                // the verdict is out, and leftovers and output are being dealt with
	finished
)

type coordinator struct {
	*shared
	phase   phase
	attempt Attempt
	tasks   []taskRecord
	lost    int
	pending int      // tasks that have yet to answer in this phase
	warned  []string // topics

	run     attemptRecord
	verdict Verdict
	next    *Attempt // after the verdict: what follows, if anything
	cancel  *Exit    // why that cannot start after all
	givenUp bool     // by the deputy
	thaws   int      // of which the deputy has yet to hear; see held
	preparation
	steering
	late     timer        // a warning that the workers have acted on may reach us after their exit
	recorded recentSignal // the last signal, for a moment
	giveUp   timer        // after a silence, on hearing of every exit; see coordinatorTurn
}

// taskRecord lasts for the whole job.
type taskRecord struct {
	echo     bool // its node's output goes to a place of its own
	lost     bool
	loss     Loss
	signals  int
	answered bool // in this phase
}

// attemptRecord lasts for one attempt.
type attemptRecord struct {
	tasks     []taskAttempt
	endings   []ending
	running   int // processes that have not ended
	needed    int // those that the job waits for, and that have not succeeded
	gpusAsked bool
	stopping
	hangRecord
}

type taskAttempt struct {
	ended    []bool // by worker
	signal   recentSignal
	told     stopLevel
	relayed  bool
	gpuFault string
	// Its running workers: while one does not move, and just before they were stopped.
	still, survivors []stall.Summary
}

func newCoordinator(s *shared) *coordinator {
	c := &coordinator{shared: s, tasks: make([]taskRecord, len(s.Job.Nodes))}
	if c.pool = s.Pool; c.pool == nil {
		c.pool = spares.NewPool(slices.Compact(slices.Sorted(slices.Values(s.Job.Nodes))), 0)
	}
	seen := map[string]bool{s.Node: true}
	for task, node := range s.Job.Nodes {
		c.tasks[task].echo = s.SeparateLogs && !seen[node]
		seen[node] = true
	}
	if c.begin(s.From.Attempt); s.Failed != nil {
		c.failStart(*s.Failed)
		return c
	}
	c.gate.start(s.From.Wait)
	c.prepare(true)
	return c
}

func (c *coordinator) plans() []roster.TaskPlan { return c.Job.Runners[c.attempt.Runner].Tasks }

// first stands for a whole task.
func (c *coordinator) first(task int) Exit {
	if processes := c.plans()[task].Processes; len(processes) > 0 {
		return identify(processes[0], c.Job.Nodes[task])
	}
	return Exit{Name: "rankshim", Node: c.Job.Nodes[task]}
}

func (c *coordinator) begin(attempt Attempt) {
	c.attempt, c.preparation, c.next, c.cancel = attempt, preparation{}, nil, nil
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
	case Thawed:
		if deputy := c.Coordinator.Deputy; c.Pool == nil && deputy != c.Task && !c.tasks[deputy].lost {
			c.thaws++
			c.send(deputy, Message{Thawed: true})
		}
	}
	c.relaySignals()
	c.late.fires(c.now)
	switch {
	case c.held():
	case c.end.overruled && (c.phase < concluding || c.phase == cleaning && c.next != nil):
		if c.phase == running {
			c.stopAll()
			c.sayWhoIsAwaited()
		}
		if c.publish(); c.SeparateLogs {
			c.tell(c.attempt, c.verdict)
		}
	case c.phase == preparing:
		c.advancePreparing()
	case c.phase == running:
		c.advance()
	case c.phase == concluding && c.end.saving == nil:
		c.publish()
	case c.phase == cleaning && c.pending == 0 && !c.late.on:
		c.proceed()
	}
}

// held is true after a suspension, until the deputy has answered. It may have ended
// the job meanwhile, and the news of that comes after all the older messages.
func (c *coordinator) held() bool { return c.thaws > 0 && !c.tasks[c.Coordinator.Deputy].lost }

func (c *coordinator) deadline() time.Duration {
	at := earliest(c.late)
	if len(c.relays) > 0 {
		at = min(at, c.relays[0].due)
	}
	switch {
	case c.held():
	case c.phase == preparing:
		return min(at, c.preparation.deadline(), earliest(c.giveUp))
	case c.phase == running && c.run.gpusAsked: // each task answers or is lost
		return min(at, c.run.deadline(), earliest(timer{c.giveUp.at, c.giveUp.at > c.now}))
	case c.phase == running:
		return min(at, c.run.deadline(), earliest(c.giveUp, c.run.judge))
	}
	return at
}

func (c *coordinator) receive(task int, m Message) {
	switch {
	case m.Ready != nil && c.phase == preparing:
		c.ready(task, *m.Ready)
	case m.Exited != nil && c.phase == running:
		c.exited(task, *m.Exited)
	case m.Looked != nil && c.phase == running:
		c.looked(task, *m.Looked)
	case m.GPUs != nil && c.phase == running:
		c.answer(task)
		c.run.tasks[task].gpuFault = m.GPUs.Fault
	case m.Here:
		c.thaws--
	case m.Signal != nil:
		c.signalled(task, *m.Signal)
	case m.Warned != nil && !slices.Contains(c.warned, m.Warned.Topic):
		c.warned = append(c.warned, m.Warned.Topic)
		c.do(Notice{Kind: Trouble, Text: m.Warned.Text})
	case m.Clean != nil && c.phase == cleaning:
		c.answer(task)
		if m.Clean.Unkillable {
			c.condemnIfSpares(c.first(task).with(StatusOwn, howUnkillable))
		}
	}
}

// conclude takes the attempt's verdict, and decides what follows.
func (c *coordinator) conclude(v Verdict) {
	c.next = nil
	switch {
	case v.Restart:
		c.next = &Attempt{c.attempt.Runner, c.attempt.Restart + 1}
	case v.Failure == nil && c.attempt.Runner+1 < len(c.Job.Runners):
		c.next = &Attempt{Runner: c.attempt.Runner + 1}
		if sig := c.run.signal; sig.active(c.now) && (!sig.signal.IsWarning() || c.warningEnds()) {
			c.refuse(nobody(StatusOwn, "was asked to end by "+sig.signal.String()+", so nothing more starts"))
		}
	}
	if c.next == nil && v.Failure != nil {
		c.listBad(&v)
	}
	if c.next == nil && c.Requeue && !c.end.warned {
		c.late.start(c.now + signalSpread)
	}
	c.verdict, c.phase = v, concluding
	c.announce(c.attempt, v, 0)
}

func (c *coordinator) publish() {
	if c.end.overruled {
		c.verdict, c.next = givenUp(c.Node, c.NodeTimeout), nil
	}
	c.enter(cleaning)
	brief := Verdict{Status: c.verdict.Status, Restart: c.verdict.Restart}
	c.toEach(func(task int) Message {
		if c.tasks[task].echo && c.verdict.Failure != nil && !c.end.overruled {
			return Message{Verdict: &verdictMessage{Attempt: c.attempt, Verdict: c.verdict, Next: c.next, Report: c.verdict.Report, Echo: true}}
		}
		return Message{Verdict: &verdictMessage{Attempt: c.attempt, Verdict: brief, Next: c.next}}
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
