package supervise

// One task's side of an attempt: one loop, which owns all the state.

import (
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/rankshim/rankshim/rendezvous"
)

const (
	// How long a failure that may be only an effect waits for its cause to show.
	waitForSignal = 200 * time.Millisecond // a death by TERM: ours may be on its way
	waitForCause  = 2 * time.Second        // a lost connection: the peer may be dying slowly
	// How long a task waits for its own copy of a signal that another has had.
	waitForOwnSignal = time.Second
	// giveUp is how long a process may outlive SIGKILL, stuck in a driver.
	giveUp = 10 * time.Second
)

type task struct {
	*Supervisor
	link    *rendezvous.Link
	workers []*worker
	later   chan func() // work for the loop, from timers and goroutines
	over    chan struct{}
	exited  chan os.Signal

	signal     string // the last outside signal
	noTimeout  bool   // a signal has asked the job to end; workers may be saving a checkpoint
	asked      bool   // and this task has had that signal
	interrupts int

	done, failed bool           // we have told the referee so
	stopping     bool           // we are ending everything, with:
	stopWith     syscall.Signal // 0 until it is time
	signalled    map[int]bool   // the groups that have had stopWith, or the outside signal
	abandoned    bool
	draining     bool
	empty        bool // all have ended and their output is written
	verdict      *Verdict
}

func newTask(s *Supervisor, a Attempt) *task {
	t := &task{
		Supervisor: s, link: a.Group.ToHost,
		later: make(chan func()), over: make(chan struct{}), exited: make(chan os.Signal, 1), signalled: map[int]bool{},
	}
	t.listen()
	var running []Exit
	for i, child := range a.Children {
		w := s.start(child, i == 0)
		t.workers, running = append(t.workers, w), append(running, w.exit)
	}
	if a.Err != nil {
		t.workers = append(t.workers, &worker{ended: true, exit: notStarted(Exit{Name: "rankshim", Node: s.node}, a.Err)})
	}
	send(t.link, note{Running: running})
	for _, w := range t.workers {
		if w.ended {
			t.judge(w)
		}
	}
	return t
}

func (t *task) run() {
	defer close(t.over)
	defer t.stopListening()
	messages := t.link.Receive()
	var sweep <-chan time.Time
	for t.step(); !t.empty || t.verdict == nil; t.step() {
		if t.stopping && !t.draining && sweep == nil { // the kernel does not announce a new orphan
			sweep = time.After(20 * time.Millisecond)
		}
		select {
		case sig := <-t.signals:
			t.onSignal(sig.(syscall.Signal))
		case m := <-messages:
			if t.onMessage(m); t.verdict != nil {
				messages = nil
				t.link.Close()
			}
		case work := <-t.later:
			work()
		case <-t.exited:
		case <-sweep:
			sweep = nil
		}
	}
}

func (t *task) post(work func()) {
	select {
	case t.later <- work:
	case <-t.over:
	}
}

func (t *task) after(d time.Duration, work func()) { time.AfterFunc(d, func() { t.post(work) }) }

// step acts on the state of the processes.
func (t *task) step() {
	t.reap()
	unfinished := func(w *worker) bool { return !w.Serves && !w.succeeded() }
	if !t.done && !t.stopping && !slices.ContainsFunc(t.workers, unfinished) {
		t.done = true
		t.tell(note{Done: true})
	}
	if !t.stopping || t.draining {
		return
	}
	if t.stopWith == 0 && !slices.ContainsFunc(t.workers, (*worker).running) {
		t.stop() // only leftovers remain
	}
	if left := t.signalAll(); left && !t.abandoned {
		return
	}
	t.draining = true
	go func() {
		for _, w := range t.workers {
			w.drain()
		}
		t.post(t.report)
	}()
}

func (t *task) tell(n note) {
	if t.verdict == nil {
		n.Signal, n.NoTimeout = t.signal, t.noTimeout
		send(t.link, n)
	}
}

func (t *task) report() {
	t.empty = true
	var exits []Exit
	for _, w := range t.workers {
		if w.running() {
			t.warn(w.Name + " on " + t.node + " outlived SIGKILL; it may be stuck in a driver")
			w.exit.Stopped = true
		}
		if w.exit.Status != 0 && !w.exit.Stopped {
			w.exit.Stderr, w.exit.Stdout = w.lastLines()
		}
		exits = append(exits, w.exit)
	}
	t.tell(note{Reported: true, Exits: exits})
}

func (t *task) reap() {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if err == syscall.EINTR {
			continue
		} else if pid <= 0 {
			return
		}
		if i := slices.IndexFunc(t.workers, func(w *worker) bool { return w.running() && w.pid == pid }); i >= 0 {
			w := t.workers[i]
			w.end(status)
			t.guard.forgetIfEmpty(pid)
			t.judge(w)
		}
	}
}

// judge tells the referee of a failure, when its last words have been read.
func (t *task) judge(w *worker) {
	if w.succeeded() || w.exit.Stopped {
		return
	}
	asIfSignalled := w.endedAsIfSignalled()
	go func() {
		switch {
		case asIfSignalled:
			time.Sleep(waitForSignal)
		case lostPeer(w.lastWords()):
			time.Sleep(waitForCause)
		}
		t.post(func() {
			if !t.failed {
				t.failed = true
				t.tell(note{Failed: true})
			}
		})
	}()
}

func (t *task) onMessage(m rendezvous.Message) {
	n, err := read(m)
	switch {
	case err != nil:
		t.verdict = hostLost(m, err)
		t.stop()
	case n.Verdict != nil:
		// After a success, servers may leave by themselves.
		t.verdict, t.stopping = n.Verdict, true
		t.after(t.grace, t.stop)
	case n.Stop && n.NoTimeout && !t.asked:
		t.noTimeout, t.stopping = true, true
		t.after(waitForOwnSignal, t.stop)
	case n.Stop:
		t.stop()
	}
	if t.verdict != nil {
		t.verdict.HostRank, t.verdict.HostNode = m.Rank, m.Node
	}
}

// stop begins to end every process: TERM, and KILL after the grace period.
func (t *task) stop() {
	t.stopping = true
	if t.stopWith != 0 {
		return
	}
	t.stopWith = syscall.SIGTERM
	t.after(t.grace, func() {
		if !t.noTimeout {
			t.kill()
		}
	})
}

func (t *task) kill() {
	t.stopping, t.stopWith = true, syscall.SIGKILL
	clear(t.signalled)
	t.after(giveUp, func() { t.abandoned = true })
}

// signalAll sends stopWith to each group that has not had it, and reports
// whether any process is left.
func (t *task) signalAll() (left bool) {
	groups := t.groups()
	for _, group := range groups {
		if t.signalled[group] || t.stopWith == 0 {
			continue
		}
		t.signalled[group] = true
		for _, w := range t.workers {
			if w.running() && w.pid == group {
				w.sent = t.stopWith
			}
		}
		_ = syscall.Kill(-group, t.stopWith)
		_ = syscall.Kill(-group, syscall.SIGCONT)
	}
	return len(groups) > 0
}

// groups lists the process groups of the workers and of their orphans.
func (t *task) groups() []int {
	var groups []int
	for _, w := range t.workers {
		if w.running() {
			groups = append(groups, w.pid)
		}
	}
	for _, pid := range children() {
		group, err := syscall.Getpgid(pid)
		if err == nil && group != syscall.Getpgrp() && !slices.Contains(t.strangers, pid) && !slices.Contains(groups, group) {
			groups = append(groups, group)
		}
	}
	return groups
}
