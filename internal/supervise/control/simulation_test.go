package control

// Seeded schedules through the real state machines, and what must hold in each.
// A failure names its seed: go test ./internal/supervise/control -run Simulation -v -seed N
// replays it with every event and action.

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var (
	seedFlag      = flag.Uint64("seed", 0, "replay this one schedule")
	schedulesFlag = flag.Uint64("schedules", 100_000, "how many schedules to simulate")
)

// record is what a run leaves to be checked.
type record struct {
	attempts         []Attempt
	told             []telling
	notices          []Notice
	files            map[file]Verdict
	logDirStuckUntil time.Duration
	requeues         int
	relaunch         *Relaunch
	fencedAt         time.Duration // when the next step may start
	lastWork         time.Duration // when a worker last ended, or got KILL
	struckAt         time.Duration
	problem          string
}

type telling struct {
	task    int
	attempt Attempt
	verdict Verdict
	at      time.Duration
}

// A file's restart is -1 for verdict.json.
type file struct{ runner, restart int }

func (w *world) fail(format string, args ...any) {
	if w.problem == "" {
		w.problem = fmt.Sprintf(format, args...)
	}
}

func describe(value any) string {
	text, _ := json.Marshal(value)
	return strings.TrimPrefix(fmt.Sprintf("%T %s", value, text), "control.")
}

func simulate(seed uint64, trace func(string)) *world {
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	s := newScenario(d)
	if d.oneIn(6) {
		return simulateSteps(s, d, trace)
	}
	w := newWorld(s, d, trace)
	w.run()
	if w.checkEnd() {
		w.checkRequeue()
		w.checkStatus()
		w.checkTelling()
		w.checkBlame()
		w.checkRestarts()
		w.checkHangs()
	}
	return w
}

func TestSimulation(t *testing.T) {
	if *seedFlag != 0 {
		w := simulate(*seedFlag, func(line string) { fmt.Println(line) })
		if t.Logf("%+v", *w.scenario); w.problem != "" {
			t.Error(w.problem)
		}
		return
	}
	schedules := *schedulesFlag
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		schedules /= 50 // one schedule has one goroutine, so scripts/test runs the rest without the detector
	}
	defer debug.SetGCPercent(debug.SetGCPercent(1000))
	var seed, failures atomic.Uint64
	var running sync.WaitGroup
	for range runtime.NumCPU() {
		running.Go(func() {
			for s := seed.Add(1); s <= schedules && failures.Load() < 8; s = seed.Add(1) {
				if w := simulate(s, nil); w.problem != "" {
					failures.Add(1)
					t.Errorf("seed %d: %s", s, w.problem)
				}
			}
		})
	}
	running.Wait()
}

func TestASeedReplays(t *testing.T) {
	for seed := range uint64(200) {
		var first, second []string
		simulate(seed, func(line string) { first = append(first, line) })
		simulate(seed, func(line string) { second = append(second, line) })
		if len(first) == 0 || !slices.Equal(first, second) {
			t.Fatalf("seed %d gave %d steps and then %d, or others", seed, len(first), len(second))
		}
	}
}

// Each of these faults was once in the product.
func TestSimulationFindsFaults(t *testing.T) {
	for _, c := range []struct{ name, file, right, wrong, finding string }{
		{"USR1 protects no checkpoint", "stopping.go", "case t.told == await || t.signal.active(c.now):",
			"case !t.signal.signal.IsWarning() && t.signal.active(c.now):", "while it was saving a checkpoint"},
		{"a signal is never forgotten", "signal.go", "if sig == TERM || sig == INT ||", "if true ||", "want the attempts"},
		{"TERM cancels the KILL", "agent.go", "	a.signals++\n", "	a.signals++\n	a.escalate = timer{}\n", "never ended"},
		{"a rank that lost its peer is blamed", "blame.go", "return !e.secondary() })", "return true })", "blames"},
		{"a thawed task has its own say", "loss.go", "a.coordinator.Deputy && loss != Dropped\n", "a.coordinator.Deputy || loss == Dropped\n", "told"},
	} {
		t.Run(c.name, func(t *testing.T) {
			source, err := os.ReadFile(c.file)
			if err != nil || strings.Count(string(source), c.right) != 1 {
				t.Fatalf("%s no longer has %q once: %v", c.file, c.right, err)
			}
			dir := t.TempDir()
			faulty, overlay := filepath.Join(dir, c.file), filepath.Join(dir, "overlay.json")
			_ = os.WriteFile(faulty, []byte(strings.Replace(string(source), c.right, c.wrong, 1)), 0o644)
			_ = os.WriteFile(overlay, fmt.Appendf(nil, `{"Replace": {%q: %q}}`, c.file, faulty), 0o644)
			out, _ := exec.Command("go", "test", "-vet=off", "-overlay", overlay, "-run", "^TestSimulation$", ".").CombinedOutput()
			if !strings.Contains(string(out), c.finding) {
				t.Errorf("want a finding with %q, got %s", c.finding, out)
			}
		})
	}
}

// checkClean holds whenever a task goes on to another attempt, or ends.
func (w *world) checkClean(t *simTask, when string) {
	if t.busy() || t.claimed || t.spawned {
		w.fail("task %d had processes (%t), ports (%t) or descriptors (%t) %s", t.index, t.busy(), t.claimed, t.spawned, when)
	}
}

// checkEnd reports whether the job has ended. If not, it must have said what it waits for.
func (w *world) checkEnd() bool {
	if !slices.ContainsFunc(w.tasks, func(t *simTask) bool { return !t.gone() }) {
		return true
	}
	said := slices.ContainsFunc(w.notices, func(n Notice) bool { return n.Kind == AwaitingWorkers })
	running := slices.ContainsFunc(w.tasks, func(t *simTask) bool {
		return slices.ContainsFunc(t.workers, func(p *simWorker) bool { return !p.ended })
	})
	// A lone worker that never finishes its checkpoint has nobody to be awaited by.
	untouched := !slices.ContainsFunc(w.tasks, func(t *simTask) bool {
		return t.killed || t.severed || slices.ContainsFunc(t.workers, func(p *simWorker) bool { return p.ended })
	})
	if !running || len(w.signals) == 0 || !said && !untouched && !w.waitsByRight() {
		w.fail("the job never ended, and did not say that it waits for a checkpoint")
	}
	return false
}

// waitsByRight is true if only successes have come, after a forgotten signal or before any.
func (w *world) waitsByRight() bool {
	c := w.tasks[w.coordinator].coordinator
	return c.phase == running && !c.run.failed && !c.run.awaiting && !w.tasks[w.coordinator].killed
}

// mustBeSaved is true of the schedules in which nothing else bears on a checkpoint.
func (w *world) mustBeSaved() bool {
	return len(w.signals) == 1 && w.signals[0].at > 150*ms && // else some workers never start
		w.struckAt > w.now && !w.chaos && !w.has(stallTask, blipNode)
}

func (w *world) connected(t *simTask) bool { return t.finished && !t.severed }

func (w *world) checkStatus() {
	coordinator := w.tasks[w.coordinator]
	for _, t := range w.tasks {
		for _, other := range w.tasks[:t.index] {
			if w.connected(t) && w.connected(other) && t.status != other.status && (!coordinator.killed || !w.chaos) {
				w.fail("task %d ended with %d, and task %d with %d", other.index, other.status, t.index, t.status)
			}
		}
	}
}

func (w *world) checkTelling() {
	if w.chaos { // several tasks may each be cut off, or killed as they speak
		return
	}
	// With no file to decide by, each side of a partition is told.
	sides := !w.logDir && w.has(cutNode, cutNodeBarely) || w.has(stickLogDir) && w.has(cutNode, cutNodeBarely, freezeTask)
	for i, a := range w.told {
		for _, b := range w.told[:i] {
			apart := w.config.SeparateLogs && w.nodes[a.task] != w.nodes[b.task] || sides && w.tasks[a.task].severed != w.tasks[b.task].severed
			overtaken := b.task == w.coordinator && (w.tasks[b.task].killed || w.has(freezeTask) && !w.logDir)
			if a.attempt == b.attempt && !apart && !overtaken {
				w.fail("attempt %v was told by task %d and by task %d", a.attempt, b.task, a.task)
			}
		}
		name := file{a.attempt.Runner, -1}
		if a.verdict.Restart {
			name.restart = a.attempt.Restart
		}
		saved, ok := w.files[name]
		if w.logDir && !w.has(stickLogDir, killTask) && !w.config.SeparateLogs && (!ok || describe(saved) != describe(a.verdict)) {
			w.fail("task %d told %s, but the file has %s", a.task, describe(a.verdict), describe(saved))
		}
	}
	for _, t := range w.tasks {
		if t.finished && t.status != 0 && len(w.told) == 0 && (!t.severed || len(w.files) == 0 && w.tasks[w.coordinator].status != 0) {
			w.fail("task %d ended with %d, and nothing was told", t.index, t.status)
		}
		if _, saved := w.files[file{t.attempt.Runner, -1}]; w.connected(t) && w.logDir && !w.has(stickLogDir, killTask) && !saved && len(w.files) == 0 {
			w.fail("no verdict was saved")
		}
	}
}

func (w *world) checkBlame() {
	if w.chaos || len(w.signals) > 0 || w.sick != "" {
		return
	}
	verdicts := slices.Clone(w.told)
	if w.logDir && !w.has(stickLogDir) { // a task that is cut off may guess wrong, but must not get to save it
		verdicts = slices.DeleteFunc(verdicts, func(v telling) bool { return w.tasks[v.task].severed })
		for name, v := range w.files {
			verdicts = append(verdicts, telling{task: w.coordinator, attempt: Attempt{name.runner, name.restart}, verdict: v})
		}
	}
	for _, v := range verdicts {
		if f := v.verdict.Failure; f != nil && f.Name != "the job" && !w.guilty(v) {
			w.fail("task %d blames %s on %s, which %s", v.task, f.Name, f.Node, f.How)
		}
	}
}

func (w *world) guilty(v telling) bool {
	f := v.verdict.Failure
	for attempt, c := range w.bugs {
		if attempt.Runner == v.attempt.Runner && (attempt == v.attempt || v.attempt.Restart < 0) && f.Name == fmt.Sprint("rank ", c.rank) {
			return true
		}
	}
	for _, fault := range w.faults {
		// The two ends of a cut cannot be told apart, unless the coordinator has a third node to look at.
		blind := w.tasks[v.task].severed || w.nodes[len(w.nodes)-1] == "node1"
		switch fault.kind {
		case killTask, freezeTask:
			return f.Index == w.runners[0].Tasks[fault.task].Processes[0].Index
		case cutNode:
			return f.Node == w.nodes[fault.task] || blind
		case cutNodeBarely: // some of the coordinator's connections may survive its own cut
			return f.Node == w.nodes[fault.task] || blind || w.nodes[fault.task] == w.nodes[w.coordinator] || w.has(suspendJob)
		}
	}
	return false
}

func (w *world) checkRequeue() {
	warned := slices.ContainsFunc(w.signals, func(s outsideSignal) bool { return s.signal.IsWarning() })
	told := slices.ContainsFunc(w.told, func(v telling) bool { return v.task == w.coordinator && strings.HasPrefix(v.verdict.Signal, "SIGUSR") })
	switch {
	case w.requeues > 1 || w.requeues == 1 && (!warned || !w.config.Requeue):
		w.fail("the job was requeued %d times, with a warning: %t", w.requeues, warned)
	case w.requeues == 0 && told && w.config.Requeue && w.tasks[w.coordinator].finished:
		w.fail("the job was not requeued")
	}
	if w.sick != "" && len(w.attempts) > 0 && w.pool == nil {
		w.fail("workers started although --before had failed on %s", w.sick)
	}
}

// checkHangs holds where nothing but the trainer goes wrong.
func (w *world) checkHangs() {
	if len(w.faults)+len(w.signals) > 0 {
		return
	}
	timeout := w.config.HangTimeout
	for _, v := range w.told {
		since, hung := w.hung[v.attempt]
		if hung && (v.verdict.Hang == nil || !slices.Equal(v.verdict.Hang.Suspects, []int{w.bugs[v.attempt].rank})) {
			w.fail("rank %d hung, but the verdict is %s", w.bugs[v.attempt].rank, describe(v.verdict))
		}
		if late := v.at - since - timeout; hung && v.verdict.Status == StatusHung && (late < 0 || late > max(timeout/10, 2*time.Second)) {
			w.fail("a hang was told %v after it was due", late)
		}
		if hung && timeout > warnAfter && !w.timesOut && !slices.ContainsFunc(w.notices, func(n Notice) bool { return n.Kind == Hung }) {
			w.fail("a hang of over five minutes got no warning")
		}
	}
}

// checkRestarts compares the attempts with those that the bugs call for, where
// no machine fails and any signal is survived and forgotten in time.
func (w *world) checkRestarts() {
	for _, sig := range w.signals {
		forgotten := sig.at + max(10*w.config.Grace, time.Second) + 100*ms
		if w.habit != survives || sig.signal == TERM || sig.signal == INT || sig.at < 150*ms || forgotten > min(w.struckAt, w.length) ||
			w.has(stallTask, blipNode) {
			return
		}
	}
	if w.chaos || w.sick != "" || w.config.Requeue && len(w.signals) > 0 || slices.ContainsFunc(w.faults, fault.fatal) {
		return
	}
	var want []Attempt
	succeeds := true
	for next := (Attempt{}); succeeds && next.Runner < len(w.runners); {
		want = append(want, next)
		if _, buggy := w.bugs[next]; !buggy {
			next = Attempt{Runner: next.Runner + 1}
		} else if next.Restart++; next.Restart > w.config.MaxRestarts || w.mpi {
			succeeds = false
		}
	}
	if !slices.Equal(w.attempts, want) || succeeds != (w.tasks[0].status == 0) {
		w.fail("want the attempts %v and success %t, got %v and status %d", want, succeeds, w.attempts, w.tasks[0].status)
	}
	warned := slices.ContainsFunc(w.notices, func(n Notice) bool { return n.Kind == Warning })
	if warned != (want[len(want)-1].Runner == 1) {
		w.fail("the second runner's warning was printed: %t", warned)
	}
}
