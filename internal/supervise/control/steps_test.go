package control

// Simulated jobs with spare nodes: one world for each step, with a manager as its last task.

import (
	"slices"
	"testing"
	"time"

	"github.com/rankshim/rankshim/internal/hang/stall"
	"github.com/rankshim/rankshim/internal/start/roster"
	"github.com/rankshim/rankshim/internal/supervise/policy"
	"github.com/rankshim/rankshim/internal/sys/hostlist"
)

// A startFault is what keeps a node from starting its task.
type startFault int

const (
	starts       startFault = iota
	lacksCommand            // the task brings an error
	failsProlog             // it never arrives
	diesWaiting
	isDown
	startFaults
)

// startStep plays a step's start to package policy. It returns nil if all tasks arrive.
func startStep(d dice, pool *policy.Past, broken map[string]startFault, nodeTimeout time.Duration) (_ *StartFailure, took time.Duration) {
	s, exited := policy.NewStep(*pool, nodeTimeout), true
	ask := func(nodes []string) (answers []policy.Answer) {
		for _, node := range nodes {
			answers = append(answers, policy.Answer{Node: node, Reached: broken[node] != isDown, Tasks: 1 - min(int(broken[node]), 1)})
		}
		return answers
	}
	for _, i := range d.Perm(len(pool.Active)) {
		node := pool.Active[i]
		if took += d.anyScale(100 * ms); broken[node] == failsProlog || broken[node] == isDown || s.Hopeless() {
			continue
		}
		if s.Arrived(took, node, 1); broken[node] != starts {
			s.Failed(policy.Finding{Kind: policy.FailedStart, Name: "rank 0", Node: node, What: "it failed", Status: 127}, broken[node] == diesWaiting)
		}
		exited = exited && broken[node] == lacksCommand
	}
	if !slices.ContainsFunc(pool.Active, func(node string) bool { return broken[node] != starts }) {
		return nil, took
	}
	var missed []string
	for !s.Hopeless() && missed == nil && len(s.Late()) > 0 {
		at, nodes := s.NextLook()
		if took = max(took, at); exited || took > 10*time.Minute {
			missed = s.Late()
		} else {
			s.Looked(took, ask(nodes))
		}
	}
	failed := &StartFailure{Reason: "it did not start", Status: StatusOwn}
	failed.Findings, failed.Passed = s.Findings(ask(s.Suspects(missed)), missed, failed.Reason)
	return failed, took
}

func simulateSteps(s *scenario, d dice, trace func(string)) (w *world) {
	all := slices.Compact(slices.Clone(s.nodes))
	active, tasksPerNode, spareCount := len(all), len(s.nodes)/len(all), d.IntN(4)
	all = append(all, []string{"spare1", "spare2", "spare3"}[:spareCount]...)
	s.pool = policy.NewPast(all, spareCount)
	s.coordinator, s.config.Managed, s.config.SeparateLogs = len(s.nodes), true, false
	for i, r := range s.runners {
		s.runners[i].Tasks = append(slices.Clone(r.Tasks), roster.TaskPlan{})
	}
	managerNode, broken, alike := []string{"login", all[0]}[d.IntN(2)], map[string]startFault{}, s.sick == everywhere
	guilty := append([]string{s.sick}, slices.DeleteFunc(slices.Clone(all), func(node string) bool { return !s.hasBadGPU(node) })...)
	switch kind := 1 + startFault(d.IntN(int(startFaults)-1)); {
	case s.sick != "" || !d.oneIn(3):
	case d.oneIn(4) && kind <= failsProlog:
		for _, node := range all {
			broken[node], alike = kind, true
		}
	default:
		node := all[d.IntN(len(all))]
		broken[node], guilty = kind, append(guilty, node)
	}
	// calm says that nothing can end the job but a lack of spares or of restarts.
	calm := !s.chaos && len(s.signals) == 0 && !s.stuck && !alike && !s.folderVanishes
	var attempts []Attempt
	for range 20 {
		s.nodes = nil
		for _, node := range s.pool.Active {
			s.nodes = append(s.nodes, slices.Repeat([]string{node}, tasksPerNode)...)
		}
		s.nodes = append(s.nodes, managerNode)
		for _, f := range s.faults {
			// If the manager's own node is cut off, it loses all the others.
			if node := s.nodes[f.task]; f.fatal() && (node == managerNode && f.kind != killTask || f.task == s.coordinator) {
				guilty, calm = append(guilty, s.nodes...), false
			} else if f.fatal() {
				guilty = append(guilty, node)
			}
		}
		failed, took := startStep(d, s.pool, broken, s.config.NodeTimeout)
		step := s
		if failed != nil {
			step = new(*s)
			step.config.Failed, step.nodes, step.coordinator, step.faults = failed, []string{managerNode}, 0, nil
		}
		w = newWorld(step, d, trace)
		if w.run(); !w.checkEnd() {
			return w
		}
		if failed != nil && !alike && took > 5*time.Second && !slices.ContainsFunc(failed.Findings, func(f policy.Finding) bool { return f.Kind == policy.Lost }) && active > 1 {
			w.fail("a node that could not start was found only after %v", took)
		}
		attempts = append(attempts, w.attempts...)
		w.checkJob()
		w.checkStep(guilty, attempts)
		w.checkRecovery(calm, alike)
		if w.relaunch == nil || w.problem != "" {
			return w
		}
		s.config.From, s.faults, s.signals = *w.relaunch, nil, nil
		if d.oneIn(3) {
			s.addFault(d, faultKind(d.IntN(4)))
		}
	}
	w.fail("there is no end to the steps")
	return w
}

// checkRecovery wants a job to go on for as long as it has spares and restarts.
func (w *world) checkRecovery(calm, alike bool) {
	manager := w.tasks[w.coordinator]
	if !manager.finished {
		return
	}
	for _, t := range w.tasks {
		if node := w.nodes[t.index]; w.relaunch != nil && t.killed && manager.coordinator.tasks[t.index].lost && slices.Contains(w.pool.Active, node) {
			w.fail("%s was lost, but is still in use", node)
		}
	}
	v := manager.coordinator.verdict
	bad, _ := hostlist.Expand(v.BadNodes)
	used := len(slices.DeleteFunc(slices.Clone(w.pool.Active), func(node string) bool { return !slices.Contains(bad, node) }))
	switch {
	case w.relaunch != nil || v.Status == 0:
	case alike && bad != nil && !w.chaos && !slices.ContainsFunc(w.faults, fault.fatal) && len(w.pool.Lost) == 0:
		w.fail("the same failed on every node, but %v are blamed", bad)
	case calm && used <= len(w.pool.Spare) && manager.coordinator.attempt.Restart < w.config.MaxRestarts && (used > 0 || len(w.attempts) > 0):
		w.fail("the job ended with spares to go round, and restarts too: %s", describe(v))
	}
}

func (w *world) checkStep(guilty []string, attempts []Attempt) {
	for _, node := range w.pool.Bad {
		// A manager that is killed in the middle of a trial never gets to clear the node that was on trial.
		if !slices.Contains(guilty, node) && !w.stuck && !w.tasks[w.coordinator].killed && (w.relaunch == nil || w.relaunch.Trial == nil) {
			w.fail("%s was found bad, though nothing was wrong with it", node)
		}
	}
	for i, a := range attempts {
		if a.Restart > w.config.MaxRestarts || slices.Contains(attempts[:i], a) {
			w.fail("with %d restarts allowed, the attempts were %v", w.config.MaxRestarts, attempts)
		}
	}
	if slices.ContainsFunc(w.nodes[:w.coordinator], w.isSick) && len(w.attempts) > 0 {
		w.fail("workers started although a check had failed on %s", w.sick)
	}
	if w.relaunch == nil {
		return
	}
	// A signal may be protecting the workers.
	if w.lastWork > w.fencedAt && len(w.signals) == 0 && !w.chaos {
		w.fail("the next step could start at %v, but a worker ran until %v", w.fencedAt, w.lastWork)
	}
	if slices.ContainsFunc(w.pool.Active, func(node string) bool { return slices.Contains(w.pool.Bad, node) }) {
		w.fail("the next step is on %v, although %v are bad", w.pool.Active, w.pool.Bad)
	}
	if !w.chaos && slices.ContainsFunc(w.faulty, func(node string) bool { return slices.Contains(w.pool.Active, node) }) && !slices.ContainsFunc(w.faults, fault.fatal) {
		w.fail("the next step is on %v, although %v have a broken GPU", w.pool.Active, w.faulty)
	}
	if _, final := w.files[file{w.relaunch.Attempt.Runner, -1}]; final && !w.chaos {
		w.fail("the job goes on, but has its last verdict")
	}
}

func TestAHangSpeaksOnlyAgainstANodeThatHasAllItsSuspects(t *testing.T) {
	job := &roster.Job{Nodes: []string{"a", "b"}, Runners: []roster.Runner{{Tasks: []roster.TaskPlan{
		{Processes: []roster.Process{{Role: roster.Worker}}}, {Processes: []roster.Process{{Role: roster.Worker, Index: 1}}},
	}}}}
	c := newCoordinator(&shared{Config: Config{Job: job}})
	for _, hang := range []stall.Hang{{Suspects: []int{1, 0}, Line: 6}, {Suspects: []int{1}}, {Suspects: []int{1}, File: "x.py", Line: 8}} {
		c.findHang(Verdict{Failure: new(c.first(1)), Hang: &hang})
	}
	if want := []policy.Finding{{Kind: policy.Hung, Node: "b", What: "x.py:8"}}; !slices.Equal(c.findings, want) {
		t.Errorf("want %v, got %v", want, c.findings)
	}
}
