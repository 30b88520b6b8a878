package control

// The coordinator, from the first failure or signal to the verdict.

import (
	"slices"
	"time"

	"github.com/rankshim/rankshim/internal/hang/stall"
	"github.com/rankshim/rankshim/internal/start/roster"
	"github.com/rankshim/rankshim/internal/supervise/policy"
)

const (
	// waitForCause is how long a failure waits for a lost peer, which may be exiting slowly.
	waitForCause = 10 * time.Second
	minimumWait  = 2 * time.Second // for that, however short the grace period
	// Every task reports a signal, and the reports of this long are recorded as one.
	sameSignal = 10 * time.Second

	// Exits come in bursts, so the list of who is awaited waits a moment.
	firstNotice = 250 * time.Millisecond
	nextNotice  = 10 * time.Second
)

type stopping struct {
	failed     bool
	failedAt   time.Duration
	ownFailure bool         // one that is not a peer's doing
	signal     recentSignal // the job's, whichever task had it
	// awaiting says that a process has ended after the signal, which now protects
	// those that have had it.
	awaiting bool
	forced   bool // by a second interrupt
	usedMPI  bool
	stopped  bool // the stop timer has fired

	stop      timer
	relay     timer
	notice    timer
	noticedAt time.Duration // 0 before the first
}

func (s *stopping) deadline() time.Duration { return earliest(s.stop, s.relay, s.notice) }

func (c *coordinator) exited(task int, e Ending) {
	t, processes := &c.run.tasks[task], c.plans()[task].Processes
	if e.Worker < 0 || e.Worker >= len(processes) || t.ended[e.Worker] {
		return
	}
	e.task, e.at = task, c.now-e.Age
	t.ended[e.Worker] = true
	c.run.running--
	c.run.usedMPI = c.run.usedMPI || e.UsedMPI
	if e.Kind == byItself && e.Exit.Status == 0 && !processes[e.Worker].Serves {
		c.run.needed--
	}
	if e.Kind == unkillable {
		c.find(policy.Unkillable, "", e.Exit.with(StatusOwn, howUnkillable))
	}
	c.addEnding(e)
}

func (c *coordinator) addEnding(e Ending) {
	r := &c.run
	r.endings = append(r.endings, e)
	switch {
	case e.Kind == cancelled: // some workers never started, so there is no checkpoint to wait for
		r.awaiting, r.stopped = false, true
		c.stopAll()
	case !r.failed && r.signal.active(c.now):
		c.beginAwaiting()
	}
	c.relaySoon(e.task)
	if e.failed() {
		if !r.failed {
			r.failed, r.failedAt = true, c.now
		}
		r.ownFailure = r.ownFailure || !e.secondary()
		r.stop.start(c.now + c.delay(e))
	}
	c.noticeSoon()
}

// delay is how long a failure waits before the other processes are stopped.
func (c *coordinator) delay(e Ending) time.Duration {
	switch {
	case c.run.awaiting:
		return signalSpread
	case e.crashed():
		return 0
	case SignalOf(e.Exit.Status) != 0:
		return signalSpread
	case e.TimedOut: // the rank that caused it has had the whole timeout to exit
	case e.secondary():
		return max(min(waitForCause, c.Grace), minimumWait)
	}
	if c.InSlurm {
		return signalSkew // it may have exited on a signal that has yet to reach us
	}
	return 0
}

func (c *coordinator) signalled(task int, m signalMessage) {
	r := &c.run
	c.noteSignal(task, m.Signal)
	if c.phase != running {
		// No trainer is there to act on it, and one that starts now would never hear of it.
		c.refuse(nobody(128+int(m.Signal), "got "+m.Signal.String()+" before its workers had started"))
		return
	}
	t := &r.tasks[task]
	r.signal.note(m.Signal, c.now, &c.Config)
	// Its supervisor ignores a stop that crossed this message.
	crossed := t.told > await && !m.Late
	if crossed {
		t.told = letRun
	}
	// A signal that comes well after a failure does not prolong the job.
	protects := !m.Late && (crossed || r.awaiting || !r.failed || c.now-r.failedAt < signalSpread)
	if protects {
		t.signal.note(m.Signal, c.now, &c.Config)
		c.relaySoon(task)
	}
	if protects && (r.failed || r.awaiting) {
		c.beginAwaiting()
		c.order(task, c.level(task))
		c.noticeSoon()
	}
	if m.Force {
		r.forced = true
		c.stopAll()
	} else if r.stopped {
		c.order(task, c.level(task))
	}
}

func (c *coordinator) noteSignal(task int, sig Signal) {
	c.tasks[task].signals++
	if sig.endsJob() || c.phase < cleaning || c.next != nil || c.late.on {
		c.noteForRequeue(sig)
	}
	if c.isManager(task) {
		c.relays = append(c.relays, delayed{sig, c.now + signalSpread})
	}
	ours := sig == TERM && c.end.Requeueing // Slurm's answer to our requeue
	if !ours && (c.recorded.signal != sig || !c.recorded.active(c.now)) {
		c.recorded = recentSignal{sig, c.now + sameSignal}
		c.do(Record{Event: "signal", Signal: sig.String(), Node: c.Job.Nodes[task]})
	}
}

// relaySignals passes on a signal that the manager has had. A task that has had it too ignores ours.
func (c *coordinator) relaySignals() {
	for len(c.relays) > 0 && c.relays[0].due <= c.now {
		r := c.relays[0]
		c.relays = c.relays[1:]
		for task, t := range c.tasks {
			if !t.lost && task != c.Task {
				c.send(task, Message{Relay: r.signal})
			}
		}
	}
}

func (c *coordinator) beginAwaiting() {
	r := &c.run
	if r.awaiting || slices.ContainsFunc(r.endings, func(e Ending) bool { return e.Kind == cancelled }) {
		return
	}
	r.awaiting = true
	r.signal.keep()
	if r.stop.on {
		r.stop = timer{c.now + signalSpread, true}
	}
	for task := range r.tasks {
		if c.level(task) == await {
			c.order(task, await)
		}
	}
}

// level says what becomes of a task's workers once the job has failed.
func (c *coordinator) level(task int) stopLevel {
	r, t := &c.run, &c.run.tasks[task]
	switch {
	case r.forced:
		return killNow
	case !r.awaiting || r.hung != nil:
		return termKill
	case t.told == await || t.signal.active(c.now):
		return await
	case r.signal.signal.IsWarning():
		return termKill
	}
	return letRun // see relay
}

// relaySoon finds a task that was asked to end, and has.
func (c *coordinator) relaySoon(task int) {
	if t := &c.run.tasks[task]; t.signal.signal.endsJob() && len(t.ended) > 0 && !slices.Contains(t.ended, false) {
		c.run.relay.start(c.now + signalSpread)
	}
}

// relay is for a job that was asked to end, if only some of its tasks were told.
func (c *coordinator) relay() {
	sig := TERM
	if c.run.signal.signal == INT {
		sig = INT
	}
	for task := range c.run.tasks {
		if t := &c.run.tasks[task]; !t.relayed && t.told == letRun && !t.signal.active(c.now) && slices.Contains(t.ended, false) {
			t.relayed = true
			c.send(task, Message{Relay: sig})
		}
	}
}

func (c *coordinator) stopAll() {
	for task := range c.tasks {
		c.order(task, c.level(task))
	}
}

func (c *coordinator) order(task int, level stopLevel) {
	if t := &c.run.tasks[task]; level > t.told && !c.tasks[task].lost {
		t.told = level
		c.send(task, Message{Stop: &stopMessage{How: level, Look: c.purpose(), Signals: c.tasks[task].signals}})
	}
}

// purpose says how the survivors are looked at before they are stopped.
func (c *coordinator) purpose() Purpose {
	switch {
	case c.run.hung != nil:
		return ForRecord
	case c.run.ownFailure:
		return BeforeStop
	}
	return ForBlame
}

func (c *coordinator) noticeSoon() {
	r := &c.run
	if r.awaiting && r.noticedAt == 0 {
		r.notice.start(c.now + firstNotice)
	} else if r.awaiting {
		r.notice.start(max(c.now+firstNotice, r.noticedAt+nextNotice))
	}
}

// advance acts on the timers, and concludes the attempt if it is over.
func (c *coordinator) advance() {
	r := &c.run
	if r.failed && !r.awaiting && r.unasked != nil {
		r.hung = r.unasked
	}
	if r.stop.fires(c.now) && !r.stopped {
		r.stopped = true
		c.stopAll()
	}
	if r.relay.fires(c.now) || r.stopped && r.awaiting && !r.signal.signal.IsWarning() {
		c.relay()
	}
	if r.judge.fires(c.now) && (!r.failed || r.awaiting) && !r.gpusAsked {
		c.judgeHang()
	}
	over := r.running == 0 || !r.failed && !r.forced && r.needed == 0
	if r.notice.fires(c.now) && !over {
		c.sayWhoIsAwaited()
	}
	switch {
	case over && !r.failed && r.needed == 0 && r.hung == nil:
		c.conclude(policy.Succeeded, Verdict{})
	case r.hung != nil, c.giveUp.on && c.giveUp.at <= c.now, over && c.lossIsClear():
		if c.gpusHaveAnswered() {
			c.stopAll()
			c.conclude(policy.Failed, c.failureVerdict())
		}
	}
}

func (c *coordinator) sayWhoIsAwaited() {
	levels := []stopLevel{await}
	if !c.run.failed {
		levels = append(levels, letRun)
	}
	if awaited := c.unfinished(levels...); awaited != nil {
		c.run.noticedAt = c.now
		c.notify(Notice{Kind: AwaitingWorkers, Who: roster.Names(awaited), Ended: nameEndings(c.run.endings), Signal: c.run.signal.signal})
	}
}

// unfinished lists the running processes of the tasks that are at these levels.
func (c *coordinator) unfinished(levels ...stopLevel) (processes []roster.Process) {
	for task, t := range c.run.tasks {
		for worker, ended := range t.ended {
			if !ended && slices.Contains(levels, t.told) {
				processes = append(processes, c.plans()[task].Processes[worker])
			}
		}
	}
	return processes
}

func (c *coordinator) failureVerdict() Verdict {
	r := &c.run
	c.sayWhoIsAwaited()
	endings := slices.Clone(r.endings)
	for _, p := range c.unfinished(termKill, killNow) {
		endings = append(endings, Ending{Kind: stopped, Exit: identify(p, ""), at: c.now})
	}
	var v Verdict
	switch {
	case r.hung != nil:
		v = hangVerdict(*r.hung)
		if r.failed && r.hung != r.unasked { // and the rest hung while they were awaited
			v.Status = only(endings, Ending.failed)[0].Exit.Status
		}
	case r.failed:
		var survivors []stall.Summary
		for _, t := range r.tasks {
			survivors = append(survivors, t.survivors...)
		}
		v = blame(endings, survivors, r.signal.active(c.now))
	default:
		v = failure(nobody(128+int(INT), "was killed by a second interrupt"))
	}
	others := only(endings, func(e Ending) bool { return e.Exit.Name != v.Failure.Name })
	v.Followed = nameEndings(only(others, func(e Ending) bool { return e.failed() && e.Kind == byItself }))
	v.Stopped = nameEndings(only(others, Ending.wasStopped))
	if r.signal.active(c.now) {
		v.Signal = r.signal.signal.String()
	}
	if c.anyLost() {
		v = c.lossVerdict(v)
	}
	c.findHang(v)
	c.findGPUErrors(*v.Failure)
	return v
}
