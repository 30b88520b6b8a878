// One rank over time. Output, small I/O and other threads' stacks are no sign of
// progress, since a tracker thread keeps all three going in a hang. Beside a GPU,
// neither is the CPU time or the traffic of native threads: NCCL's spin, and the
// store's answers every rank each second.

package stall

import "time"

// Below these rates a second, a rank's threads are taken to be reporting, not working.
const (
	busyShare     = 0.05
	busyByteRate  = 32 << 10
	busyFaultRate = 200

	// CPU time comes in ticks of 10 ms, and user and system time are rounded apart.
	cpuRounding = 20 * time.Millisecond

	// At NCCL's timeout each rank writes its flight record: one small burst, after a silence.
	dumpSilence = 4 * time.Second
	dumpLength  = time.Second
	dumpSize    = 32 << 20
)

// A History follows one rank. Set Rank, and add samples in the order of time.
// It keeps one sample, whatever the window.
type History struct {
	Rank Rank

	last          Sample
	at            time.Duration
	skipped       bool // the sample before had lost its stacks, and was left out
	cpu           float64
	frozen, spins bool
	waited        time.Duration
	dumped        time.Duration // when, if it has since it last moved

	// When it was last seen to do so.
	moved, movedData, usedCPU, paused time.Duration
	// When each of the trainer's threads last ran, by id.
	woke map[int]time.Duration

	below below
}

// Reset forgets the past, as after a suspension.
func (h *History) Reset() { *h = History{Rank: h.Rank} }

// Last returns the latest sample, which has all the stacks unless it is Brief.
func (h *History) Last() Sample { return h.last }

// Add records a sample taken at the time now.
func (h *History) Add(now time.Duration, s Sample) {
	elapsed := now - h.at
	h.add(now, s)
	h.below.add(now, elapsed, h.Rank, s)
}

func (h *History) add(now time.Duration, s Sample) {
	// One failed read says nothing. After two, /proc alone decides.
	if !h.skipped && h.last.readable() && !s.readable() {
		h.skipped = true
		return
	}
	before, elapsed := h.last, now-h.at
	h.last, h.at, h.skipped = s, now, false
	if len(before.Processes) == 0 || len(s.Processes) == 0 {
		*h = History{Rank: h.Rank, last: s, at: now, moved: now, movedData: now, usedCPU: now, paused: now}
		return
	}
	c := change{before, s, max(elapsed, time.Millisecond)}
	p := s.trainer()
	wait := p.wait()
	moved := !h.Rank.Serves && c.moved(wait)
	forOthers := wait == Collective || wait == Device
	used := c.used()
	movedData := moved || c.exceeds(0, used.Bytes, busyByteRate) || c.exceeds(0, used.Faults, busyFaultRate)
	if movedData && !moved && p.GPU && h.isDump(used) {
		movedData, used = false, Process{}
	}
	// What a waiting rank's loader does is no progress of the job.
	movedData = movedData || !forOthers && c.descendantsWorked(wait)
	computed := c.busy(used.CPU) || c.keptRunning()
	// A thread pool may compute for a call that sleeps meanwhile. NCCL's threads poll, much of it in the kernel.
	pooled := p.GPU && wait == "" && heldBy(p) == "" && c.computedInUserMode()
	if moved {
		h.moved, h.dumped = now, 0
	}
	if movedData {
		h.movedData = now
	}
	if movedData || computed || pooled {
		h.usedCPU = now
	}
	h.spins = wait == Device || wait == "" && len(p.Main.Stack) > 0 && (p.Main.State == "R" || pooled)
	if forOthers || !movedData {
		h.paused = now
	}
	if forOthers || p.GPU && h.spins && !moved {
		h.waited = now - h.moved
	}
	h.cpu = c.share()
	h.frozen = !moved && before.trainer().Main.frozen() && s.trainer().Main.frozen()
	h.woke = c.wakeUps(h.woke, now)
}

func (h *History) isDump(used Process) bool {
	if h.dumped == 0 && h.at-h.movedData >= dumpSilence {
		h.dumped = h.at
	}
	return h.dumped != 0 && h.at-h.dumped <= dumpLength && used.Bytes < dumpSize
}

// awake reports whether a thread has run in the later half of the time for which the rank has been still.
func (h *History) awake(t Thread) bool { return h.woke[t.ID] > h.moved+(h.at-h.moved)/2 }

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
	s.Waited, s.Spins, s.Raised, s.Finished = h.waited, h.spins, p.Main.Handling, p.NoStacks == "" && finished(p.Main.Stack)
	s.Wait, s.Stack, s.Detail = h.locate()
	s.Polls = s.Wait == System && h.awake(p.Main)
	h.below.addTo(&s, h.at)
	return s
}

func (s Sample) trainer() Process { return s.Processes[0] }

func (s Sample) readable() bool { return len(s.Processes) > 0 && s.trainer().NoStacks == "" }

func (t Thread) frozen() bool { return t.State == "D" || t.State == "T" || t.State == "t" }
