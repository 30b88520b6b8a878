// Ranks that are started below a worker, by mp.spawn, torchrun or a script. They wait by spinning, as
// any rank does, which in a mere child process would count as work. So each has a history of its own,
// and is judged in the worker's place, under the worker's name.

package stall

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// helperPaths are in the stacks of processes that work for a rank, and are none.
var helperPaths = []string{"/torch/utils/data/_utils/worker.py", "/multiprocessing/pool.py", "/concurrent/futures/process.py"}

const forkServerPath = "/multiprocessing/forkserver.py"

// A family is a sample's processes, by parent.
type family map[int][]Process

// ranksBelow returns a sample for each such rank, and the processes that belong to none. Ranks run one
// script. A second program beside the trainer, such as an evaluator, is no rank.
func (s Sample) ranksBelow() (ranks []Sample, rest []Process) {
	if len(s.Processes) < 2 {
		return nil, nil
	}
	f := family{}
	root := s.trainer()
	for _, p := range s.Processes {
		f[p.Parent] = append(f[p.Parent], p)
	}
	for _, p := range slices.Backward(s.Processes) { // wrappers come before what they started
		if p.PID == root.Parent {
			root = p
		}
	}
	found := f.ranksFrom(root, Process{})
	if len(found) == 0 {
		return nil, nil
	}
	model := found[max(0, slices.IndexFunc(found, func(p Process) bool { return p.PID == s.trainer().PID }))]
	found = slices.DeleteFunc(found, func(p Process) bool { return p.script() != model.script() })
	if len(found) == 1 && !Launches(s.trainer().Main.Stack) {
		return nil, nil
	}
	taken := map[int]bool{}
	for _, p := range found {
		ranks = append(ranks, Sample{Processes: f.withDescendants(p)})
		for _, member := range ranks[len(ranks)-1].Processes {
			taken[member.PID] = true
		}
	}
	// A launcher may host the store, whose traffic never stops.
	return ranks, slices.DeleteFunc(slices.Clone(s.Processes), func(p Process) bool { return taken[p.PID] || Launches(p.Main.Stack) })
}

// ranksFrom returns the outermost processes that could be ranks, and do more than wait for others that could.
func (f family) ranksFrom(p, parent Process) (below []Process) {
	for _, child := range f[p.PID] {
		below = append(below, f.ranksFrom(child, p)...)
	}
	if !p.couldBeRank(parent) || Launches(p.Main.Stack) || len(below) > 1 && p.joinsChildren() {
		return below
	}
	return []Process{p}
}

func (f family) withDescendants(p Process) []Process {
	all := []Process{p}
	for i := 0; i < len(all); i++ {
		all = append(all, f[all[i].PID]...)
	}
	return all
}

// couldBeRank leaves out what a rank forks, since CUDA does not work in a copy of a process that has used it.
func (p Process) couldBeRank(parent Process) bool {
	byForkServer := passesThrough(parent.Main.Stack, forkServerPath) && parent.script() == ""
	loadedCUDAItself := p.GPU && !parent.GPU
	fresh := !p.Forked || loadedCUDAItself || byForkServer || Launches(parent.Main.Stack)
	helps := slices.ContainsFunc(helperPaths, func(path string) bool { return passesThrough(p.Main.Stack, path) })
	return (p.Framework || p.GPU) && fresh && !helps && p.script() != ""
}

func (p Process) joinsChildren() bool {
	entry, wait := blockedAt(p.Main.Stack)
	return p.Main.Call == "wait" || wait == Child && p.Main.Stack[entry].Function == "join"
}

// script returns the file of a process's outermost call, leaving out the framework and the standard library.
func (p Process) script() string {
	for _, f := range slices.Backward(sinceFork(p.Main.Stack)) {
		if f.telling() {
			return f.File
		}
	}
	return ""
}

// below follows the ranks below one worker.
type below struct {
	ranks map[int]*History // by pid
	rest  Process          // the totals of the other processes
	// When a rank last came or went, or the other processes last worked.
	changed time.Duration
}

func (b *below) add(now, elapsed time.Duration, rank Rank, s Sample) {
	samples, rest := s.ranksBelow()
	before := *b
	b.ranks, b.rest = nil, total(rest)
	if samples == nil {
		return
	}
	b.ranks = map[int]*History{}
	for _, sample := range samples {
		h := before.ranks[sample.trainer().PID]
		if h == nil {
			h, b.changed = &History{Rank: rank}, now
		}
		h.add(now, sample)
		b.ranks[sample.trainer().PID] = h
	}
	c := change{elapsed: elapsed}
	if len(b.ranks) != len(before.ranks) || c.busy(b.rest.CPU-before.rest.CPU) || c.exceeds(before.rest.Bytes, b.rest.Bytes, busyByteRate) {
		b.changed = now
	}
}

// addTo makes a worker as still as the least still of its ranks.
func (b *below) addTo(worker *Summary, now time.Duration) {
	for i, pid := range slices.Sorted(maps.Keys(b.ranks)) {
		s := b.ranks[pid].Summary().ActiveWithin(now - b.changed)
		s.Child = b.name(pid)
		s.Detail = "in its " + s.Child + "; " + s.Detail
		if i == 0 {
			worker.Still, worker.NoData, worker.Idle = s.Still, s.NoData, s.Idle
		}
		worker.Still, worker.NoData, worker.Idle = min(worker.Still, s.Still), min(worker.NoData, s.NoData), min(worker.Idle, s.Idle)
		worker.GPU, worker.Children = worker.GPU || s.GPU, append(worker.Children, s)
	}
}

// name gives a child's own rank if its launcher has set one. The children of mp.spawn all inherit their parent's.
func (b *below) name(pid int) string {
	name, rank := fmt.Sprint("child process ", pid), b.ranks[pid].last.trainer().Rank
	for _, sibling := range b.ranks {
		if rank != "" && sibling.last.trainer().Rank != rank {
			return name + " (RANK=" + rank + ")"
		}
	}
	return name
}

// Expand puts the ranks that were started below a worker in that worker's place.
func Expand(workers []Summary) (ranks []Summary) {
	for _, worker := range workers {
		if worker.Children == nil {
			ranks = append(ranks, worker)
		}
		for _, s := range worker.Children {
			s.Output = worker.Output
			ranks = append(ranks, s)
		}
	}
	return ranks
}

// Key tells a rank from every other, even from those below the same worker.
func (s Summary) Key() string {
	return s.Name + s.Child
}

func (s Summary) isChild() bool { return s.Child != "" }

func (s Summary) is(other Summary) bool { return s.Key() == other.Key() }
