package control

// Hangs. Each supervisor looks at its workers all the time, but tells the coordinator
// only while none of them has moved for as long as matters. So a healthy job
// sends nothing, and the coordinator judges only when every task has spoken.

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
	var ranks []stall.Summary
	quiet := true
	for worker, running := range s.running {
		if rank, seen := e.Workers[worker]; running {
			ranks, quiet = append(ranks, rank), quiet && seen && rank.NoData >= s.window()
		}
	}
	switch {
	case e.Purpose != Routine && w.termDue:
		if e.Purpose == ForBlame {
			s.report(Message{Looked: &lookedMessage{Ranks: ranks, Last: true}})
		}
		s.terminate()
		return
	case e.Purpose != Routine || s.phase != running || s.level >= termKill:
		return
	case quiet && ranks != nil:
		w.told = true
		s.report(Message{Looked: &lookedMessage{Ranks: ranks, UsedMPI: e.UsedMPI}})
	case w.told:
		w.told = false
		s.report(Message{Looked: &lookedMessage{}})
	}
	w.next.start(s.now + s.lookPeriod())
}

// hangRecord is the coordinator's part, for one attempt.
type hangRecord struct {
	judge  timer
	warned bool
	hung   *stall.Verdict // what has ended the attempt
}

func (c *coordinator) looked(task int, m lookedMessage) {
	r, t := &c.run, &c.run.tasks[task]
	if m.Last {
		t.survivors = m.Ranks
		return
	}
	t.quiet = m.Ranks
	r.usedMPI = r.usedMPI || m.UsedMPI
	r.judge.start(c.now + c.lookPeriod()/2)
}

// judgeHang warns of a hang, or ends the attempt for one.
func (c *coordinator) judgeHang() {
	r := &c.run
	var ranks []stall.Summary
	for _, t := range r.tasks {
		if t.quiet == nil && slices.Contains(t.ended, false) {
			c.movesAgain()
			return
		}
	}
	ended, calm := map[string]bool{}, never
	for _, e := range r.endings {
		ended[e.Exit.Name], calm = true, min(calm, c.now-e.at)
		if e.Kind == byItself && e.Exit.Status == 0 && !r.awaiting {
			ranks = append(ranks, stall.Summary{Rank: e.Exit.rank(), Exited: true})
		}
	}
	for _, t := range r.tasks {
		for _, s := range t.quiet {
			// An exit is progress too: the rank may have worked until then.
			s.NoData, s.Idle = min(s.NoData, calm), min(s.Idle, calm)
			if !ended[s.Name] {
				ranks = append(ranks, s)
			}
		}
	}
	slices.SortStableFunc(ranks, func(a, b stall.Summary) int { return a.Index - b.Index })
	if c.HangTimeout > 0 {
		if v := stall.Judge(ranks, c.HangTimeout); v.State == stall.Hung {
			r.hung = &v
			return
		}
	}
	if v := stall.Judge(ranks, warnAfter); v.State != stall.Hung {
		c.movesAgain()
	} else if !r.warned {
		r.warned = true
		c.notify(Notice{Kind: Hung, Text: strings.Join(report(v.Headline(), v), "\n  ")})
		c.do(Record{Event: "hang", Attempt: new(c.attempt), Text: v.Headline()})
		c.send(Everybody, Message{SaveStacks: true})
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
	return Exit{Name: s.Name, Role: s.Role, Index: s.Index, Node: s.Node, Status: status, How: how}
}

// awaited says whom the failed ranks had been waiting for.
func awaited(endings []ending, survivors []stall.Summary) (hang stall.Verdict, timedOut bool) {
	var failed []stall.Summary
	for _, e := range only(endings, ending.failed) {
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

// timedOut knows the words of Gloo, NCCL, PyTorch's store and JAX.
func timedOut(text string) bool {
	return words.ContainsAny(strings.ToLower(text), "ms for recv operation", "ms for send operation", "timeout caused pair closure", "pass monitoredbarrier",
		"collective operation timeout", "wait timeout after", "seconds waiting for clients", "deadline_exceeded")
}
