// Package inspect looks at running processes: /proc, and the stacks of CPython
// 3.9 to 3.15. It never stops, signals or writes to a process, and holds no
// descriptor between calls.
package inspect

import (
	"errors"
	"os"
	"slices"
	"sync/atomic"

	"github.com/rankshim/rankshim/internal/hang/stall"
	"github.com/rankshim/rankshim/internal/sys/kernelfs"
)

// A Reader samples one worker, and caches what it has learnt of its processes.
type Reader struct {
	pid     int
	reading atomic.Bool

	processes map[int]*process
	trainer   *process
	position  uint64 // the trainer's, in the last sample
}

// NewReader does no work, and cannot fail.
func NewReader(pid int) *Reader { return &Reader{pid: pid} }

// Sample reads the worker. A trainer that has moved since the last sample is
// healthy, so if mayBeBrief its threads and descendants are left out.
//
// Reading memory can block, as on a page of a dead file system. While an earlier
// call is still blocked, Sample returns what /proc alone says.
func (r *Reader) Sample(mayBeBrief bool) stall.Sample {
	if !r.reading.CompareAndSwap(false, true) {
		var s stall.Sample
		for _, member := range family(r.pid) {
			p := readProcess(member)
			p.NoStacks = "reading its memory blocks"
			s.Processes = append(s.Processes, p)
		}
		return s
	}
	defer r.reading.Store(false)
	if mayBeBrief {
		p, moved := r.glance()
		if moved {
			return stall.Sample{Processes: []stall.Process{p}, Brief: true}
		}
	}
	return r.readAll()
}

// glance reads the trainer's main thread. Until a process has loaded a framework,
// it may be only a wrapper, and the search for the trainer has to go on.
func (r *Reader) glance() (p stall.Process, moved bool) {
	if r.trainer == nil || !r.trainer.libs.framework {
		return p, false
	}
	p = r.readTrainer()
	before := r.position
	r.position = stall.Position(p.Main.Stack)
	return p, len(p.Main.Stack) > 0 && r.position != before && !stall.Launches(p.Main.Stack)
}

// readTrainer returns nothing if that process has ended, or is now another program.
func (r *Reader) readTrainer() (p stall.Process) {
	if s, ok := readStat(kernelfs.Dir(r.trainer.pid)); ok && s.program() == r.trainer.program {
		p = readProcess(s)
		r.trainer.readMain(&p)
	}
	return p
}

func (r *Reader) readAll() stall.Sample {
	var all []stall.Process
	seen := map[int]*process{}
	best, bestFit := 0, 0
	for i, s := range family(r.pid) {
		p := r.processes[s.ID]
		if p == nil || p.program != s.program() {
			p = newProcess(s)
		}
		seen[s.ID] = p
		out := readProcess(s)
		p.refresh(s)
		out.Threads = p.readOthers(p.readMain(&out))
		all = append(all, out)
		if fit := p.fit(); fit > bestFit {
			best, bestFit = i, fit
		}
	}
	r.processes, r.trainer = seen, nil
	if len(all) == 0 {
		return stall.Sample{}
	}
	trainer := all[best]
	r.trainer, r.position = seen[trainer.PID], stall.Position(trainer.Main.Stack)
	return stall.Sample{Processes: slices.Insert(slices.Delete(all, best, best+1), 0, trainer)}
}

// The trainer is the outermost process that fits best.
const (
	fitsNothing = iota
	fitsPython  // or may be: it cannot be read
	fitsFramework
)

func (p *process) fit() int {
	switch {
	case p.libs.framework:
		return fitsFramework
	case errors.Is(p.why, errNotPython):
		return fitsNothing
	}
	return fitsPython
}

// family lists a process and its descendants, parents first.
func family(root int) (members []stat) {
	childrenOf := children
	if _, err := os.Stat("/proc/thread-self/children"); err != nil {
		childrenOf = childrenByScan()
	}
	for queue := []int{root}; len(queue) > 0 && len(members) < maxProcesses; queue = queue[1:] {
		s, ok := readStat(kernelfs.Dir(queue[0]))
		if ok && (s.State() != "Z" || s.threads() > 1 || queue[0] == root) {
			members = append(members, s)
			queue = append(queue, childrenOf(s)...)
		}
	}
	return members
}
