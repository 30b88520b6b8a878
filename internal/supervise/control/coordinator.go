package control

// The coordinator: it starts each attempt, hears how every process ends, and
// comes to a verdict. Its phases are in prepare.go, stopping.go and sequel.go.

import (
	"cmp"
	"slices"
	"time"

	"github.com/rankshim/rankshim/internal/hang/stall"
	"github.com/rankshim/rankshim/internal/start/roster"
	"github.com/rankshim/rankshim/internal/supervise/policy"
)

// thawTime is how long a coordinator that was frozen decides nothing. The others may have
// given up on it, and the news of that comes after all their older messages.
const thawTime = time.Second

type phase int

const (
	preparing phase = iota // ports are being claimed
	running                // the workers have been told to start
	cleaning               // the verdict is out, and leftovers and output are being dealt with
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
	preparation
	sequel
	relays   []delayed    // signals that the manager has had
	thawed   timer        // see thawTime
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
	endings   []Ending
	running   int // processes that have not ended
	needed    int // processes that the job waits for, and that have not succeeded
	gpusAsked bool
	spoiled   string // what was lost after the workers' end
	stopping
	hangRecord
}

type taskAttempt struct {
	ended      []bool // by worker
	signal     recentSignal
	told       stopLevel
	relayed    bool
	toldOfGPUs bool
	stalled    bool // see noteProgress
	// Its running workers: while one does not move, and just before they were stopped.
	still, survivors []stall.Summary
}

func newCoordinator(s *shared) *coordinator {
	c := &coordinator{shared: s, tasks: make([]taskRecord, len(s.Job.Nodes))}
	if s.Past == nil {
		s.Past = policy.NewPast(slices.Compact(slices.Sorted(slices.Values(s.Job.Nodes))), 0)
		s.Past.Resuming = s.Recalled
	}
	seen := map[string]bool{s.Node: true}
	for task, node := range s.Job.Nodes {
		c.tasks[task].echo = s.SeparateLogs && !seen[node]
		seen[node] = true
	}
	c.begin(s.From.Attempt)
	if s.Failed != nil {
		c.failStart(*s.Failed)
		return c
	}
	c.gate.start(s.From.Wait)
	c.prepare(true)
	return c
}

func (c *coordinator) plans() []roster.TaskPlan { return c.Job.Runners[c.attempt.Runner].Tasks }

// isManager is true of the task that starts the steps. It has no workers, whatever node it is on.
func (c *coordinator) isManager(task int) bool { return c.Managed && task == c.Task }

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
		c.thawed = timer{c.now + thawTime, len(c.tasks) > 1}
	}
	c.relaySignals()
	c.late.fires(c.now)
	c.thawed.fires(c.now)
	switch {
	case c.thawed.on:
	case c.phase == preparing:
		c.advancePreparing()
	case c.phase == running:
		c.advance()
	case c.phase == cleaning && c.pending == 0 && !c.late.on:
		c.proceed()
	}
}

func (c *coordinator) deadline() time.Duration {
	at := earliest(c.late, c.thawed)
	if len(c.relays) > 0 {
		at = min(at, c.relays[0].due)
	}
	switch {
	case c.thawed.on:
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
	case m.GPUs != nil && c.phase == preparing:
		c.heardGPUs(task, *m.GPUs)
	case m.GPUs != nil && c.phase == running:
		c.answer(task)
		c.heardGPUs(task, *m.GPUs)
	case m.Stalled != nil:
		c.run.tasks[task].stalled = *m.Stalled
	case m.Signal != nil:
		c.signalled(task, *m.Signal)
	case m.Warned != nil:
		c.warnOnce(*m.Warned)
	case m.Clean != nil && c.phase == cleaning:
		c.answer(task)
		c.run.spoiled = cmp.Or(c.run.spoiled, m.Clean.Spoiled)
		if m.Clean.Unkillable {
			c.find(policy.Unkillable, "", c.first(task).with(StatusOwn, howUnkillable))
		}
	}
}

func (c *coordinator) warnOnce(w Warned) {
	if !slices.Contains(c.warned, w.Topic) {
		c.warned = append(c.warned, w.Topic)
		c.do(Notice{Kind: Trouble, Text: w.Text})
	}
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
