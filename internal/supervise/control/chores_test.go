package control

// Simulated chores and GPU drivers, and what must hold when an attempt starts.

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

func (w *world) doChore(t *simTask, chore Chore) {
	var did Did
	node, attempt := w.nodes[t.index], t.supervisor.attempt
	switch t.inChore = true; {
	case chore == FindCheckpoint:
		if _, twice := w.found[attempt]; twice || slices.ContainsFunc(w.tasks, func(t *simTask) bool { return !t.severed && t.busy() }) {
			w.fail("the checkpoint for %v was sought twice, or while a worker ran", attempt)
		}
		w.found[attempt] = fmt.Sprint("checkpoint-", w.count)
		did.Checkpoint = &Checkpoint{Path: w.found[attempt]}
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

func (w *world) checkStart(t *simTask, start Start) {
	node := w.nodes[t.index]
	checked, ok := w.checked[node]
	switch {
	case len(start.Plan.Processes) == 0:
	case w.config.HealthCheck && (!ok || checked != start.Attempt):
		w.fail("attempt %v started on %s with no health check", start.Attempt, node)
	case w.config.Checkpoint != (start.Checkpoint != "") || start.Checkpoint != w.found[start.Attempt]:
		w.fail("task %d resumes from %q, but the newest is %q", t.index, start.Checkpoint, w.found[start.Attempt])
	case slices.Contains(w.faulty, node):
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
