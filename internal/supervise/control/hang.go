package control

// Hangs. Each supervisor looks at its workers all the time, but tells the coordinator
// only while one of them has not moved for as long as matters. So a healthy job sends
// nothing. The GPUs and NCCL are asked only once every rank has stalled.

import (
	"slices"
	"strings"
	"time"

	"github.com/rankshim/rankshim/internal/hang/stall"
	"github.com/rankshim/rankshim/internal/sys/words"
)

// StatusHung is the exit status after --hang-timeout, as in timeout(1).
const StatusHung = 124

const (
	// warnAfter is how long any job may hang before that is said.
	warnAfter = 5 * time.Minute
	// lookLimit is how long a last look may delay the workers' TERM.
	lookLimit = 2 * time.Second
	// askLimit is how long the tasks get to answer, which allows for NCCL's own timeout.
	askLimit = 15 * time.Second
)

// window is the shortest hang that is acted on.
func (c *Config) window() time.Duration {
	if c.HangTimeout > 0 {
		return min(c.HangTimeout, warnAfter)
	}
	return warnAfter
}

// lookPeriod lets a hang be told within a tenth of its window, or 2 s. It takes
// two looks to see that it has begun, and one to see that it is due.
func (c *Config) lookPeriod() time.Duration {
	return min(max(c.window()/10, 2*time.Second)/4, 5*time.Second)
}

// watch is a supervisor's part, for one attempt.
type watch struct {
	next    timer
	last    map[int]stall.Summary // by worker
	told    bool                  // the coordinator has summaries of ours
	termDue bool                  // TERM waits for a last look
}

func (s *supervisor) looked(e Looked) {
	w := &s.watch
	w.last = e.Workers
	m := lookedMessage{Purpose: e.Purpose, Evidence: e.Evidence, UsedMPI: e.UsedMPI}
	for worker, running := range s.running {
		if rank, seen := e.Workers[worker]; running && seen {
			if (LastWords{Error: rank.Raised, Raised: true}).meaning("", false).isEffect() {
				rank.Raised = ""
			}
			m.Ranks = append(m.Ranks, rank)
		}
	}
	if e.Purpose == Routine && s.phase == running {
		s.noteProgress(m.Ranks)
	}
	switch {
	case e.Purpose >= ForNote:
		s.report(Message{Looked: &m})
		return
	case e.Purpose != Routine && w.termDue:
		if e.Purpose == ForBlame {
			s.report(Message{Looked: &m})
		}
		s.terminate()
		return
	case e.Purpose != Routine || s.phase != running || s.level >= termKill:
		return
	case m.Ranks != nil && stalled(m.Ranks, s.window()) || someoneWaits(m.Ranks, s.HangTimeout):
		w.told = true
		s.report(Message{Looked: &m})
	case w.told:
		w.told = false
		s.report(Message{Looked: &lookedMessage{}})
	}
	w.next.start(s.now + s.lookPeriod())
}

func stalled(ranks []stall.Summary, window time.Duration) bool {
	return !slices.ContainsFunc(ranks, func(s stall.Summary) bool { return s.NoData < window })
}

func someoneWaits(ranks []stall.Summary, timeout time.Duration) bool {
	return timeout > 0 && slices.ContainsFunc(ranks, func(s stall.Summary) bool { return s.NoData >= timeout && !s.Serves })
}

func haveGPU(ranks []stall.Summary) bool {
	return slices.ContainsFunc(ranks, func(s stall.Summary) bool { return s.GPU })
}

// hangRecord is the coordinator's part, for one attempt.
type hangRecord struct {
	judge  timer
	warned bool
	noted  []string       // where ranks have waited for a busy one
	hung   *stall.Verdict // what has ended the attempt

	asking     timer // until all have answered
	unanswered int
	askAgain   time.Duration
	answers    []stall.Summary // to ForNote
	evidence   stall.Evidence
	examined   bool // in this stall
	// unasked is the verdict without the counts of an old NCCL. It stands if asking for them crashes the job.
	unasked *stall.Verdict
}

func (c *coordinator) looked(task int, m lookedMessage) {
	r, t := &c.run, &c.run.tasks[task]
	switch m.Purpose {
	case ForBlame:
		t.survivors = m.Ranks
		return
	case Routine:
		t.still, r.usedMPI = m.Ranks, r.usedMPI || m.UsedMPI
		r.judge.start(c.now + c.lookPeriod()/2)
		return
	case ForNote:
		r.answers = append(r.answers, m.Ranks...)
	default:
		r.evidence.Add(m.Evidence)
	}
	r.unanswered--
	if r.unanswered == 0 && r.asking.on {
		r.asking, r.judge = timer{}, timer{c.now, true}
	}
}

// ask has one task ask NCCL, if that is the purpose.
func (c *coordinator) ask(purpose Purpose) {
	r := &c.run
	r.asking, r.unanswered, r.answers, r.askAgain = timer{c.now + askLimit, true}, 0, nil, c.now+c.window()
	for task, t := range r.tasks {
		if !slices.Contains(t.ended, false) {
			continue
		}
		r.unanswered++
		if purpose >= ForNCCL && !haveGPU(t.still) {
			c.send(task, Message{Look: ForGPUs})
			continue
		}
		c.send(task, Message{Look: purpose})
		purpose = min(purpose, ForGPUs)
	}
}

// judgeHang warns of a hang, or ends the attempt for one.
func (c *coordinator) judgeHang() {
	r := &c.run
	var ranks []stall.Summary
	all := true
	for _, t := range r.tasks {
		ranks, all = append(ranks, t.still...), all && (t.still != nil || !slices.Contains(t.ended, false))
	}
	all = all && stalled(ranks, c.window())
	if !all {
		c.movesAgain()
		r.examined, r.unasked = false, nil
	}
	r.asking.fires(c.now)
	switch {
	case r.asking.on:
	case !all && r.answers != nil:
		c.noteAwaited(stall.Judge(c.withExits(r.answers), c.HangTimeout, stall.Evidence{}), false)
		r.answers = nil
	case !all:
		if c.now >= r.askAgain && someoneWaits(ranks, c.HangTimeout) {
			c.ask(ForNote)
		}
	case haveGPU(ranks) && !r.examined: // its counts stand for as long as no rank moves
		r.examined, r.evidence = true, stall.Evidence{}
		c.ask(ForNCCL)
	default:
		c.judgeStall(c.withExits(ranks))
		if r.hung == nil && haveGPU(ranks) && c.now >= r.askAgain {
			c.ask(ForGPUs)
		}
	}
}

// withExits completes the summaries of the running ranks. An exit is progress too: the rank may have worked until then.
func (c *coordinator) withExits(running []stall.Summary) (ranks []stall.Summary) {
	ended, calm := map[string]bool{}, never
	for _, e := range c.run.endings {
		ended[e.Exit.Name], calm = true, min(calm, c.now-e.at)
		if e.Kind == byItself && e.Exit.Status == 0 && !c.run.awaiting {
			ranks = append(ranks, stall.Summary{Rank: e.Exit.rank(), Exited: true})
		}
	}
	for _, s := range running {
		if !ended[s.Name] {
			ranks = append(ranks, s.ActiveWithin(calm))
		}
	}
	slices.SortStableFunc(ranks, func(a, b stall.Summary) int { return a.Index - b.Index })
	return ranks
}

func (c *coordinator) judgeStall(ranks []stall.Summary) {
	r := &c.run
	r.unasked = nil
	if c.HangTimeout > 0 && r.evidence.OldNCCL {
		v := stall.AtWorst(ranks, c.HangTimeout, r.evidence)
		if v.State == stall.Hung {
			r.unasked, r.evidence.OldNCCL = &v, false
			c.ask(ForLastWord)
			return
		}
	}
	if c.HangTimeout > 0 {
		v := stall.Judge(ranks, c.HangTimeout, r.evidence)
		if v.State == stall.Hung {
			r.hung = &v
			return
		}
		c.noteAwaited(v, haveGPU(ranks))
	}
	if v := stall.Judge(ranks, warnAfter, r.evidence); v.State != stall.Hung {
		c.movesAgain()
	} else if !r.warned {
		r.warned = true
		c.notify(Notice{Kind: Hung, Text: strings.Join(report(v.Headline(), v), "\n  ")})
		c.do(Record{Event: "hang", Attempt: new(c.attempt), Text: v.Headline(), Hung: v.For.Truncate(time.Second).Seconds(), Cause: v.Cause()})
		c.send(Everybody, Message{Look: ForRecord})
	}
}

// noteAwaited speaks once for each place at which ranks wait, since a long evaluation comes every epoch.
func (c *coordinator) noteAwaited(v stall.Verdict, evenNobody bool) {
	if v.State != stall.Busy || v.Working == 0 || v.Suspects == nil && !evenNobody || c.run.awaiting {
		return
	}
	if place := v.Groups[len(v.Groups)-1].Where().Place(); !slices.Contains(c.run.noted, place) {
		c.run.noted = append(c.run.noted, place)
		headline := "ranks have stood still for " + words.Span(c.HangTimeout) + ", but one is busy, so the job goes on: " + v.Cause()
		c.notify(Notice{Kind: Awaited, Text: strings.Join(report(headline, v), "\n  ")})
	}
}

func (c *coordinator) movesAgain() {
	if c.run.warned {
		c.run.warned = false
		c.notify(Notice{Kind: MovesAgain})
		c.do(Record{Event: "moving", Attempt: new(c.attempt)})
	}
}

func report(headline string, v stall.Verdict) []string {
	return append([]string{headline}, v.Lines()...)
}

// hangVerdict is for an attempt that --hang-timeout has ended.
func hangVerdict(hang stall.Verdict) Verdict {
	v := failure(suspect(hang, StatusHung, "has hung"))
	v.Hang, v.Report = new(hang.Hang()), report(hang.Headline(), hang)
	v.hungFor, v.hangCause = hang.For.Truncate(time.Second), hang.Cause()
	return v
}

// suspect gives the first suspect as a failure.
func suspect(hang stall.Verdict, status int, how string) Exit {
	if len(hang.Suspects) == 0 {
		return nobody(status, how+", and no rank can be singled out")
	}
	s := hang.Suspects[0]
	if s.Exited {
		how = "exited with status 0, and the job " + how
	}
	return Exit{Name: s.Name, Role: s.Role, Index: s.Index, Node: s.Node, Status: status, How: how, Stderr: s.Output}
}

// awaited says whom the failed ranks had been waiting for.
func awaited(endings []Ending, survivors []stall.Summary) (hang stall.Verdict, timedOut bool) {
	var failed []stall.Summary
	for _, e := range only(endings, Ending.failed) {
		last := stall.Summary{Rank: e.Exit.rank()}
		if e.Seen != nil {
			last = *e.Seen
		}
		failed, timedOut = append(failed, last), timedOut || e.TimedOut
	}
	return stall.Awaited(survivors, failed, timedOut), timedOut
}

func (e Exit) rank() stall.Rank {
	return stall.Rank{Name: e.Name, Role: e.Role, Index: e.Index, Node: e.Node}
}
