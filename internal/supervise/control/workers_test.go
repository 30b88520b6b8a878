package control

// Simulated processes, and what package workers does with them.

import (
	"slices"
	"time"

	"github.com/rankshim/rankshim/internal/hang/stall"
	"github.com/rankshim/rankshim/internal/start/roster"
)

// host is one task's machine.
type host struct {
	attempt   Attempt
	claimed   bool // it holds ports
	spawned   bool // it holds descriptors
	workers   []*simWorker
	leftovers []*leftover
	guardHad  [16]int // by signal
	inChore   bool
	heldUntil time.Duration // its GPUs' memory

	output     int // bytes that wait to be written
	stuckUntil time.Duration
	saving     int
}

type simWorker struct {
	roster.Process
	task     *simTask
	position int
	attempt  Attempt
	began    time.Duration
	ended    bool
	sent     Signal
	words    LastWords
	exiting  bool // it is on its way out, whatever its peers do
	// Since when it has not moved, and why; see stall.Wait.
	stillSince time.Duration
	wait       stall.Wait
	saving     bool
	deaf       bool
	stuck      bool
}

type leftover struct {
	filter, deaf, ended bool
}

var (
	ownTraceback     = LastWords{Stderr: []string{"ValueError: bad batch"}, Error: "ValueError: bad batch", Raised: true}
	timeoutTraceback = LastWords{Error: "RuntimeError: Timed out waiting 20000ms for recv operation to complete", Raised: true}
	peerTraceback    = LastWords{Stderr: []string{"Connection closed by peer"}, Error: "RuntimeError: Connection closed by peer", Raised: true}
)

func (w *world) operate(t *simTask, action Action) {
	switch a := action.(type) {
	case Claim:
		t.inChore = false
		w.checkClean(t, "when the next attempt began")
		t.attempt, t.claimed = a.Attempt, true
		w.soon(t, Claimed{})
	case Spawn:
		w.spawn(t, a.Start)
	case Witness:
		had := t.guardHad[a.Signal] > 0
		t.guardHad[a.Signal] = max(t.guardHad[a.Signal]-1, 0)
		w.soon(t, Witnessed{a.Signal, had})
	case Forward:
		for _, p := range t.workers {
			if a.To != Nobody {
				w.deliver(p, a.Signal)
			}
		}
	case Stop:
		for _, p := range t.workers {
			w.stop(p, a.Signal)
		}
	case Do:
		w.doChore(t, a.Chore)
	case AskGPUs:
		w.askGPUs(t, a.First)
	case Look:
		w.look(t, a.Purpose)
	case Sweep:
		w.soon(t, w.sweep(t, a.Signal))
	case Abandon:
		for _, p := range t.workers {
			p.ended = p.ended || p.sent == KILL
		}
	case Release:
		t.claimed, t.spawned, t.output, t.saving = false, false, 0, 0
	default:
		w.fail("task %d was asked to do %#v", t.index, action)
	}
}

func (w *world) spawn(t *simTask, start Start) {
	for _, other := range w.tasks {
		if other.attempt != start.Attempt && other.busy() {
			w.fail("attempt %v started while task %d still ran %v", start.Attempt, other.index, other.attempt)
		}
	}
	w.checkStart(t, start)
	if t.index == w.coordinator || w.pool != nil && !slices.Contains(w.attempts, start.Attempt) { // a manager starts nothing
		w.attempts = append(w.attempts, start.Attempt)
	}
	t.spawned, t.workers, t.leftovers, t.guardHad = true, nil, nil, [16]int{}
	w.freeze(t, spawnTime) // the loop is busy
	for i, process := range start.Plan.Processes {
		p := &simWorker{Process: process, task: t, position: i, attempt: start.Attempt, began: w.now, deaf: w.oneIn(w.deaf)}
		p.stuck = p.deaf && w.stuck && w.oneIn(2)
		t.workers = append(t.workers, p)
		c, buggy := w.bugs[start.Attempt]
		switch {
		case p.Serves:
		case buggy && c.rank == p.Index:
			w.after(c.at, func() { w.strike(p, c.bug) })
		default:
			w.after(w.length+w.between(0, 500*ms), func() {
				if !w.broken[p.attempt] && !p.exiting && !buggy {
					w.exit(p, 0, "")
				}
			})
		}
		if _, hung := w.hung[p.attempt]; hung {
			w.block(p)
		} else if w.broken[p.attempt] {
			w.losePeer(p)
		}
	}
}

func (w *world) strike(p *simWorker, b bug) {
	if p.ended || p.exiting {
		return
	}
	w.struckAt = min(w.struckAt, w.now)
	if b == hangs {
		w.hang(p)
		return
	}
	p.exiting = true
	delay, status, signal := w.anyScale(5*ms), 1, ""
	switch b {
	case raises:
		p.words = ownTraceback
	case raisesSlowly:
		p.words, delay = ownTraceback, w.anyScale(30*time.Second)
	case exitsSlowly:
		status, delay = 7, w.anyScale(30*time.Second)
	case segfaults:
		status, signal = 139, "SIGSEGV"
	case leavesEarly:
		status = 0
	}
	w.after(delay, func() { w.exit(p, status, signal) })
	w.breakAttempt(p.attempt)
}

func (w *world) hang(culprit *simWorker) {
	culprit.wait, culprit.stillSince = stall.System, w.now
	w.hung[culprit.attempt] = w.now
	for _, t := range w.tasks {
		for _, p := range t.workers {
			if p != culprit && p.attempt == culprit.attempt {
				w.block(p)
			}
		}
	}
}

// block has a rank wait in a collective.
func (w *world) block(p *simWorker) {
	if p.wait != "" {
		return
	}
	p.wait, p.stillSince = stall.Collective, w.now
	if w.timesOut && !p.Serves {
		w.after(20*time.Second+w.between(0, 50*ms), func() {
			if !p.exiting && !p.ended {
				p.words = timeoutTraceback
				w.exit(p, 1, "")
			}
		})
	}
}

func (w *world) look(t *simTask, purpose Purpose) {
	e := Looked{Purpose: purpose, Workers: make(map[int]stall.Summary, len(t.workers)), UsedMPI: w.mpi}
	for _, p := range t.workers {
		s := stall.Summary{Rank: identify(p.Process, w.nodes[t.index]).rank(), State: "S"}
		s.Serves = p.Serves
		if p.wait != "" && !p.exiting {
			s.Wait, s.Stack, s.Still = p.wait, []stall.Frame{{File: "train.py", Function: string(p.wait)}}, w.now-p.stillSince
			s.NoData, s.Idle = s.Still, s.Still
		}
		if s.Waiting() {
			s.Waited = s.Still
		}
		if !p.ended {
			e.Workers[p.position] = s
		}
	}
	attempt := t.attempt
	w.after(w.between(0, 100*ms), func() {
		if t.spawned && t.attempt == attempt {
			w.feed(t, e)
		}
	})
}

// breakAttempt has every rank find that a peer has gone.
func (w *world) breakAttempt(attempt Attempt) {
	if w.broken[attempt] {
		return
	}
	w.broken[attempt] = true
	for _, t := range w.tasks {
		for _, p := range t.workers {
			if p.attempt == attempt {
				w.losePeer(p)
			}
		}
	}
}

func (w *world) losePeer(p *simWorker) {
	if w.blocked || p.Serves {
		w.block(p)
		return
	}
	w.after(w.anyScale(2*time.Second), func() {
		if !p.exiting && !p.ended {
			p.words = peerTraceback
			w.exit(p, 1, "")
		}
	})
}

func (w *world) exit(p *simWorker, status int, signal string) {
	if p.ended {
		return
	}
	t := p.task
	p.ended, p.saving, t.heldUntil = true, false, w.now+w.frees
	if p.sent != KILL {
		w.lastWork = w.now
	}
	t.output += w.IntN(2) * 1000
	if w.leftovers && w.oneIn(2) {
		left := &leftover{filter: w.oneIn(2), deaf: w.oneIn(3)}
		t.leftovers = append(t.leftovers, left)
		if left.filter {
			w.after(w.anyScale(Patience/2), func() { left.ended = true })
		}
	}
	e := Ending{Worker: p.position, Exit: ExitWith(status, signal), Sent: p.sent, UsedMPI: w.mpi}
	if status != 0 {
		e.Words = p.words
	}
	w.soon(t, e)
}

func (w *world) stop(p *simWorker, sig Signal) {
	if p.ended {
		return
	}
	if p.saving && w.mustBeSaved() {
		w.fail("%s got our %s while it was saving a checkpoint", p.Process, sig)
	}
	if p.sent == KILL { // it has run none of its code since
		return
	}
	p.sent = sig
	// A supervisor that thaws reads its start before the news that it was given up. Such a worker has done nothing.
	if w.now > p.began+2*spawnTime || sig != KILL {
		w.lastWork = w.now
	}
	if !p.stuck && (sig == KILL || !p.deaf) {
		p.exiting = true
		w.after(w.anyScale(100*ms), func() { w.exit(p, 128+int(sig), sig.String()) })
	}
}

func (w *world) signal(sig outsideSignal) {
	for _, t := range w.tasks {
		if sig.task != Everybody && sig.task != t.index {
			continue
		}
		// Slurm lists the processes first, and so misses those that start meanwhile.
		for _, p := range t.workers {
			if sig.step {
				w.after(w.between(0, 2*spawnTime), func() { w.deliver(p, sig.signal) })
			}
		}
		guard, attempt := t.spawned, t.attempt
		w.after(w.between(0, 2*spawnTime), func() {
			if sig.step && guard && attempt == t.attempt {
				t.guardHad[sig.signal]++
			}
			w.feed(t, Signalled{sig.signal})
		})
	}
}

// deliver gives a worker a signal from outside.
func (w *world) deliver(p *simWorker, sig Signal) {
	if p.ended || p.exiting || w.habit == survives {
		return
	}
	p.exiting = true
	switch {
	case w.habit == dies:
		w.exit(p, 128+int(sig), sig.String())
	case p.Index > 0 || p.Serves:
		status := 99
		if w.habit == savesQuietly {
			status = 0
		}
		w.after(w.anyScale(500*ms), func() { w.exit(p, status, "") })
	default:
		p.saving = p.sent == 0 && !w.broken[p.attempt]
		if w.habit != savesForever {
			w.after(w.anyScale(5*time.Minute), func() { w.exit(p, 0, "") })
		}
	}
}

func (w *world) sweep(t *simTask, sig Signal) (s Swept) {
	t.inChore = false
	for _, left := range t.leftovers {
		if !left.ended && left.filter && sig != 0 && len(w.signals) < 2 {
			w.fail("a filter on task %d got %s before it had finished", t.index, sig)
		}
		left.ended = left.ended || sig == KILL || sig == TERM && !left.deaf
		s.Leftovers, s.Filters = s.Leftovers || !left.ended, s.Filters || !left.ended && left.filter
	}
	if w.now >= t.stuckUntil {
		t.output = max(t.output-2000, 0)
	}
	if !s.Leftovers {
		s.Output = t.output + t.saving
	}
	return s
}

// killHost is the guard's work.
func (w *world) killHost(t *simTask) {
	if t.busy() {
		w.breakAttempt(t.attempt)
	}
	for _, p := range t.workers {
		p.ended = true
	}
	t.leftovers = nil
}

func (t *simTask) busy() bool {
	for _, p := range t.workers {
		if !p.ended {
			return true
		}
	}
	for _, left := range t.leftovers {
		if !left.ended {
			return true
		}
	}
	return false
}
