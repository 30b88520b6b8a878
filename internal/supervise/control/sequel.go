package control

// After an attempt, or when something stands in its way, the coordinator reports
// to package policy and carries out the answer. No rule about nodes or restarts is here.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rankshim/rankshim/internal/supervise/policy"
)

// Relaunch asks for a new step on the active nodes.
type Relaunch struct {
	Attempt Attempt
	// Wait is how long its workers must not start, lest the old ones still run.
	Wait time.Duration
	// Trial is the verdict on a node that is on trial. It is told once the spare has done better.
	Trial *Verdict
}

// StartFailure is why a rendezvous has failed.
type StartFailure struct {
	Reason   string
	Status   int
	Signal   Signal // if that was the cause
	Findings []policy.Finding
	Passed   bool // a node with no finding has shown that the job can start
}

// sequel is the coordinator's part, for one step.
type sequel struct {
	findings []policy.Finding // that policy has yet to hear of
	obstacle Exit             // the first of them, as the failure of an attempt that has not started
	newStep  bool
	fencedAt time.Duration // when a silent node must have killed its workers
}

func (c *coordinator) find(kind policy.Kind, what string, as Exit) {
	if c.findings == nil {
		c.obstacle = as
	}
	c.findings = append(c.findings, policy.Finding{Kind: kind, Node: as.Node, What: what})
}

func (c *coordinator) failStart(f StartFailure) {
	c.answer(c.Task)
	c.fencedAt, c.passed = c.From.Wait, f.Passed
	if f.Signal != 0 {
		c.noteSignal(c.Task, f.Signal)
	}
	for _, found := range f.Findings {
		exit := Exit{Name: found.Name, Node: found.Node, Status: cmp.Or(found.Status, StatusOwn), How: HowNotStarted + found.What}
		c.find(found.Kind, found.What, exit)
		if found.Kind == policy.Lost && !c.Managed {
			c.end.CancelStep = true
		}
	}
	if f.Findings == nil || f.Signal != 0 || !c.Managed {
		c.refuse(nobody(f.Status, HowNotStarted+f.Reason))
	}
}

// decide asks what follows, and adds the answer to v.
func (c *coordinator) decide(outcome policy.Outcome, v *Verdict) policy.Decision {
	report := policy.Report{
		Outcome: outcome, Restart: c.attempt.Restart, MoreRunners: c.attempt.Runner+1 < len(c.Job.Runners),
		Signalled: v.Signal != "", UsedMPI: c.run.usedMPI, HungAtExit: c.run.hung != nil && c.run.hung.Finished,
		Passed: c.passed, Answered: c.nodesThatToldOfGPUs(),
	}
	if outcome != policy.Succeeded { // else they wait for the next runner's start
		report.Findings, c.findings = c.findings, nil
	}
	d, past := policy.Next(c.rules(), *c.Past, report)
	*c.Past, c.newStep = past, c.newStep || d.NewStep

	if d.NobodysFault {
		*v = failure(anywhere(*cmp.Or(c.From.Trial, v).Failure))
	}
	v.Restart, v.Replaced, v.NotRestarted = d.Do == policy.Restart, d.Replaced, d.NotRestarted
	v.BadNodes, v.Evidence, v.FailedTwice, v.PassedOver = d.BadNodes, d.Evidence, d.FailedTwice, d.PassedOver
	return d
}

// anywhere takes the node out of a failure that every node has had.
func anywhere(e Exit) Exit {
	if !e.OfChore() {
		return nobody(e.Status, HowNotStarted+e.Name+" on "+e.Node+": "+strings.TrimPrefix(e.How, HowNotStarted))
	}
	e.Node = ""
	return e
}

// conclude ends the attempt, unless the answer is to go on with it.
func (c *coordinator) conclude(outcome policy.Outcome, v Verdict) (ended bool) {
	d := c.decide(outcome, &v)
	switch d.Do {
	case policy.GoOn:
		for _, e := range d.Evidence {
			c.warnOnce(Warned{e.What, "on every node, so none is to blame: " + e.What})
		}
		return false
	case policy.Retry: // the attempt has yet to run, so it gets no verdict file
		c.next = new(c.attempt)
		if d.OnTrial {
			c.From.Trial = &v
		} else {
			c.tell(c.attempt, v)
			c.record(Save{Attempt: c.attempt, Verdict: v})
		}
		c.publish(v)
		return true
	case policy.Restart:
		c.next = &Attempt{c.attempt.Runner, c.attempt.Restart + 1}
	case policy.NextRunner:
		c.next = &Attempt{Runner: c.attempt.Runner + 1}
		if sig := c.run.signal; sig.active(c.now) && (!sig.signal.IsWarning() || c.warningEnds()) {
			c.refuse(nobody(StatusOwn, "was asked to end by "+sig.signal.String()+", so nothing more starts"))
		}
	default:
		c.next = nil
		if c.Requeue && !c.end.warned {
			c.late.start(c.now + signalSpread)
		}
	}
	c.announce(Save{Attempt: c.attempt, Verdict: v, Amends: c.phase == cleaning}, !c.Managed && c.giveUp.on)
	c.publish(v)
	return true
}

// confirmTrial is for a step that has started.
func (c *coordinator) confirmTrial() {
	if v := c.From.Trial; v != nil {
		c.tell(c.attempt, *v)
		c.record(Save{Attempt: c.attempt, Verdict: *v})
		c.From.Trial = nil
	}
}

func (c *coordinator) publish(v Verdict) {
	c.verdict = v
	c.enter(cleaning)
	brief := Verdict{Status: v.Status, Restart: v.Restart}
	c.toEach(func(task int) Message {
		if c.tasks[task].echo && v.Failure != nil {
			return Message{Verdict: &verdictMessage{Attempt: c.attempt, Verdict: v, Next: c.next, Report: v.Report, Echo: true}}
		}
		return Message{Verdict: &verdictMessage{Attempt: c.attempt, Verdict: brief, Next: c.next}}
	})
}

// proceed is called when nothing is left of the attempt on any node. No task
// exits sooner, since mpirun would then kill the others with output unwritten.
func (c *coordinator) proceed() {
	switch {
	case c.verdict.Status == 0 && c.run.spoiled != "":
		c.conclude(policy.Refused, spoiled(c.run.spoiled))
	case c.next != nil:
		cancel := c.cancel
		c.begin(*c.next)
		c.cancel = cancel
		if err := c.Job.Runners[c.attempt.Runner].Err; c.attempt.Restart == 0 && err != "" {
			c.refuse(nobody(StatusOwn, HowNotStarted+err))
		}
		c.advancePreparing()
	case !c.requeued():
	case c.end.refusal != "":
		why := c.end.refusal
		c.end.refusal = ""
		c.conclude(policy.Refused, failure(nobody(StatusOwn, "is not requeued: "+why)))
	default:
		c.finish()
	}
}

// chooseCheckpoint takes the matches that the job's first task has found.
func (c *coordinator) chooseCheckpoint(node string, matches []policy.Checkpoint) {
	d, past := policy.Next(c.rules(), *c.Past, policy.Report{Outcome: policy.Searched, Matches: matches, Requeues: c.Requeues})
	*c.Past, c.checkpoint = past, &d.Resume
	if d.Refusal != "" {
		c.failChore(node, d.Refusal, nil)
	}
	if d.PassedOver != "" {
		c.notify(Notice{Kind: PassingOver, Text: d.PassedOver})
	}
}

func (c *coordinator) relaunch() {
	c.end.Relaunch = &Relaunch{c.attempt, max(c.fencedAt-c.now, 0), c.From.Trial}
	c.finish()
}

func (c *coordinator) finish() {
	c.phase = finished
	c.end.watching = c.OwnsStep && !c.Managed && c.lost < len(c.tasks)-1
	c.send(Everybody, Message{Finish: true})
}

// findHang notes the line of a hang whose suspects are all on one node.
func (c *coordinator) findHang(v Verdict) {
	if v.Hang == nil || v.Hang.Line == 0 {
		return
	}
	for task, p := range c.plans() {
		for _, process := range p.Processes {
			suspect := string(process.Role) == v.Failure.Role && slices.Contains(v.Hang.Suspects, process.Index)
			if suspect && c.Job.Nodes[task] != v.Failure.Node {
				return
			}
		}
	}
	c.find(policy.Hung, fmt.Sprint(v.Hang.File, ":", v.Hang.Line), *v.Failure)
}
