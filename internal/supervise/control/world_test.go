package control

// The simulated world: tasks that run the real state machines, the network
// between them, and the faults. workers_test.go has their processes.

import (
	"fmt"
	"slices"
	"time"

	"github.com/rankshim/rankshim/internal/start/roster"
)

const spawnTime = 20 * ms

type happening struct {
	at    time.Duration
	order int
	do    func()
}

// agenda is a binary heap. container/heap would allocate for every entry.
type agenda []happening

func (h happening) before(other happening) bool {
	return h.at < other.at || h.at == other.at && h.order < other.order
}

func (a *agenda) push(h happening) {
	*a = append(*a, h)
	for i := len(*a) - 1; i > 0 && h.before((*a)[(i-1)/2]); i = (i - 1) / 2 {
		(*a)[i], (*a)[(i-1)/2] = (*a)[(i-1)/2], h
	}
}

func (a *agenda) pop() happening {
	all, n := *a, len(*a)-1
	first := all[0]
	all[0], *a = all[n], all[:n]
	for i, child := 0, 1; child < n; i, child = child, 2*child+1 {
		if child+1 < n && all[child+1].before(all[child]) {
			child++
		}
		if !all[child].before(all[i]) {
			break
		}
		all[i], all[child] = all[child], all[i]
	}
	return first
}

type world struct {
	*scenario
	dice
	now    time.Duration
	agenda agenda
	count  int
	tasks  []*simTask
	deputy int
	trace  func(string) // nil unless a seed is being replayed

	record
	broken map[Attempt]bool          // its ranks have lost a peer
	hung   map[Attempt]time.Duration // since when
}

type simTask struct {
	*Task
	index  int
	paused time.Duration // left out of its clock
	alarm  time.Duration // the next tick that is on the agenda

	frozenUntil time.Duration
	inbox       []Event
	killed      bool
	finished    bool
	execed      bool
	signalled   []Signal // before it had finished
	status      int

	// Its connection to the coordinator.
	up, down direction
	severed  bool // an end gave up on the other

	quiet map[int]func() // by peer: what follows if this task gives up on it

	host
}

type direction struct {
	busyUntil time.Duration // keeps messages in order
	cutUntil  time.Duration
	dead      bool // the receiver has had its Lost
}

func (w *world) after(d time.Duration, do func()) {
	w.count++
	w.agenda.push(happening{w.now + d, w.count, do})
}

func newWorld(s *scenario, d dice, trace func(string)) *world {
	w := &world{scenario: s, dice: d, trace: trace, broken: map[Attempt]bool{}, hung: map[Attempt]time.Duration{}}
	w.struckAt = never
	w.files, w.checked, w.found = map[file]Verdict{}, map[string]Attempt{}, map[Attempt]bool{}
	job := &roster.Job{Nodes: s.nodes, Runners: s.runners}
	w.deputy = job.Coordinator(0, s.coordinator).Deputy
	for i, node := range s.nodes {
		t := &simTask{index: i, alarm: never, quiet: map[int]func(){}}
		w.tasks = append(w.tasks, t)
		cfg := s.config
		cfg.Task, cfg.Node, cfg.FirstOnNode = i, node, i == 0 || s.nodes[i-1] != node
		cfg.Coordinator = job.Coordinator(s.config.From.Attempt.Runner, s.coordinator)
		if i == s.coordinator {
			cfg.Job, cfg.Past = job, s.pool
		}
		var first []Action
		t.Task, first = NewTask(cfg)
		w.after(0, func() { w.perform(t, first) })
	}
	for _, f := range s.faults {
		w.after(f.at, func() { w.inject(f) })
	}
	for _, sig := range s.signals {
		w.after(sig.at, func() { w.signal(sig) })
	}
	return w
}

// run stops at a time by which every limit has long run out.
func (w *world) run() {
	const horizon = 50 * time.Minute
	for len(w.agenda) > 0 && w.now < horizon && w.problem == "" {
		next := w.agenda.pop()
		w.now = next.at
		next.do()
	}
}

func (t *simTask) gone() bool { return t.killed || t.finished }

func (w *world) feed(t *simTask, e Event) {
	switch {
	case t.gone():
	case w.now < t.frozenUntil:
		t.inbox = append(t.inbox, e)
	default:
		if w.trace != nil {
			w.trace(fmt.Sprintf("%v task %d <- %s", w.now, t.index, describe(e)))
		}
		if lost, ok := e.(Lost); ok && lost.Loss == Silent && (t.index == w.coordinator || t.index == w.deputy && !t.supervisor.alone) {
			w.silence = true
		}
		if sig, ok := e.(Signalled); ok {
			t.signalled = append(t.signalled, sig.Signal)
			training := t.supervisor.phase == running && t.supervisor.left > 0 && t.supervisor.level <= await && w.tasks[w.coordinator].coordinator.phase == running
			if sig.Signal.IsWarning() && training && (t.index == w.coordinator || t.index == w.deputy) {
				w.warned = append(w.warned, t)
			}
		}
		w.perform(t, t.Step(w.now-t.paused, e))
	}
}

func (w *world) soon(t *simTask, e Event) { w.after(w.between(0, ms), func() { w.feed(t, e) }) }

func (w *world) perform(t *simTask, actions []Action) {
	for _, action := range actions {
		if w.trace != nil {
			w.trace(fmt.Sprintf("%v task %d    -> %s", w.now, t.index, describe(action)))
		}
		switch a := action.(type) {
		case Send:
			w.send(t, a)
		case Tell:
			w.told = append(w.told, telling{t.index, a.Attempt, a.Verdict, w.now})
			t.output += 100
		case Save:
			w.toSave = append(w.toSave, a.Verdict.Failure)
			w.save(t, a)
		case GiveUp:
			if lose := t.quiet[a.Task]; lose != nil {
				delete(t.quiet, a.Task)
				w.after(0, lose)
			}
		case Record:
			w.records = append(w.records, a)
		case Review:
			w.soon(t, Reviewed{slices.Clone(w.disk), true})
		case Requeue:
			w.requeues++
			w.soon(t, Requeued{Done: true})
			if t.index == w.coordinator && slices.ContainsFunc(w.tasks, func(t *simTask) bool { return !t.severed && t.busy() }) || t.busy() {
				w.fail("the job was requeued while a worker ran")
			}
		case Notice:
			w.notices = append(w.notices, a)
		case Finish:
			t.finished, t.status = true, a.Status
			if a.Relaunch != nil {
				w.relaunch, w.fencedAt = a.Relaunch, w.now+a.Relaunch.Wait
			}
			w.checkClean(t, "at its end")
			w.cancelled = w.cancelled || a.CancelStep
			w.after(w.anyScale(time.Second), func() { w.hangUp(t) }) // it still has output to flush
		case Exec:
			if t.finished, t.execed = true, true; t.signalled != nil {
				w.fail("task %d became its trainer after %s", t.index, t.signalled[0])
			}
			if t.index == w.coordinator {
				w.attempts = append(w.attempts, a.Attempt)
			}
			w.hangUp(t)
		default:
			w.operate(t, action)
		}
	}
	if at, ok := t.Deadline(); ok && !t.gone() && (at+t.paused < t.alarm || t.alarm <= w.now) {
		t.alarm = max(at+t.paused, w.now) + time.Microsecond
		alarm := t.alarm
		w.after(alarm-w.now, func() {
			if t.alarm == alarm {
				w.feed(t, Tick{})
			}
		})
	}
}

func (w *world) send(from *simTask, a Send) {
	recipients := w.tasks
	if a.To != Everybody {
		recipients = w.tasks[a.To : a.To+1]
	}
	for _, to := range recipients {
		if to != from && !w.direction(to, from).dead { // a link sends nothing to a peer that it has lost
			w.transmit(from, to, Received{from.index, a.Message})
		}
	}
}

func (w *world) direction(from, to *simTask) *direction {
	if to.index == w.coordinator {
		return &from.up
	}
	if from.index != w.coordinator {
		w.fail("task %d sent to task %d, which is not the coordinator", from.index, to.index)
	}
	return &to.down
}

func (w *world) transmit(from, to *simTask, e Event) {
	d := w.direction(from, to)
	d.busyUntil = max(d.busyUntil, d.cutUntil, w.now+w.between(0, 3*ms))
	w.after(d.busyUntil-w.now, func() { w.arrive(d, to, e) })
}

func (w *world) arrive(d *direction, to *simTask, e Event) {
	if !d.dead {
		_, d.dead = e.(Lost)
		w.feed(to, e)
	}
}

// peers calls do for the other end of each of a task's connections.
func (w *world) peers(t *simTask, do func(peer, supervisor *simTask)) {
	if t.index != w.coordinator {
		do(w.tasks[w.coordinator], t)
		return
	}
	for _, peer := range w.tasks {
		if peer != t {
			do(peer, peer)
		}
	}
}

func (w *world) hangUp(t *simTask) {
	w.peers(t, func(peer, supervisor *simTask) {
		if !supervisor.severed {
			w.transmit(t, peer, Lost{t.index, Closed})
		}
	})
}

// giveUp has one end of a connection find the other silent. The silence lasts for span.
func (w *world) giveUp(t, on, supervisor *simTask, after, span time.Duration, oneSided bool) {
	d := w.direction(on, t)
	lose := func() {
		if d.dead {
			return
		}
		supervisor.severed = true
		w.arrive(d, t, Lost{on.index, Silent})
		if c := on.coordinator; c != nil && oneSided && t.index == w.deputy && w.pool == nil && w.now < on.frozenUntil && c.phase < cleaning {
			w.frozenOut = true
		}
		w.transmit(t, on, Lost{t.index, Dropped}) // across a cut, it arrives when that has healed
	}
	w.after(after, func() {
		if t.Fenced() && w.now < t.frozenUntil {
			w.fence(t)
		}
		// One that is frozen itself finds out when it thaws, if it is cut off.
		if !d.dead && !t.gone() && (w.now >= t.frozenUntil || !oneSided) {
			t.quiet[on.index] = lose
			w.feed(t, Quiet{on.index})
		}
	})
	w.after(span, func() {
		if t.quiet[on.index] != nil && !supervisor.severed && w.now >= t.frozenUntil {
			delete(t.quiet, on.index)
			w.feed(t, Heard{on.index})
		}
	})
}

// fence is the guard's work, when a frozen supervisor's lease runs out.
func (w *world) fence(t *simTask) {
	for _, p := range t.workers {
		if !p.ended && !p.stuck {
			w.breakAttempt(p.attempt)
			w.exit(p, 128+int(KILL), KILL.String())
		} else if !p.ended {
			w.stop(p, KILL)
		}
	}
}

func (w *world) inject(f fault) {
	t := w.tasks[f.task]
	late := func() time.Duration { return w.config.NodeTimeout + w.between(time.Second, 2*time.Second) }
	switch f.kind {
	case killTask:
		if !t.gone() {
			t.killed = true
			w.hangUp(t)
			w.killHost(t)
		}
	case freezeTask, stallTask:
		if w.freeze(t, f.span) && f.kind == freezeTask {
			w.peers(t, func(peer, supervisor *simTask) { w.giveUp(peer, t, supervisor, late(), f.span, true) })
			w.after(w.config.NodeTimeout+time.Second, func() {
				if t.Fenced() {
					w.fence(t)
				}
			})
		}
	case cutNode, cutNodeBarely, blipNode:
		coordinator := w.tasks[w.coordinator]
		for _, supervisor := range w.tasks {
			if (w.nodes[supervisor.index] == w.nodes[f.task]) != (w.nodes[coordinator.index] == w.nodes[f.task]) {
				w.cut(f, coordinator, supervisor, late)
			}
		}
	case suspendJob:
		for _, t := range w.tasks {
			w.feed(t, Thawed{})
		}
	case stickOutput:
		t.stuckUntil = w.now + f.span
	case stickLogDir:
		w.logDirStuckUntil = w.now + f.span
	}
}

func (w *world) cut(f fault, coordinator, supervisor *simTask, late func() time.Duration) {
	for _, d := range []*direction{&supervisor.up, &supervisor.down} {
		d.cutUntil = max(d.cutUntil, w.now+f.span)
	}
	switch {
	case f.kind == cutNode:
		w.giveUp(coordinator, supervisor, supervisor, late(), f.span, false)
		w.giveUp(supervisor, coordinator, supervisor, late(), f.span, false)
	case f.kind == cutNodeBarely && w.oneIn(2):
		w.giveUp(coordinator, supervisor, supervisor, f.span-100*ms, f.span, true)
	case f.kind == cutNodeBarely:
		w.giveUp(supervisor, coordinator, supervisor, f.span-100*ms, f.span, true)
	}
}

// freeze stops a task's supervisor, but not its workers.
func (w *world) freeze(t *simTask, span time.Duration) bool {
	if t.gone() || w.now < t.frozenUntil {
		return false
	}
	t.frozenUntil = w.now + span
	w.after(span, func() {
		inbox := t.inbox
		t.inbox, t.alarm = nil, never
		if span > 2*time.Second {
			t.paused += span - time.Second
			w.feed(t, Thawed{})
		}
		for _, e := range append(inbox, Tick{}) {
			w.feed(t, e)
		}
	})
	return true
}

func (w *world) save(t *simTask, a Save) {
	if !w.logDir {
		w.soon(t, Saved{Save: a})
		return
	}
	t.saving++
	w.after(max(w.logDirStuckUntil-w.now, 0)+w.between(0, 20*ms), func() {
		name := file{runner: a.Attempt.Runner, restart: -1}
		_, taken := w.files[name]
		if a.Verdict.Restart {
			name.restart = a.Attempt.Restart
		}
		if !taken && !t.gone() {
			w.files[name] = a.Verdict
		}
		t.saving = max(t.saving-1, 0)
		w.feed(t, Saved{a, taken})
	})
}
