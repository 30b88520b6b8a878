package control

// The coordinator: it starts each attempt, hears how every process ends, and
// decides what follows. Its phases are in prepare.go, stopping.go and finish.go.

import (
	"slices"
	"time"

	"github.com/rankshim/rankshim/internal/hang/stall"
	"github.com/rankshim/rankshim/internal/start/plan"
)

type phase int

const (
	preparing  phase = iota // ports are being claimed
	running                 // the workers have been told to start
	concluding              // another task may report the same failure; see contest
	cleaning                // the verdict is out, and leftovers and output are being dealt with
	requeueing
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
	contest *contest
	preparation
	steering
	preemption preemption
	recorded   recentSignal // the last signal, for a moment
	giveUp     timer        // after a silence, on hearing of every exit; see coordinatorTurn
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
	c.begin(s.First)
	c.gate.start(s.Wait)
	if s.Before {
		c.progress.start(firstProgress)
		c.timeout.start(s.Timeout)
	}
	return c
}

func (c *coordinator) plans() []plan.TaskPlan { return c.Job.Runners[c.attempt.Runner].Tasks }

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
	case Requeued:
		if e.Done {
			c.do(Record{Event: "requeue", Text: e.Text})
		}
		c.notify(Notice{Kind: Requeueing, Text: e.Text})
		c.phase = cleaning
	}
	c.relaySignals()
	c.preemption.late.fires(c.now)
	switch {
	case c.phase == preparing:
		c.advancePreparing()
	case c.phase == running:
		c.advance()
	case c.phase == cleaning && c.pending == 0 && !c.preemption.late.on:
		c.proceed()
	}
	if c.phase == concluding && c.contest.step(c.shared, event) {
		c.contest = nil
		c.publish()
	}
}

func (c *coordinator) deadline() time.Duration {
	at := min(c.contest.deadline(), earliest(c.preemption.late))
	if len(c.relays) > 0 {
		at = min(at, c.relays[0].due)
	}
	switch c.phase {
	case preparing:
		return min(at, c.preparation.deadline(), earliest(c.giveUp))
	case running:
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
	case m.Signal != nil:
		c.signalled(task, *m.Signal)
	case m.Warned != nil && !slices.Contains(c.warned, m.Warned.Topic):
		c.warned = append(c.warned, m.Warned.Topic)
		c.do(Notice{Kind: Trouble, Text: m.Warned.Text})
	case m.Clean != nil && c.phase == cleaning:
		c.answer(task)
		if m.Clean.Unkillable {
			c.condemn(c.Job.first(c.attempt.Runner, task).with(StatusOwn, howUnkillable))
		}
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
		if sig := c.run.signal; sig.active(c.now) && (!sig.signal.IsWarning() || c.Requeue) {
			c.refuse(nobody(StatusOwn, "was asked to end by "+sig.signal.String()+", so nothing more starts"))
		}
	}
	if c.next == nil && v.Failure != nil {
		c.listBad(&v)
	}
	if c.next == nil && c.Requeue && !c.preemption.warned {
		c.preemption.late.start(c.now + waitForSignal)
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
	c.recordVerdict(c.attempt, v)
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
