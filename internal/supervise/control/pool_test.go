package control

// Simulated jobs with spare nodes: one world for each step, with a driver as its last task.

import (
	"fmt"
	"slices"
	"testing"

	"github.com/rankshim/rankshim/internal/hang/stall"
	"github.com/rankshim/rankshim/internal/start/plan"
)

func simulateSteps(s *scenario, d dice, trace func(string)) (w *world) {
	active := slices.Compact(slices.Clone(s.nodes))
	tasksPerNode, spares := len(s.nodes)/len(active), d.IntN(3)
	s.pool = NewPool(append(active, []string{"spare1", "spare2"}[:spares]...), spares)
	s.coordinator, s.config.Driven, s.config.SeparateLogs = len(s.nodes), true, false
	for i, r := range s.runners {
		s.runners[i].Tasks = append(slices.Clone(r.Tasks), plan.TaskPlan{})
	}
	driverNode := []string{"login", active[0]}[d.IntN(2)]
	var guilty []string
	var attempts []Attempt
	for range 20 {
		s.nodes = nil
		for _, node := range s.pool.Active {
			s.nodes = append(s.nodes, slices.Repeat([]string{node}, tasksPerNode)...)
		}
		s.nodes = append(s.nodes, driverNode)
		guilty = append(guilty, s.sick)
		for _, f := range s.faults {
			// If the driver's own node is cut off, it loses all the others.
			if node := s.nodes[f.task]; f.fatal() && node == driverNode && f.kind != killTask {
				guilty = append(guilty, s.nodes...)
			} else if f.fatal() {
				guilty = append(guilty, node)
			}
		}
		w = newWorld(s, d, trace)
		if w.run(); !w.checkEnd() {
			return w
		}
		attempts = append(attempts, w.attempts...)
		w.checkRequeue()
		w.checkStep(guilty, attempts)
		if w.relaunch == nil || w.problem != "" {
			return w
		}
		s.config.First, s.faults, s.signals = w.relaunch.Attempt, nil, nil
		if d.oneIn(3) {
			s.addFault(d, faultKind(d.IntN(4)))
		}
	}
	w.fail("there is no end to the steps")
	return w
}

func (w *world) checkStep(guilty []string, attempts []Attempt) {
	for _, node := range w.pool.Bad {
		if !slices.Contains(guilty, node) && !w.stuck {
			w.fail("%s was found bad, though nothing was wrong with it", node)
		}
	}
	for i, a := range attempts {
		if a.Restart > w.config.MaxRestarts || slices.Contains(attempts[:i], a) {
			w.fail("with %d restarts allowed, the attempts were %v", w.config.MaxRestarts, attempts)
		}
	}
	if slices.Contains(w.nodes[:w.coordinator], w.sick) && len(w.attempts) > 0 {
		w.fail("workers started although --before had failed on %s", w.sick)
	}
	if w.relaunch == nil {
		return
	}
	// A frozen supervisor cannot kill its workers, and a signal may be protecting them.
	if w.lastWork > w.fencedAt && !w.has(freezeTask, stallTask) && len(w.signals) == 0 && !w.chaos {
		w.fail("the next step could start at %v, but a worker ran until %v", w.fencedAt, w.lastWork)
	}
	if slices.ContainsFunc(w.pool.Active, func(node string) bool { return slices.Contains(w.pool.Bad, node) }) {
		w.fail("the next step is on %v, although %v are bad", w.pool.Active, w.pool.Bad)
	}
	if _, final := w.files[file{w.relaunch.Attempt.Runner, -1}]; final && !w.chaos {
		w.fail("the job goes on, but has its last verdict")
	}
}

func TestTwoHangsAtDifferentLinesCondemnANode(t *testing.T) {
	job := &Job{Nodes: []string{"a", "b", "driver"}, Runners: []Runner{{Tasks: []plan.TaskPlan{
		{Processes: []plan.Process{{Role: plan.Worker}}}, {Processes: []plan.Process{{Role: plan.Worker, Index: 1}}}, {},
	}}}}
	c := newCoordinator(&shared{Config: Config{Job: job, Task: 2, Pool: NewPool([]string{"a", "b", "c"}, 1)}})
	var got []int
	for _, hang := range []stall.Hang{
		{Suspects: []int{1}, Line: 5}, {Suspects: []int{1}, Line: 5}, {Suspects: []int{1, 0}, Line: 6}, {Suspects: []int{0}, Line: 7}, {Suspects: []int{1}, Line: 8},
	} {
		first := job.first(0, hang.Suspects[0])
		c.condemnRepeatedHang(Verdict{Failure: &first, Hang: &hang})
		got = append(got, len(c.bad))
	}
	if fmt.Sprint(got) != "[0 0 0 0 1]" || c.bad[0].Node != "b" {
		t.Errorf("after each hang, so many nodes were bad: %v, %v", got, c.bad)
	}
}
