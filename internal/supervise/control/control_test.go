package control

// Short scripted cases, for what the simulation's invariants do not pin down.

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rankshim/rankshim/internal/hang/stall"
	"github.com/rankshim/rankshim/internal/start/roster"
)

func TestBlame(t *testing.T) {
	rank := func(index, status int, signal string, at time.Duration) Ending {
		e := identify(roster.Process{Role: roster.Worker, Index: index}, "n").with(status, "ended")
		e.Signal = signal
		return Ending{Exit: e, at: at, task: index}
	}
	lostPeer := func(e Ending) Ending { e.LostPeer = true; return e }
	as := func(kind endingKind, e Ending) Ending { e.Kind = kind; return e }
	raised := func(e Ending) Ending { e.Raised = true; return e }
	for _, c := range []struct {
		name    string
		endings []Ending
		want    string
	}{
		{"the first", []Ending{rank(0, 2, "", 5*ms), rank(1, 3, "", 0)}, "rank 1, 3"},
		{"a crash close behind", []Ending{rank(0, 1, "", 0), rank(1, 139, "SIGSEGV", 900*ms)}, "rank 1, 139"},
		{"not a crash far behind", []Ending{rank(0, 1, "", 0), rank(1, 139, "SIGSEGV", 1100*ms)}, "rank 0, 1"},
		{"not one that lost its peer", []Ending{lostPeer(rank(0, 1, "", 0)), rank(1, 7, "", 9*time.Second)}, "rank 1, 7"},
		{"not the loss of a task that had told its cause", []Ending{rank(1, 7, "", 0), as(vanished, rank(1, 125, "", ms))}, "rank 1, 7"},
		{"one that we stopped as it exited", []Ending{lostPeer(rank(0, 1, "", 0)), as(stopped, rank(1, 143, "SIGTERM", 0)),
			raised(as(stopped, rank(2, 143, "SIGTERM", 0)))}, "rank 2, 1"},
		{"not one that only might be", []Ending{lostPeer(rank(0, 1, "", 0)), as(stopped, rank(1, 143, "SIGTERM", 0))}, "the job, 1"},
		{"not our own KILL", []Ending{lostPeer(rank(0, 1, "", 0)), as(stopped, rank(1, 137, "SIGKILL", 0))}, "the job, 1"},
		{"one that left early", []Ending{rank(1, 0, "", 0), lostPeer(rank(0, 1, "", time.Second))}, "rank 1, 1"},
		{"not one that left long ago", []Ending{rank(1, 0, "", 0), lostPeer(rank(0, 1, "", time.Hour))}, "rank 0, 1"},
		{"nobody if all lost a peer", []Ending{lostPeer(rank(0, 1, "", 0)), lostPeer(rank(1, 1, "", ms))}, "the job, 1"},
	} {
		if v := blame(c.endings, nil, false); fmt.Sprint(v.Failure.Name, ", ", v.Status) != c.want {
			t.Errorf("%s: want %s, got %s", c.name, c.want, describe(v))
		}
	}
}

func TestLastWords(t *testing.T) {
	for text, effect := range map[string]bool{
		"Watchdog caught collective operation timeout":                  true,
		"DistBackendError: NCCL operation timed out":                    true,
		"DistBackendError: NCCL communicator was aborted on rank 0":     true,
		"ncclRemoteError: possibly due to a remote process exiting":     true,
		"unhandled system error\nLast error:\nGot completion from peer": true,
		"TimeoutError: The read operation timed out":                    false,
		"unhandled cuda error":                                          false,
		"Received a dump signal\nCUDA error: uncorrectable ECC error":   false,
	} {
		s := newScript(Config{})
		s.feed(Ending{Exit: ExitWith(1, ""), Words: LastWords{Error: text}})
		if got := s.coordinator.run.endings[0].secondary(); got != effect {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

// A script drives one task that has the coordinator and one worker.
type script struct {
	*Task
	now      time.Duration
	seen     []string
	recorded []string
}

func newScript(cfg Config) *script {
	cfg.Job = &roster.Job{Nodes: []string{"n"}, Runners: []roster.Runner{{Tasks: []roster.TaskPlan{{Processes: []roster.Process{{Role: roster.Worker}}}}}}}
	s := new(script)
	s.Task, _ = NewTask(cfg)
	s.feed(Claimed{})
	return s
}

// feed notes what is done, and returns whether a sweep was asked for.
func (s *script) feed(e Event) (sweep bool) {
	for _, action := range s.Step(s.now, e) {
		note := ""
		switch a := action.(type) {
		case Sweep:
			sweep, note = true, a.Signal.String()
		case Notice:
			note = fmt.Sprint("notice", a.Kind)
		case Save:
			sweep = s.feed(Saved{Save: a}) || sweep
		case AskGPUs:
			sweep = s.feed(GPUs{}) || sweep
		case Record:
			s.recorded = append(s.recorded, a.Event)
		case Abandon, Release:
			note = strings.TrimPrefix(fmt.Sprintf("%T", a), "control.")
		}
		if note != "" && !slices.ContainsFunc(s.seen, func(seen string) bool { return strings.HasPrefix(seen, note) }) {
			s.seen = append(s.seen, fmt.Sprint(note, "@", s.now.Truncate(time.Second)))
		}
	}
	return sweep
}

func TestCleanup(t *testing.T) {
	notice := func(kind NoticeKind, at string) string { return fmt.Sprint("notice", kind, "@", at) }
	for _, c := range []struct {
		name   string
		signal Signal
		left   func(now time.Duration) Swept
		want   []string
	}{
		{"leftovers that outlive KILL", 0, func(now time.Duration) Swept { return Swept{Leftovers: now < 41*time.Second} },
			[]string{"SIGTERM@0s", "SIGKILL@30s", notice(Unkillable, "40s"), "Abandon@40s", "Release@41s"}},
		{"a filter that never ends", 0, func(now time.Duration) Swept { return Swept{Leftovers: now < 31*time.Second, Filters: true} },
			[]string{notice(FilterStopped, "30s"), "SIGTERM@30s", "Release@31s"}},
		{"a trainer below a wrapper", TERM, func(now time.Duration) Swept { return Swept{Leftovers: now < 10*time.Minute, Saving: true} },
			[]string{notice(AwaitingLeftovers, "1s"), "Release@10m0s"}},
		{"a reader that has stalled", 0, func(time.Duration) Swept { return Swept{Output: 9} }, []string{notice(OutputDiscarded, "30s"), "Release@30s"}},
		{"the same after TERM", TERM, func(time.Duration) Swept { return Swept{Output: 9} }, []string{notice(OutputDiscarded, "2s"), "Release@2s"}},
		{"a slow reader", 0, func(now time.Duration) Swept { return Swept{Output: int(9 - now/(20*time.Second))} }, []string{"Release@3m0s"}},
	} {
		s := newScript(Config{Grace: 30 * time.Second, NodeTimeout: 30 * time.Second})
		if c.signal != 0 {
			s.feed(Signalled{c.signal})
		}
		for sweep := s.feed(Ending{Exit: ExitWith(1, "")}); ; sweep = s.feed(Tick{}) {
			for sweep {
				sweep = s.feed(c.left(s.now))
			}
			at, ok := s.Deadline()
			if !ok {
				break
			}
			s.now = at
		}
		if !slices.Equal(s.seen, c.want) {
			t.Errorf("%s: want %v, got %v", c.name, c.want, s.seen)
		}
	}
}

func TestAHangIsToldOnceAndSoIsItsEnd(t *testing.T) {
	s := newScript(Config{Grace: 30 * time.Second, NodeTimeout: 30 * time.Second})
	var said []string
	for s.now < 30*time.Minute {
		s.now, _ = s.Deadline()
		actions := s.Step(s.now, Tick{})
		for i := 0; i < len(actions); i++ {
			switch a := actions[i].(type) {
			case Look: // it hangs from the first minute to the twentieth, and computes before and after
				still := s.now - time.Minute
				rank := stall.Summary{Rank: stall.Rank{Name: "rank 0"}, Still: s.now, NoData: s.now}
				if s.now < 20*time.Minute {
					rank.Idle = max(still, 0)
				}
				actions = append(actions, s.Step(s.now, Looked{Purpose: a.Purpose, Workers: map[int]stall.Summary{0: rank}})...)
			case Notice:
				said = append(said, fmt.Sprint(a.Kind, "@", s.now.Truncate(time.Minute)))
			case Send, Record:
			default:
				t.Fatalf("nothing is ended by default, but got %s", describe(a))
			}
		}
	}
	if want := []string{fmt.Sprint(Hung, "@6m0s"), fmt.Sprint(MovesAgain, "@20m0s")}; !slices.Equal(said, want) {
		t.Errorf("want %v, got %v", want, said)
	}
}

func TestNCCLIsAskedOnceInAStall(t *testing.T) {
	s := newScript(Config{Grace: time.Second, NodeTimeout: time.Minute, HangTimeout: 5 * time.Minute})
	asked, notes := map[Purpose]int{}, 0
	for s.now < 32*time.Minute {
		s.now, _ = s.Deadline()
		actions := s.Step(s.now, Tick{})
		for i := 0; i < len(actions); i++ {
			switch a := actions[i].(type) {
			case Look: // it moves for ten minutes, and then computes in one call
				still := max(s.now-10*time.Minute, 0)
				rank := stall.Summary{Rank: stall.Rank{Name: "rank 0"}, GPU: true, Spins: true, Still: still, NoData: still}
				if asked[a.Purpose]++; a.Purpose != Routine && still < 5*time.Minute {
					t.Fatalf("asked at %v", s.now)
				}
				actions = append(actions, s.Step(s.now, Looked{Purpose: a.Purpose, Workers: map[int]stall.Summary{0: rank}})...)
			case Notice:
				notes++
			default:
				t.Fatalf("got %s", describe(a))
			}
		}
	}
	if asked[ForNCCL] != 1 || asked[ForGPUs] != 3 || notes != 1 {
		t.Errorf("asked %v, with %d notes", asked, notes)
	}
}

func TestAnOldNCCLIsAskedOnlyAtTheEnd(t *testing.T) {
	for name, test := range map[string]struct {
		timeout      time.Duration
		wait         stall.Wait
		crashes      bool
		asks, status int
	}{
		"a hang":                    {10 * time.Minute, stall.Collective, false, 1, StatusHung},
		"asking crashes the job":    {10 * time.Minute, stall.Collective, true, 1, StatusHung},
		"a long computation":        {10 * time.Minute, "", false, 0, 0},
		"a hang that is only named": {0, stall.Collective, false, 0, 0},
	} {
		s := newScript(Config{Grace: time.Second, NodeTimeout: time.Minute, HangTimeout: test.timeout})
		asks, status := 0, 0
		for s.now < 20*time.Minute && status == 0 {
			s.now, _ = s.Deadline()
			actions := s.Step(s.now, Tick{})
			for i := 0; i < len(actions); i++ {
				var e Event
				switch a := actions[i].(type) {
				case Look:
					rank := stall.Summary{Rank: stall.Rank{Name: "rank 0"}, GPU: true, Wait: test.wait, Spins: test.wait == "", Still: s.now, NoData: s.now}
					e = Looked{Purpose: a.Purpose, Workers: map[int]stall.Summary{0: rank}, Evidence: stall.Evidence{OldNCCL: a.Purpose == ForNCCL}}
					if a.Purpose == ForLastWord {
						asks++
						if s.now < test.timeout {
							t.Errorf("%s: asked at %v", name, s.now)
						}
						if test.crashes {
							e = Ending{Exit: ExitWith(139, "SIGSEGV")}
						}
					}
				case AskGPUs:
					e = GPUs{}
				case Save:
					status = a.Verdict.Status
				}
				if e != nil {
					actions = append(actions, s.Step(s.now, e)...)
				}
			}
		}
		if asks != test.asks || status != test.status {
			t.Errorf("%s: asked %d times, and ended with %d", name, asks, status)
		}
	}
}

// The time a task must not grow with the job.
func BenchmarkHangJudgement(b *testing.B) {
	for _, tasks := range []int{256, 1024, 4096} {
		b.Run(fmt.Sprint(tasks), func(b *testing.B) {
			job, looks := &roster.Job{Runners: make([]roster.Runner, 1)}, make([]Message, tasks)
			for task := range tasks {
				p := roster.Process{Role: roster.Worker, Index: task}
				job.Nodes = append(job.Nodes, fmt.Sprint("node", task))
				job.Runners[0].Tasks = append(job.Runners[0].Tasks, roster.TaskPlan{Processes: []roster.Process{p}})
				looks[task].Looked = &lookedMessage{Ranks: []stall.Summary{{
					Rank: identify(p, "").rank(), Still: time.Hour, NoData: time.Hour, Idle: time.Hour,
					Wait: stall.Collective, Stack: []stall.Frame{{File: "train.py", Line: task % 7}},
				}}}
			}
			for b.Loop() { // from the start, through a hang, to its verdict
				c, _ := NewTask(Config{Job: job, HangTimeout: time.Minute})
				for task := range tasks {
					c.Step(0, Received{task, Message{Ready: &readyMessage{}}})
				}
				for task := range tasks {
					c.Step(0, Received{task, looks[task]})
				}
				c.Step(time.Minute, Tick{})
				for task := range tasks {
					c.Step(time.Minute, Received{task, Message{GPUs: new(GPUs)}})
				}
				if c.coordinator.verdict.Status != StatusHung {
					b.Fatal("no verdict")
				}
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*tasks), "µs/task")
		})
	}
}

func TestASignalIsRecordedOnce(t *testing.T) {
	s := newScript(Config{Grace: time.Second, NodeTimeout: time.Minute, Requeue: true})
	s.feed(Signalled{USR1})
	s.now += 3 * time.Second // another task's may come this late
	s.feed(Signalled{USR1})
	s.now += time.Second
	s.feed(Tick{})
	s.feed(Ending{})
	s.feed(Swept{})
	s.feed(Signalled{TERM}) // from the requeue, before scontrol has returned
	s.feed(Requeued{Done: true})
	if want := []string{"signal", "success", "requeue"}; !slices.Equal(s.recorded[1:], want) {
		t.Errorf("want an attempt and %q, got %q", want, s.recorded)
	}
}

func TestASuccessStandsOnlyIfNothingWasLost(t *testing.T) {
	const ever = time.Hour
	type child struct {
		rate         int64 // bytes a second
		writes, ends time.Duration
	}
	children := func(all ...child) func(time.Duration, bool) Swept {
		var before time.Duration
		return func(now time.Duration, stopped bool) Swept {
			if stopped {
				return Swept{}
			}
			e := Swept{Leftovers: true, Writers: map[int]Writer{}}
			for pid, c := range all {
				if now < c.writes {
					e.Writers[pid] = Writer{"cp", int64(float64(c.rate) * (now - before).Seconds())}
				} else if now < c.ends {
					e.Writers[pid] = Writer{}
				}
			}
			before = now
			return e
		}
	}
	monitor, monitorStopped := child{rate: 30 << 10, writes: ever}, fmt.Sprint("notice", MonitorStopped, "@9s")
	for name, c := range map[string]struct {
		left   func(now time.Duration, stopped bool) Swept
		stop   string
		status int
	}{
		"an idle child":                          {children(child{ends: ever}), "SIGTERM@1s", 0},
		"one that writes for a while":            {children(child{1 << 20, 3 * time.Second, ever}), "SIGTERM@7s", 0},
		"a slow copy that is cut short":          {children(child{rate: 34 << 10, writes: ever}), "SIGTERM@9s", StatusOwn},
		"a copy that has just paused":            {children(child{1 << 20, 6 * time.Second, ever}), "SIGTERM@9s", StatusOwn},
		"a monitor":                              {children(monitor), monitorStopped, 0},
		"two monitors":                           {children(monitor, monitor), monitorStopped, 0},
		"a monitor and a copy that ends":         {children(monitor, child{rate: 1 << 20, writes: 8 * time.Second}), monitorStopped, 0},
		"a monitor and a copy that is long done": {children(monitor, child{1 << 20, 3 * time.Second, ever}), monitorStopped, 0},
		"a monitor and a copy that is cut short": {children(child{rate: 1 << 20, writes: ever}, monitor), "SIGTERM@9s", StatusOwn},
		"a full disk":                            {func(time.Duration, bool) Swept { return Swept{LostOutput: "no space"} }, "Release@0s", StatusOwn},
	} {
		s := newScript(Config{Grace: 9 * time.Second, NodeTimeout: time.Minute})
		for sweep := s.feed(Ending{}); s.supervisor.phase != finished; sweep = s.feed(Tick{}) {
			for sweep {
				sweep = s.feed(c.left(s.now, s.seen != nil))
			}
			if at, ok := s.Deadline(); ok {
				s.now = at
			}
		}
		if s.seen[0] != c.stop || s.end.Status != c.status || s.coordinator.verdict.Status != c.status {
			t.Errorf("%s: want %s and status %d, got %v and %d", name, c.stop, c.status, s.seen, s.end.Status)
		}
	}
}
