package control

// The simulated world: tasks that run the real state machines, the network
// between them, and the faults. workers_test.go has their processes.

import (
	"fmt"
	"slices"
	"time"
)

const (
	slurmSkew = 50 * ms
	spawnTime = 20 * ms
)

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
	status      int

	// Its connection to the coordinator.
	up, down direction
	severed  bool // an end gave up on the other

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
	w.files = map[file]Verdict{}
	job := &Job{Nodes: s.nodes, Runners: s.runners}
	coordinator := job.CoordinatorInfo(s.config.First.Runner, s.coordinator)
	for i, node := range s.nodes {
		t := &simTask{index: i, alarm: never}
		w.tasks = append(w.tasks, t)
		cfg := s.config
		cfg.Task, cfg.Node, cfg.FirstOnNode = i, node, i == 0 || s.nodes[i-1] != node
		cfg.Assignment = Assignment{s.runners[0].Tasks[i], coordinator}
		cfg.RunsBefore = cfg.Before && cfg.FirstOnNode && len(cfg.Assignment.Processes) > 0
		if i == s.coordinator {
			cfg.Job, cfg.Pool = job, s.pool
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
			w.save(t, a)
		case Record:
		case Requeue:
			w.requeues++
			w.soon(t, Requeued{Done: true})
			if slices.ContainsFunc(w.tasks, func(t *simTask) bool { return !t.severed && t.busy() }) {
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
		if to != from {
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
func (w *world) peers(t *simTask, do func(peer, agent *simTask)) {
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
	w.peers(t, func(peer, agent *simTask) {
		if !agent.severed {
			w.transmit(t, peer, Lost{t.index, Closed})
		}
	})
}

// giveUp has one end of a connection find the other silent.
func (w *world) giveUp(t, on, agent *simTask, after time.Duration, tell bool) {
	w.after(after, func() {
		if d := w.direction(on, t); !d.dead && !t.gone() && w.now >= t.frozenUntil {
			agent.severed = true
			w.arrive(d, t, Lost{on.index, Silent})
			if tell {
				w.transmit(t, on, Lost{t.index, Dropped})
			}
		} else if !d.dead && !tell { // it finds out when it thaws
			agent.severed = true
			w.arrive(d, t, Lost{on.index, Silent})
		}
	})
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
			w.peers(t, func(peer, agent *simTask) { w.giveUp(peer, t, agent, late(), true) })
		}
	case cutNode, cutNodeBarely, blipNode:
		coordinator := w.tasks[w.coordinator]
		for _, agent := range w.tasks {
			if (w.nodes[agent.index] == w.nodes[f.task]) != (w.nodes[coordinator.index] == w.nodes[f.task]) {
				w.cut(f, coordinator, agent, late)
			}
		}
	case suspendJob:
		for _, t := range w.tasks {
			w.feed(t, Thawed{f.span})
		}
	case stickOutput:
		t.stuckUntil = w.now + f.span
	case stickLogDir:
		w.logDirStuckUntil = w.now + f.span
	}
}

func (w *world) cut(f fault, coordinator, agent *simTask, late func() time.Duration) {
	for _, d := range []*direction{&agent.up, &agent.down} {
		d.cutUntil = max(d.cutUntil, w.now+f.span)
	}
	switch {
	case f.kind == cutNode:
		w.giveUp(coordinator, agent, agent, late(), false)
		w.giveUp(agent, coordinator, agent, late(), false)
	case f.kind == cutNodeBarely && w.oneIn(2):
		w.giveUp(coordinator, agent, agent, f.span-100*ms, true)
	case f.kind == cutNodeBarely:
		w.giveUp(agent, coordinator, agent, f.span-100*ms, true)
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
		if span > 3*time.Second {
			t.paused += span - time.Second
			w.feed(t, Thawed{span})
		}
		for _, e := range append(inbox, Tick{}) {
			w.feed(t, e)
		}
	})
	return true
}

func (w *world) save(t *simTask, a Save) {
	if !w.logDir {
		w.soon(t, Saved{Unsaved})
		return
	}
	t.saving++
	w.after(max(w.logDirStuckUntil-w.now, 0)+w.between(0, 20*ms), func() {
		name, result := file{runner: a.Attempt.Runner, restart: -1}, Taken
		if a.Verdict.Restart {
			name.restart = a.Attempt.Restart
		}
		if _, exists := w.files[name]; !exists && !t.gone() {
			w.files[name], result = a.Verdict, Written
		}
		t.saving = max(t.saving-1, 0)
		w.feed(t, Saved{result})
	})
}
