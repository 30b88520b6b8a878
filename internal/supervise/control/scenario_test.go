package control

// What one seed stands for: a job, how its trainer behaves, and what goes wrong.

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/rankshim/rankshim/internal/start/roster"
	"github.com/rankshim/rankshim/internal/supervise/policy"
)

const ms = time.Millisecond

// A bug is how one worker brings an attempt down.
type bug int

const (
	raises       bug = iota // prints a traceback, and exits 1
	raisesSlowly            // closes its sockets first, and has a long exit hook
	exitsSlowly             // the same with no traceback, and status 7
	segfaults
	leavesEarly // exits 0
	hangs
	bugs
)

// A habit is what workers do about a signal from outside.
type habit int

const (
	dies habit = iota
	survives
	saves        // rank 0 takes its time over a checkpoint, and the others exit 99
	savesQuietly // the same, but the others exit 0
	savesForever
	habits
)

// A fault is what happens to the machines.
type faultKind int

const (
	killTask faultKind = iota
	freezeTask
	cutNode
	cutNodeBarely // for so little over the timeout that only one end gives up
	stallTask     // these are survived
	blipNode
	suspendJob
	stickOutput
	stickLogDir
)

type fault struct {
	kind faultKind
	at   time.Duration
	span time.Duration
	task int
}

func (f fault) fatal() bool { return f.kind <= cutNodeBarely }

type outsideSignal struct {
	signal Signal
	at     time.Duration
	task   int  // or Everybody
	step   bool // it goes to every process, as from Slurm
}

type scenario struct {
	nodes       []string // by task
	runners     []roster.Runner
	coordinator int
	config      Config
	logDir      bool

	length    time.Duration // of a healthy attempt
	bugs      map[Attempt]culprit
	blocked   bool // peers of a dead rank block, as under NCCL, and do not fail
	timesOut  bool // ranks that wait give up in the end
	habit     habit
	deaf      int  // one in so many workers ignores our TERM; 0 for none
	stuck     bool // and some of those survive KILL
	leftovers bool
	mpi       bool

	// What lasts across steps of the checkpoints.
	disk           []policy.Checkpoint // oldest first
	saves          int
	folderVanishes bool // after the first attempt
	resumed        []resumption
	passedOver     string

	sick    string        // the node on which --before or --health-check fails, or everywhere
	badGPU  string        // the node whose GPU a bug breaks, or everywhere
	frees   time.Duration // how long a driver takes to free a worker's memory
	pool    *policy.Past
	faults  []fault
	signals []outsideSignal
	chaos   bool // so much goes wrong that there is no one cause
}

type culprit struct {
	rank int
	bug  bug
	at   time.Duration // after its start
}

type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return n > 0 && d.IntN(n) == 0 }

func (d dice) between(low, high time.Duration) time.Duration {
	return low + time.Duration(d.Int64N(int64(high-low)+1))
}

// anyScale is as likely to be milliseconds as seconds.
func (d dice) anyScale(high time.Duration) time.Duration { return d.between(0, high>>d.IntN(12)) }

func newScenario(d dice) *scenario {
	s := &scenario{length: d.between(time.Second, 40*time.Second), logDir: d.oneIn(2), bugs: map[Attempt]culprit{}}
	s.config = Config{
		Grace: []time.Duration{0, 300 * ms, time.Second, 3 * time.Second}[d.IntN(4)], NodeTimeout: d.between(2, 8) * 4 * time.Second,
		MaxRestarts: d.IntN(3), InSlurm: true, SeparateLogs: d.oneIn(8),
	}
	s.config.Patient, s.config.Fence = d.oneIn(3), 1100*ms // two ends find a silence up to a second apart
	s.config.OwnsStep, s.config.Wrapped = !s.config.SeparateLogs && !d.oneIn(3), d.oneIn(3)
	world := s.shape(d)
	s.blocked, s.habit, s.leftovers, s.mpi = d.oneIn(3), habit(d.IntN(int(habits))), d.oneIn(4), d.oneIn(20)
	if d.oneIn(4) {
		s.deaf, s.stuck = 1+d.IntN(3), d.oneIn(4)
	}
	if d.oneIn(3) {
		s.config.HangTimeout = []time.Duration{5 * time.Second, 30 * time.Second, 6 * time.Minute}[d.IntN(3)]
	}
	s.config.Requeue, s.config.Before, s.config.Timeout = d.oneIn(5), d.oneIn(8), time.Minute
	s.config.HealthCheck, s.config.Checkpoint = d.oneIn(8), d.oneIn(4)
	if s.config.Checkpoint {
		for range d.IntN(4) {
			s.saveCheckpoint()
		}
		s.folderVanishes = d.oneIn(10)
	}
	if d.oneIn(8) {
		s.config.SaveSignal, s.frees = TERM, d.anyScale(2*memoryLimit)
	}
	if (s.config.Before || s.config.HealthCheck) && d.oneIn(4) {
		s.sick = []string{s.nodes[d.IntN(len(s.nodes))], everywhere}[d.IntN(4)/3]
	}
	s.timesOut, s.chaos = d.oneIn(3), d.oneIn(5)
	kind := d.IntN(4)
	if kind <= 1 || s.chaos {
		s.addBugs(d, world)
		if s.sick == "" && d.oneIn(4) {
			s.badGPU = []string{s.nodes[d.IntN(len(s.nodes))], everywhere}[d.IntN(4)/3]
		}
	}
	if kind == 1 || kind == 2 && !s.chaos {
		s.addSignals(d)
	}
	for range 2 {
		if d.oneIn(3) {
			s.addFault(d, stallTask+faultKind(d.IntN(5)))
		}
	}
	for i := 0; i == 0 && kind == 3 || s.chaos && i < 3 && d.oneIn(2); i++ {
		s.addFault(d, faultKind(d.IntN(4)))
	}
	if s.chaos && d.oneIn(2) || kind == 3 && !s.chaos && d.oneIn(3) {
		s.addSignals(d)
	}
	return s
}

// shape lays out 1 to 64 nodes, mostly few, and returns the world size.
func (s *scenario) shape(d dice) (world int) {
	count := 1 + d.IntN(4)
	if d.oneIn(40) {
		count = 1 + d.IntN(64)
	}
	tasksPerNode, workers := 1+d.IntN(4)/3, 1+d.IntN(3)
	var tasks []roster.TaskPlan
	for task := range count * tasksPerNode {
		s.nodes = append(s.nodes, fmt.Sprint("node", task/tasksPerNode))
		var p roster.TaskPlan
		for range workers {
			p.Processes = append(p.Processes, roster.Process{Role: roster.Worker, Index: world})
			world++
		}
		tasks = append(tasks, p)
	}
	if d.oneIn(6) {
		last := &tasks[len(tasks)-1]
		last.Processes = append(last.Processes, roster.Process{Role: roster.Server, Serves: true})
	}
	s.runners = []roster.Runner{{Tasks: tasks}}
	if d.oneIn(6) {
		s.runners = append(s.runners, roster.Runner{Tasks: tasks, Warnings: []string{"of the second runner"}})
	}
	s.coordinator = d.IntN(len(tasks)) * d.IntN(2)
	return world
}

func (s *scenario) addBugs(d dice, world int) {
	for runner := range s.runners {
		for restart := range d.IntN(4) {
			c := culprit{rank: d.IntN(world), bug: bug(d.IntN(int(bugs))), at: d.anyScale(s.length / 2)}
			// A hang must be ended by us, or by a collective's timeout.
			hang, ended := c.bug == hangs || c.bug == leavesEarly && s.blocked, s.config.HangTimeout > 0 || s.timesOut && world > 1
			if c.bug == leavesEarly && world == 1 || hang && !ended {
				c.bug = raises
			}
			s.bugs[Attempt{runner, restart}] = c
		}
	}
}

func (s *scenario) addSignals(d dice) {
	at := d.anyScale(2 * s.length)
	for range 1 + d.IntN(5)/3 {
		sig := outsideSignal{signal: []Signal{TERM, INT, INT, HUP, QUIT, USR1, USR2}[d.IntN(7)], at: at, task: Everybody, step: d.oneIn(2)}
		if !sig.step && d.oneIn(3) {
			sig.task = d.IntN(len(s.nodes))
		}
		s.signals = append(s.signals, sig)
		at += 200*ms + d.anyScale(s.length)
	}
}

func (s *scenario) addFault(d dice, kind faultKind) {
	f := fault{kind: kind, at: d.anyScale(2 * s.length), task: d.IntN(len(s.nodes))}
	if d.oneIn(3) {
		f.task = s.coordinator
	}
	timeout := s.config.NodeTimeout
	switch kind {
	case freezeTask, cutNode:
		f.span = timeout + 2*time.Second + d.anyScale(2*timeout)
	case cutNodeBarely:
		f.span = timeout + 1500*ms
	case stallTask, blipNode:
		f.span = d.anyScale(timeout / 2)
	default:
		f.span = d.anyScale(20 * timeout)
	}
	s.faults = append(s.faults, f)
}

const everywhere = "every node"

func (s *scenario) isSick(node string) bool { return s.sick == node || s.sick == everywhere }

// hasBadGPU is true of one node, or of the only one. If all are alike, none is to blame.
func (s *scenario) hasBadGPU(node string) bool {
	return s.badGPU == node || s.badGPU == everywhere && s.nodes[0] == s.nodes[len(s.runners[0].Tasks)-1-s.managers()]
}

func (s *scenario) managers() int {
	if s.pool != nil {
		return 1
	}
	return 0
}

func (s *scenario) has(kinds ...faultKind) bool {
	for _, f := range s.faults {
		for _, kind := range kinds {
			if f.kind == kind {
				return true
			}
		}
	}
	return false
}

// makeExec leaves only what comes before the exec, and aims the faults at that.
func (s *scenario) makeExec(d dice) {
	s.config.Exec, s.config.Requeue, s.config.MaxRestarts, s.logDir, s.runners, s.bugs = true, false, 0, false, s.runners[:1], nil
	for i := range s.faults {
		s.faults[i].at = d.anyScale(100 * ms)
	}
	for i := range s.signals {
		s.signals[i].at = d.anyScale(100 * ms)
	}
}
