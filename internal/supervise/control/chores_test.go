package control

// Simulated chores and GPU drivers, and what must hold when an attempt starts.

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/rankshim/rankshim/internal/supervise/policy"
)

func (w *world) doChore(t *simTask, chore Chore) {
	var did Did
	node, attempt := w.nodes[t.index], t.supervisor.attempt
	switch t.inChore = true; {
	case chore == FindCheckpoint:
		if _, twice := w.found[attempt]; twice || slices.ContainsFunc(w.tasks, func(t *simTask) bool { return !t.severed && t.busy() }) {
			w.fail("the checkpoint for %v was sought twice, or while a worker ran", attempt)
		}
		w.found[attempt] = true
		if w.folderVanishes && len(w.resumed) > 0 {
			w.disk = nil
		}
		did.Matches = slices.Clone(w.disk)
	case w.isSick(node) && w.oneIn(2):
		return // it never ends
	case w.isSick(node):
		did.How = "exited with status 1"
	case chore == HealthCheck:
		w.checked[node] = attempt
	}
	w.after(w.anyScale(20*ms), func() { t.inChore = false; w.feed(t, did) })
}

func (w *world) askGPUs(t *simTask, first bool) {
	node, e := w.nodes[t.index], GPUs{Held: t.busy() && w.frees > 0 || w.now < t.heldUntil}
	if first && w.pool != nil && slices.Contains(w.faulty, node) {
		e.Fault = "GPU GPU-of-" + node + " is lost"
	}
	if !first && len(t.workers) > 0 && w.struckAt < w.now && (w.badGPU == node || w.badGPU == everywhere) {
		if e.Fault = "GPU GPU-of-" + node + " is lost"; t.supervisor.phase == running && w.hasBadGPU(node) {
			w.faulty = append(w.faulty, node)
		}
	}
	w.after(w.anyScale(20*ms), func() { w.feed(t, e) })
}

// A resumption is what an attempt began with, and whether it saved.
type resumption struct {
	attempt Attempt
	from    string
	saved   bool
}

func (s *scenario) saveCheckpoint() {
	s.saves++
	s.disk = append(s.disk, policy.Checkpoint{Path: fmt.Sprint("checkpoint-", s.saves), Saved: time.Unix(int64(s.saves), 0)})
}

// checkResume wants the newest checkpoint, but for one step back, once, after two fruitless attempts.
func (w *world) checkResume(start Start) {
	count := len(w.resumed)
	if count > 0 && w.resumed[count-1].attempt == start.Attempt {
		if from := w.resumed[count-1].from; from != start.Checkpoint {
			w.fail("the tasks of %v resume from both %q and %q", start.Attempt, from, start.Checkpoint)
		}
		return
	}
	usable := slices.DeleteFunc(slices.Clone(w.disk), func(c policy.Checkpoint) bool { return c.Path == w.passedOver })
	want := ""
	if len(usable) > 0 {
		want = usable[len(usable)-1].Path
	}
	fruitless := func(r resumption) bool { return r.from == want && !r.saved && r.attempt.Runner == start.Attempt.Runner }
	mayGoBack := count >= 2 && fruitless(w.resumed[count-1]) && fruitless(w.resumed[count-2]) && w.passedOver == "" && len(usable) > 1
	switch {
	case start.Checkpoint == "" && count > 0 && w.resumed[count-1].from != "":
		w.fail("attempt %v trains from the beginning, after one from %s", start.Attempt, w.resumed[count-1].from)
	case mayGoBack && start.Checkpoint == usable[len(usable)-2].Path:
		w.passedOver = want
	case start.Checkpoint != want:
		w.fail("attempt %v resumes from %q, but the newest is %q", start.Attempt, start.Checkpoint, want)
	case mayGoBack && w.pool == nil && w.badGPU == "":
		w.fail("attempt %v is the third in a row from %s", start.Attempt, want)
	}
	saves := w.oneIn(3)
	if w.resumed = append(w.resumed, resumption{start.Attempt, start.Checkpoint, saves}); saves {
		w.saveCheckpoint()
	}
}

func (w *world) checkStart(t *simTask, start Start) {
	if w.config.Checkpoint {
		w.checkResume(start)
	}
	node := w.nodes[t.index]
	checked, ok := w.checked[node]
	switch {
	case len(start.Plan.Processes) == 0:
	case w.config.HealthCheck && (!ok || checked != start.Attempt):
		w.fail("attempt %v started on %s with no health check", start.Attempt, node)
	case w.config.Checkpoint != w.found[start.Attempt]:
		w.fail("attempt %v started with no search for a checkpoint, or with one that nobody asked for", start.Attempt)
	case slices.Contains(w.faulty, node) && !t.severed: // one that was given up may thaw, and read a start from before the fault
		w.fail("attempt %v started on %s, whose GPU was known to be broken", start.Attempt, node)
	case start.Attempt.Restart > 0 && w.frees < memoryLimit && w.now < t.heldUntil && w.badGPU == "" && len(w.signals) == 0:
		w.fail("attempt %v started on %s before its GPUs' memory was free", start.Attempt, node)
	}
}

func TestTheWaitForGPUMemoryEnds(t *testing.T) {
	s := newScript(Config{})
	s.supervisor.next, s.supervisor.gpus = new(Attempt), GPUs{Held: true}
	for s.supervisor.now = 0; s.supervisor.awaitsMemory() && s.supervisor.now < time.Hour; {
		s.supervisor.now += time.Second
	}
	if s.supervisor.now != 50*time.Second {
		t.Errorf("a restart waited for %v", s.supervisor.now)
	}
}
