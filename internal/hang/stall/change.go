// What happened between two samples of one rank.

package stall

import (
	"slices"
	"time"
)

// A change is two samples in a row.
type change struct {
	before, after Sample
	elapsed       time.Duration
}

func (c change) moved(wait Wait) bool {
	if !c.before.readable() || !c.after.readable() {
		return c.anyActivity()
	}
	old, now := c.before.trainer(), c.after.trainer()
	// A thread that has not run has not moved, whatever others did to its memory.
	if now.Main.Ran != 0 && now.Main.Ran == old.Main.Ran && now.Main.State != "R" {
		return false
	}
	// Other threads assign globals too, and a wait for a loader wakes to poll.
	return Position(old.Main.Stack) != Position(now.Main.Stack) || wait != Loader && old.Main.Globals != now.Main.Globals
}

// anyActivity is for a trainer without stacks, whose least sign of life must count.
func (c change) anyActivity() bool {
	if len(c.before.Processes) != len(c.after.Processes) {
		return true
	}
	for i, now := range c.after.Processes {
		old := c.before.Processes[i]
		if old.PID != now.PID || old.CPU != now.CPU || old.Bytes != now.Bytes || old.Faults != now.Faults ||
			old.Main.Ran != now.Main.Ran || now.Main.State == "R" {
			return true
		}
	}
	return false
}

func (c change) exceeds(old, now uint64, perSecond float64) bool {
	return now > old && float64(now-old) > perSecond*max(c.elapsed.Seconds(), 0.5)
}

// used returns the CPU time, bytes and faults that may be the trainer's work.
func (c change) used() Process {
	old, now := c.before.trainer(), c.after.trainer()
	used := Process{CPU: now.CPU - old.CPU, Bytes: growth(old.Bytes, now.Bytes), Faults: growth(old.Faults, now.Faults)}
	unknown := func(t Thread) bool { return t.Ran == 0 }
	if !old.GPU || !now.GPU || c.before.Brief || now.NoStacks != "" || slices.ContainsFunc(now.threads(), unknown) {
		return used
	}
	used.CPU, used.Bytes = 0, growth(old.Stored, now.Stored)
	earlier := old.threadsByID()
	for _, t := range now.threads() {
		used.CPU += growth(earlier[t.ID].Ran, t.Ran)
		used.Bytes += growth(earlier[t.ID].Bytes, t.Bytes)
	}
	return used
}

func growth[T uint64 | time.Duration](old, now T) T { return max(old, now) - old }

func (p Process) threads() []Thread { return slices.Concat([]Thread{p.Main}, p.Threads) }

func (p Process) threadsByID() map[int]Thread {
	byID := map[int]Thread{}
	for _, t := range p.threads() {
		byID[t.ID] = t
	}
	return byID
}

func (c change) busy(cpu time.Duration) bool {
	return float64(cpu-cpuRounding) > busyShare*float64(c.elapsed)
}

// keptRunning counts a trainer that wants a core and gets little of one.
func (c change) keptRunning() bool {
	return c.before.trainer().Main.State == "R" && c.after.trainer().Main.State == "R"
}

func (c change) computedInUserMode() bool {
	old, now := c.before.trainer(), c.after.trainer()
	return c.busy(now.CPU-old.CPU) && 10*(now.Kernel-old.Kernel) < now.CPU-old.CPU
}

// descendantsWorked counts their stacks only if the trainer waits for them,
// because trackers have processes too.
func (c change) descendantsWorked(wait Wait) bool {
	if c.before.Brief || c.after.Brief {
		return true // nothing is known of them
	}
	old, now := total(c.before.Processes[1:]), total(c.after.Processes[1:])
	if c.busy(now.CPU-old.CPU) || c.exceeds(old.Bytes, now.Bytes, busyByteRate) {
		return true
	}
	earlier := make(map[int]Process, len(c.before.Processes))
	for _, p := range c.before.Processes {
		earlier[p.PID] = p
	}
	forChild := wait == Child || c.after.trainer().Main.Call == "wait"
	for _, p := range c.after.Processes[1:] {
		was, known := earlier[p.PID]
		awaited := forChild || wait == Loader && passesThrough(p.Main.Stack, loaderPath)
		if was.Main.State == "R" && p.Main.State == "R" || awaited && (!known || progressed(was.Main, p.Main)) {
			return true
		}
	}
	return false
}

func progressed(old, now Thread) bool {
	if len(old.Stack) == 0 || len(now.Stack) == 0 {
		return old.Ran != now.Ran
	}
	return Position(old.Stack) != Position(now.Stack) || old.Globals != now.Globals
}

func total(processes []Process) (sum Process) {
	for _, p := range processes {
		sum.CPU += p.CPU
		sum.Bytes += p.Bytes
	}
	return sum
}

func (c change) share() float64 {
	used := c.after.trainer().CPU - c.before.trainer().CPU
	if !c.before.Brief && !c.after.Brief {
		used = total(c.after.Processes).CPU - total(c.before.Processes).CPU
	}
	return float64(max(0, used)*100/c.elapsed) / 100
}

func (c change) wakeUps(earlier map[int]time.Duration, now time.Duration) map[int]time.Duration {
	old, woke := c.before.trainer().threadsByID(), map[int]time.Duration{}
	for _, t := range c.after.trainer().threads() {
		woke[t.ID] = now
		if at, known := earlier[t.ID]; known && old[t.ID].Ran == t.Ran {
			woke[t.ID] = at
		}
	}
	return woke
}
