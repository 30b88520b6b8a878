package control

// When to give up on a task that has been silent for the node timeout.
//
// Usually at once. But the workers may train on over another network than ours. So
// if the user has set no timeout, and no spare could take over, each side waits for as
// long as the workers that it can see make progress. If the silent node is really gone,
// they soon stand still in a collective.

import (
	"slices"

	"github.com/rankshim/rankshim/internal/hang/stall"
	"github.com/rankshim/rankshim/internal/start/roster"
	"github.com/rankshim/rankshim/internal/sys/hostlist"
)

// work is how the workers on this side of a silence are doing.
type work int

const (
	stuck     work = iota // they stand still, have failed, or have not started
	moving                // so the silence is waited out
	succeeded             // the other side's may still be working, so it gets as long as Timeout
)

type silence struct {
	patient bool  // in this attempt
	quiet   []int // tasks
	limit   timer // once the workers have succeeded
	said    bool
}

func (t *Task) stepSilence(event Event) {
	s := &t.silence
	switch e := event.(type) {
	case Quiet:
		s.quiet = append(s.quiet, e.Task)
	case Heard:
		s.quiet = slices.DeleteFunc(s.quiet, func(task int) bool { return task == e.Task })
		if len(s.quiet) == 0 && s.said {
			t.do(Notice{Kind: HeardAgain})
		}
	case Lost:
		s.quiet = slices.DeleteFunc(s.quiet, func(task int) bool { return task == e.Task })
	}
	if len(s.quiet) > 0 && t.waitsOutSilence() {
		t.sayWhoIsQuiet()
		return
	}
	for _, task := range s.quiet {
		t.do(GiveUp{task})
	}
	*s = silence{patient: s.patient}
}

func (t *Task) waitsOutSilence() bool {
	s, state := &t.silence, t.supervisor.work()
	if t.coordinator != nil {
		state = t.coordinator.work()
	}
	switch {
	case !s.patient || state == stuck:
		return false
	case state == moving:
		s.limit = timer{}
		return true
	}
	s.limit.start(t.now + t.Timeout)
	return !s.limit.fires(t.now)
}

func (t *Task) sayWhoIsQuiet() {
	if t.silence.said || t.coordinator == nil && !t.supervisor.speaksForNode() {
		return
	}
	nodes := []string{t.Coordinator.Node}
	if t.coordinator != nil {
		nodes = nil
		for _, task := range t.silence.quiet {
			nodes = append(nodes, t.Job.Nodes[task])
		}
	}
	t.silence.said = true
	t.do(Notice{Kind: AwaitingQuiet, Who: hostlist.Fold(nodes)})
}

func (s *supervisor) speaksForNode() bool {
	return s.Task == s.coordinator.Deputy || s.SeparateLogs && s.FirstOnNode
}

func (c *coordinator) work() work {
	r := &c.run
	switch {
	case c.phase == finished && c.verdict.Status == 0: // the tasks that have hung up count as lost
		return succeeded
	case c.anyLost() || r.hung != nil || r.failed && !r.awaiting:
		return stuck
	case c.phase == cleaning && c.verdict.Status == 0:
		return succeeded
	case c.phase != running:
		return stuck
	}
	unfinished := false
	for task, t := range r.tasks {
		for worker, ended := range t.ended {
			if ended || slices.Contains(c.silence.quiet, task) {
				continue
			}
			if !t.stalled {
				return moving
			}
			unfinished = unfinished || !c.plans()[task].Processes[worker].Serves
		}
	}
	if unfinished || r.failed || r.signal.signal.endsJob() {
		return stuck
	}
	return succeeded
}

func (s *supervisor) work() work {
	unfinished := slices.ContainsFunc(s.unfinished(), func(p roster.Process) bool { return !p.Serves })
	switch {
	case s.phase == cleaning && s.status == 0:
		return succeeded
	case s.phase != running || s.level >= termKill || s.failed && !s.signal.active(s.now):
		return stuck
	case s.left > 0 && !s.stalled:
		return moving
	case unfinished || s.failed || s.signal.signal.endsJob():
		return stuck
	}
	return succeeded
}

// noteProgress tells the coordinator when the workers stop making progress, and when they go on.
func (s *supervisor) noteProgress(ranks []stall.Summary) {
	moves := func(r stall.Summary) bool {
		// One that only uses the CPU may compute, or spin in a collective that we cannot see.
		computes := !r.Waiting() && r.Idle < s.NodeTimeout && r.NoData < s.Timeout
		return r.NoData < s.NodeTimeout || computes
	}
	if stalled := ranks != nil && !slices.ContainsFunc(ranks, moves); stalled != s.stalled && s.silence.patient {
		s.stalled = stalled
		s.report(Message{Stalled: &stalled})
	}
}

// Fenced reports whether the workers must be dead by the time that the coordinator gives
// up on this task, even if this process is frozen by then. A spare may take their place.
func (t *Task) Fenced() bool {
	s := &t.supervisor
	return t.Managed && t.coordinator == nil && !t.silence.patient && !s.alone && s.level != await
}
