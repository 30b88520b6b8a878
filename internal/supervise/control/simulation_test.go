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

	"github.com/rankshim/rankshim/internal/testing/tier"
)

var (
	seedFlag      = flag.Uint64("seed", 0, "replay this one schedule")
	schedulesFlag = flag.Uint64("schedules", 100_000, "how many schedules to simulate")
	untilFlag     = flag.String("until", "", "stop at the first finding with this text")
)

// record is what a run leaves to be checked.
type record struct {
	attempts           []Attempt
	told               []telling
	notices            []Notice
	files              map[file]Verdict
	logDirStuckUntil   time.Duration
	toSave             []*Exit
	records            []Record
	warned             []*simTask // the coordinator or its deputy, if it had a warning while its workers ran
	requeues           int
	checked            map[string]Attempt // by node, the last that --health-check has passed for
	found              map[Attempt]bool   // --checkpoint was sought for it
	faulty             []string           // nodes whose driver has told of a broken GPU
	silence, cancelled bool
	// frozenOut says that the deputy gave up on the coordinator before that had its last verdict.
	frozenOut bool
	relaunch  *Relaunch
	fencedAt  time.Duration // when the next step may start
	lastWork  time.Duration // when a worker last ended, or got KILL
	struckAt  time.Duration
	problem   string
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
	switch d.IntN(12) {
	case 0, 1, 2:
		return simulateSteps(s, d, trace)
	case 3:
		s.makeExec(d)
	}
	w := newWorld(s, d, trace)
	if w.run(); w.checkEnd() {
		if w.checkExec(); !slices.ContainsFunc(w.tasks, func(t *simTask) bool { return t.execed }) {
			w.checkJob()
			w.checkRestarts()
			w.checkPatience()
		}
	}
	return w
}

// checkJob holds for a job, and for each step of one that has spares.
func (w *world) checkJob() {
	w.checkRequeue()
	w.checkCancel()
	w.checkStatus()
	w.checkRecord()
	w.checkTelling()
	w.checkBlame()
	w.checkHangs()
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
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) || testing.Short() {
		schedules /= 50 // one schedule has one goroutine, so scripts/test runs the rest without the detector
	}
	defer debug.SetGCPercent(debug.SetGCPercent(1000))
	var seed, failures atomic.Uint64
	seed.Store((tier.Seed() - 1) * schedules)
	last := seed.Load() + schedules
	var running sync.WaitGroup
	for range runtime.NumCPU() {
		running.Go(func() {
			for s := seed.Add(1); s <= last && failures.Load() < 8; s = seed.Add(1) {
				if w := simulate(s, nil); w.problem != "" {
					if failures.Add(1); *untilFlag != "" && strings.Contains(w.problem, *untilFlag) {
						seed.Store(last)
					}
					t.Errorf("seed %d: %s", s, w.problem)
				}
			}
		})
	}
	running.Wait()
}

// These schedules are too rare for the usual seeds to have their like.
func TestRareSchedules(t *testing.T) {
	for name, seed := range map[string]uint64{
		"a node is cut off just before it hears that the job has succeeded": 53126464402608,
		"the deputy is cut off just before it hears of the start":           783624,
		"a task thaws on a node whose GPU has broken since the start":       610250,
		"HUP follows an INT that only one task has had":                     1222752,
		"the coordinator is killed before its deputy has had the warning":   1384390,
		"the guard of a frozen supervisor kills a worker that cannot die":   53126464476381,
	} {
		if w := simulate(seed, nil); w.problem != "" {
			t.Errorf("%s: %s", name, w.problem)
		}
	}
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

// Each of these faults was once in the product, or once got past these checks.
// Every tier sees to it that each can still be planted.
func TestSimulationFindsFaults(t *testing.T) {
	t.Setenv("RANKSHIM_TEST_SEED", "1") // the schedules that are known to find them
	for _, c := range []struct{ name, file, right, wrong, finding string }{
		{"USR1 protects no checkpoint", "stopping.go", "case t.told == await || t.signal.active(c.now):",
			"case !t.signal.signal.IsWarning() && t.signal.active(c.now):", "while it was saving a checkpoint"},
		{"a signal is never forgotten", "signal.go", "if sig.endsJob() ||", "if true ||", "want the attempts"},
		{"TERM cancels the KILL", "supervisor.go", "	s.signals++\n", "	s.signals++\n	s.escalate = timer{}\n", "never ended"},
		{"a rank that lost its peer is blamed", "blame.go", "return !e.secondary() })", "return true })", "blames"},
		{"a thawed coordinator has its own say", "coordinator.go", "c.now + thawTime, len(c.tasks) > 1", "c.now + thawTime, false", "after it had been given up"},
		{"TERM to one task is not passed on", "stopping.go", "r.relay.fires(c.now) ||", "r.relay.fires(c.now) && false ||", "never had it"},
		{"a node is never replaced", "../policy/next.go", "case r.HungAtExit:", "case r.HungAtExit || nodes.bad != nil:", "with spares to go round"},
		{"a lost node is never condemned", "loss.go", "c.find(policy.Lost,", "c.find(policy.Dropped,", "is still in use"},
		{"a task that has dropped a frozen coordinator is blamed", "loss.go", "else if c.tasks[first].loss == Dropped {", "else if false {", "blames"},
		{"no verdict after a successful restart", "end.go", "	s.end.saving = true\n",
			"	if a.Attempt.Restart > 0 && a.Verdict.Status == 0 { return }\n	s.end.saving = true\n", "verdict.json"},
		{"a broken GPU is ignored", "gpus.go", `if e.Fault != "" {`, "if false {", "broken"},
		{"silence ends a job that moves", "silence.go", "case !s.patient ||", "case true ||", "though its workers made progress"},
		{"a frozen supervisor's workers run on", "silence.go", "return t.Managed &&", "return false &&", "a worker ran until"},
		{"a restart does not wait for GPU memory", "cleanup.go", "case s.awaitsMemory():", "case false:", "memory was free"},
		{"a vanished checkpoint is no obstacle", "../policy/resume.go", `len(usable) == 0 && s.From.Path != ""`, "false", "from the beginning"},
		{"a cut checkpoint takes every restart", "../policy/next.go", "		past.Resuming.failed(nodes)\n", "", "third in a row"},
		{"exec despite a signal", "supervisor.go", "s.Exec && sig != 0", "s.Exec && false", "became its trainer after"},
	} {
		t.Run(c.name, func(t *testing.T) {
			source, err := os.ReadFile(c.file)
			if err != nil || strings.Count(string(source), c.right) != 1 {
				t.Fatalf("%s no longer has %q once: %v", c.file, c.right, err)
			}
			tier.OnlyInAll(t)
			dir := t.TempDir()
			faulty, overlay := filepath.Join(dir, "faulty.go"), filepath.Join(dir, "overlay.json")
			_ = os.WriteFile(faulty, []byte(strings.Replace(string(source), c.right, c.wrong, 1)), 0o644)
			_ = os.WriteFile(overlay, fmt.Appendf(nil, `{"Replace": {%q: %q}}`, c.file, faulty), 0o644)
			out, _ := exec.Command("go", "test", "-vet=off", "-overlay", overlay, "-run", "^TestSimulation$", ".", "-until", c.finding).CombinedOutput()
			if !strings.Contains(string(out), c.finding) {
				t.Errorf("want a finding with %q, got %s", c.finding, out)
			}
		})
	}
}
