// One rank over time. Output, small I/O and other threads' stacks are no sign of
// progress, since a tracker thread keeps all three going in a hang.

package stall

import "time"

// Below these rates a second, a rank's threads are taken to be reporting, not working.
const (
	busyShare     = 0.05
	busyByteRate  = 32 << 10
	busyFaultRate = 200

	// CPU time comes in ticks of 10 ms, and user and system time are rounded apart.
	cpuRounding = 20 * time.Millisecond
)

// A History follows one rank. Set Rank, and add samples in the order of time.
// It keeps one sample, whatever the window.
type History struct {
	Rank Rank

	last    Sample
	at      time.Duration
	skipped bool // the sample before had lost its stacks, and was left out
	cpu     float64
	frozen  bool
	waited  time.Duration

	// When it was last seen to do so.
	moved, movedData, usedCPU, paused time.Duration
	// When each of the trainer's other threads last ran, by id.
	woke map[int]time.Duration
}

// Reset forgets the past, as after a suspension.
func (h *History) Reset() { *h = History{Rank: h.Rank} }

// Last returns the latest sample, which has all the stacks unless it is Brief.
func (h *History) Last() Sample { return h.last }

// Add records a sample taken at the time now.
func (h *History) Add(now time.Duration, s Sample) {
	// One failed read says nothing. After two, /proc alone decides.
	if !h.skipped && h.last.readable() && !s.readable() {
		h.skipped = true
		return
	}
	before, elapsed := h.last, now-h.at
	h.last, h.at, h.skipped = s, now, false
	if len(before.Processes) == 0 || len(s.Processes) == 0 {
		h.moved, h.movedData, h.usedCPU, h.paused = now, now, now, now
		h.cpu, h.frozen, h.woke = 0, false, nil
		return
	}
	c := change{before, s, max(elapsed, time.Millisecond)}
	_, wait := blockedAt(s.trainer().Main.Stack)
	forOthers := wait == Collective || wait == Device
	moved := !h.Rank.Serves && c.moved(wait)
	// What a waiting rank's loader does is no progress of the job.
	movedData := moved || c.movedData() || !forOthers && c.descendantsWorked(wait)
	if moved {
		h.moved = now
	}
	if movedData {
		h.movedData = now
	}
	if movedData || c.computed(before.trainer(), s.trainer()) {
		h.usedCPU = now
	}
	if forOthers || !movedData {
		h.paused = now
	}
	if forOthers {
		h.waited = now - h.moved
	}
	h.cpu = c.share()
	h.frozen = !moved && before.trainer().Main.frozen() && s.trainer().Main.frozen()
	h.woke = c.wakeUps(h.woke, now)
}

// Summary describes the rank as of the last sample.
func (h *History) Summary() Summary {
	s := Summary{Rank: h.Rank}
	if len(h.last.Processes) == 0 {
		s.NoStacks = "it could not be looked at"
		return s
	}
	p := h.last.trainer()
	s.PID, s.State, s.CPU, s.Memory, s.GPU, s.NoStacks = p.PID, p.Main.State, h.cpu, p.Memory, p.GPU, p.NoStacks
	s.Still, s.NoData, s.Idle, s.Working = h.at-h.moved, h.at-h.movedData, h.at-h.usedCPU, h.at-h.paused
	s.Waited = h.waited
	s.Wait, s.Stack, s.Detail = h.locate()
	return s
}

func (s Sample) trainer() Process { return s.Processes[0] }

func (s Sample) readable() bool { return len(s.Processes) > 0 && s.trainer().NoStacks == "" }

func (t Thread) frozen() bool { return t.State == "D" || t.State == "T" || t.State == "t" }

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

func (c change) movedData() bool {
	old, now := c.before.trainer(), c.after.trainer()
	return c.exceeds(old.Bytes, now.Bytes, busyByteRate) || c.exceeds(old.Faults, now.Faults, busyFaultRate)
}

// computed also counts a process that wants a core and gets little of one.
func (c change) computed(old, now Process) bool {
	return float64(now.CPU-old.CPU-cpuRounding) > busyShare*float64(c.elapsed) || old.Main.State == "R" && now.Main.State == "R"
}

// descendantsWorked counts their stacks only if the trainer waits for them,
// because trackers have processes too.
func (c change) descendantsWorked(wait Wait) bool {
	if c.before.Brief || c.after.Brief {
		return true // nothing is known of them
	}
	old, now := total(c.before.Processes[1:]), total(c.after.Processes[1:])
	if c.computed(old, now) || c.exceeds(old.Bytes, now.Bytes, busyByteRate) {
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
	ran := map[int]time.Duration{}
	for _, t := range c.before.trainer().Threads {
		ran[t.ID] = t.Ran
	}
	woke := map[int]time.Duration{}
	for _, t := range c.after.trainer().Threads {
		woke[t.ID] = now
		if at, known := earlier[t.ID]; known && ran[t.ID] == t.Ran {
			woke[t.ID] = at
		}
	}
	return woke
}
