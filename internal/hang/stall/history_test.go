package stall

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

var (
	getData    = Frame{File: site + "/torch/utils/data/dataloader.py", Line: 1440, Function: "_get_data"}
	workerLoop = Frame{File: site + "/torch/utils/data/_utils/worker.py", Line: 350, Function: "_worker_loop"}
	queueGet   = Frame{File: "/env/lib/python3.12/multiprocessing/queues.py", Line: 113, Function: "get"}
	join       = Frame{File: "/env/lib/python3.12/threading.py", Line: 1149, Function: "join"}
	shutdown   = Frame{File: "/env/lib/python3.12/threading.py", Line: 1624, Function: "_shutdown"}
)

func counted(f Frame, n int) Frame { f.Counters = uint64(n); return f }

// sampleAt has a trainer and a child, both asleep but for a wake-up each second.
func sampleAt(second int) Sample {
	ran := time.Duration(1 + second)
	return Sample{Processes: []Process{
		{PID: 10, Main: Thread{State: "S", Call: "read", Ran: ran, Stack: []Frame{own(1)}}},
		{PID: 11, Name: "child", Main: Thread{State: "S", Call: "sleep", Ran: ran, Stack: []Frame{own(2)}}},
	}}
}

// follow takes eleven samples, a second apart.
func follow(rank Rank, edit func(i int, trainer, child *Process)) Summary {
	h := History{Rank: rank}
	for i := range 11 {
		s := sampleAt(i)
		edit(i, &s.Processes[0], &s.Processes[1])
		h.Add(time.Hour+time.Duration(i)*time.Second, s)
	}
	return h.Summary()
}

func lose(p *Process) { p.Main.Stack, p.NoStacks = nil, "denied" }

func TestHistory(t *testing.T) {
	core := func(i int) time.Duration { return time.Duration(i) * time.Second }
	for _, test := range []struct {
		name                string
		edit                func(i int, trainer, child *Process)
		still, noData, idle time.Duration // seconds
	}{
		{"blocked", func(int, *Process, *Process) {}, 10, 10, 10},
		{"a counter", func(i int, p, _ *Process) { p.Main.Stack[0].Counters = uint64(i) }, 0, 0, 0},
		{"a counter that stops", func(i int, p, _ *Process) { p.Main.Stack[0].Counters = uint64(min(i, 4)) }, 6, 6, 6},
		{"a global", func(i int, p, _ *Process) { p.Main.Globals = uint64(i) }, 0, 0, 0},
		{"another thread's global", func(i int, p, _ *Process) { p.Main.Globals, p.Main.Ran = uint64(i), 1 }, 10, 10, 10},
		{"a loader's poll", func(i int, p, _ *Process) { p.Main.Stack = []Frame{counted(queueGet, i), counted(getData, i), own(1)} }, 10, 10, 10},
		{"a tracker thread", func(i int, p, _ *Process) { p.Bytes, p.CPU, p.Faults = uint64(i)<<10, core(i)/50, uint64(i) }, 10, 10, 10},
		{"a tracker process", func(i int, _, c *Process) { c.Main.Stack[0].Counters = uint64(i) }, 10, 10, 10},
		{"computes", func(i int, p, _ *Process) { p.CPU = core(i) }, 10, 10, 0},
		{"gets no core", func(_ int, p, _ *Process) { p.Main.State = "R" }, 10, 10, 0},
		{"writes", func(i int, p, _ *Process) { p.Bytes = uint64(i) << 20 }, 10, 0, 0},
		{"compiles", func(i int, p, _ *Process) { p.Faults = uint64(i) * 3000 }, 10, 0, 0},
		{"a child computes", func(i int, _, c *Process) { c.CPU = core(i) }, 10, 0, 0},
		{"a child downloads", func(i int, _, c *Process) { c.Bytes = uint64(i) << 20 }, 10, 0, 0},
		{"a waiter's child computes", func(i int, p, c *Process) { p.Main.Stack, c.CPU = []Frame{allReduce, own(1)}, core(i) }, 10, 10, 10},
		{"an awaited child moves", func(i int, p, c *Process) { p.Main.Call, c.Main.Stack[0].Counters = "wait", uint64(i) }, 10, 0, 0},
		{"a slow loader", func(i int, p, c *Process) {
			p.Main.Stack, c.Main.Stack = []Frame{getData, own(1)}, []Frame{counted(own(2), i), workerLoop}
		}, 10, 0, 0},
		{"every other read fails", func(i int, p, _ *Process) {
			if i%2 == 1 {
				lose(p)
			}
		}, 10, 10, 10},
		{"unreadable and asleep", func(_ int, p, c *Process) { lose(p); p.Main.Ran, c.Main.Ran = 1, 1 }, 10, 10, 10},
		{"unreadable and waking", func(_ int, p, c *Process) { lose(p); c.Main.Ran = 1 }, 0, 0, 0},
		{"denied from the third sample", func(i int, p, _ *Process) {
			if i >= 2 {
				lose(p)
			}
		}, 0, 0, 0},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := follow(Rank{}, test.edit)
			got := []time.Duration{s.Still / time.Second, s.NoData / time.Second, s.Idle / time.Second}
			if want := []time.Duration{test.still, test.noData, test.idle}; !slices.Equal(got, want) {
				t.Errorf("want still, without data and idle for %d s, got %d", want, got)
			}
		})
	}
}

func TestHistoryBesideAGPU(t *testing.T) {
	core := func(i int) time.Duration { return time.Duration(i) * time.Second }
	once := func(i, at int) uint64 { return 500_000 * uint64(min(i/at, 1)) }
	for _, test := range []struct {
		name         string
		edit         func(i int, p *Process, thread *Thread)
		noData, idle time.Duration // seconds
	}{
		{"a native thread spins", func(i int, p *Process, _ *Thread) { p.CPU = core(i) }, 10, 10},
		{"it polls beside a lock", func(i int, p *Process, _ *Thread) { p.Main.Call, p.CPU, p.Kernel = "futex", core(i), core(i)/2 }, 10, 10},
		{"a pool computes", func(i int, p *Process, _ *Thread) { p.Main.Call, p.CPU = "futex", core(i) }, 10, 0},
		{"a Python thread computes", func(i int, _ *Process, t *Thread) { t.Ran += core(i) }, 10, 0},
		{"the store answers", func(i int, p *Process, _ *Thread) { p.Bytes = uint64(i) << 20 }, 10, 10},
		{"a Python thread writes", func(i int, _ *Process, t *Thread) { t.Bytes = uint64(i) << 20 }, 0, 0},
		{"a native thread writes a file", func(i int, p *Process, _ *Thread) { p.Stored = uint64(i) << 20 }, 0, 0},
		{"a flight record", func(i int, p *Process, _ *Thread) { p.Stored, p.Faults = once(i, 6), once(i, 6)/1000 }, 10, 10},
		{"a second burst", func(i int, p *Process, _ *Thread) { p.Stored = once(i, 4) + once(i, 9) }, 1, 1},
		{"a large burst", func(i int, p *Process, _ *Thread) { p.Stored = once(i, 6) * 1000 }, 4, 4},
		{"a thread with no id may be any", func(i int, p *Process, t *Thread) { t.Ran, p.CPU = 0, core(i) }, 10, 0},
	} {
		s := follow(Rank{}, func(i int, p, _ *Process) {
			p.GPU, p.Threads = true, []Thread{{ID: 12, Ran: 1}}
			test.edit(i, p, &p.Threads[0])
		})
		if s.NoData != test.noData*time.Second || s.Idle != test.idle*time.Second {
			t.Errorf("%s: got %+v", test.name, s)
		}
	}
}

func TestAWaitIsRemembered(t *testing.T) {
	s := follow(Rank{}, func(i int, p, _ *Process) {
		if i <= 7 {
			p.Main.Stack = []Frame{allReduce, own(1)}
		}
	})
	if s.Waiting() || s.Waited != 7*time.Second || s.Still != 2*time.Second {
		t.Errorf("got %+v", s)
	}
}

func TestAServersLoopIsNoWork(t *testing.T) {
	s := follow(Rank{Serves: true}, func(i int, p, _ *Process) { p.Main.Stack[0].Counters = uint64(i) })
	if s.Idle != 10*time.Second {
		t.Errorf("got %+v", s)
	}
}

func TestWhereToPoint(t *testing.T) {
	thread := func(line int, call string, ran int) Thread {
		return Thread{ID: line, State: "S", Call: call, Ran: time.Duration(ran), Stack: []Frame{own(line)}}
	}
	for _, test := range []struct {
		name   string
		edit   func(i int, trainer, child *Process)
		wait   Wait
		line   int
		detail string
	}{
		{"its own line", func(int, *Process, *Process) {}, System, 1, "asleep in read"},
		{"state D", func(_ int, p, _ *Process) { p.Main.State = "D" }, Frozen, 1, "in state D, in read"},
		{"a child", func(_ int, p, _ *Process) { p.Main.Call = "wait" }, Child, 2, "in its child process child; asleep in sleep"},
		{"a loader", func(_ int, p, c *Process) {
			p.Main.Stack, c.Main.Stack = []Frame{queueGet, getData, own(1)}, []Frame{own(2), workerLoop}
		}, Loader, 2, "in its loader's process; asleep in sleep"},
		{"an idle loader", func(_ int, p, c *Process) {
			p.Main.Stack, c.Main.Stack = []Frame{queueGet, getData, own(1)}, []Frame{queueGet, workerLoop}
		}, Loader, 1, "asleep in read"},
		{"a joined thread, not a helper or a tracker", func(i int, p, _ *Process) {
			p.Main.Stack = []Frame{join, own(1)}
			p.Threads = []Thread{thread(5, "futex", 1), thread(6, "futex", 1), thread(7, "sleep", i)}
		}, Threads, 6, "in another thread; asleep in futex"},
		{"a thread in a queue at exit", func(_ int, p, _ *Process) {
			p.Main.Stack, p.Threads = []Frame{shutdown}, []Thread{thread(7, "futex", 1)}
			p.Threads[0].Stack = []Frame{{File: "/env/lib/python3.12/queue.py", Function: "get"}, own(7)}
		}, Exit, 7, "in a thread that blocks its exit; asleep in futex"},
		{"a loader that waits for the GPU", func(_ int, p, _ *Process) {
			p.GPU, p.Main.Stack, p.Threads = true, []Frame{getData, own(1)}, []Thread{{Stack: []Frame{{Function: "pin_memory"}}}}
		}, Device, 1, "asleep in read"},
		{"a thread that polls at exit", func(i int, p, _ *Process) {
			p.Main.Stack, p.Threads = []Frame{shutdown}, []Thread{thread(7, "sleep", i)}
		}, Exit, 7, "in a thread that blocks its exit; asleep in sleep"},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := follow(Rank{}, test.edit)
			if f := group([]Summary{s}, nil)[0].Where(); s.Wait != test.wait || f.Line != test.line || s.Detail != test.detail {
				t.Errorf("got %+v", s)
			}
		})
	}
}

func TestHistoryProperties(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var h History
		var since time.Duration
		for i := range rapid.IntRange(1, 30).Draw(t, "samples") {
			now, s := time.Duration(i)*time.Second, sampleAt(i)
			p := &s.Processes[0]
			switch rapid.IntRange(0, 9).Draw(t, "event") {
			case 0:
				s = Sample{}
			case 1:
				lose(p)
			case 2:
				s.Processes, s.Brief = s.Processes[:1], true
			case 3:
				p.Main.Stack = rapid.SliceOf(rapid.SampledFrom([]Frame{own(i), getData, join, shutdown, allReduce})).Draw(t, "stack")
			case 4:
				p.CPU, p.Bytes = time.Second, 1<<30
			case 5:
				h.Reset()
				since = now
			}
			h.Add(now, s)
			got := h.Summary()
			if !slices.IsSorted([]time.Duration{0, got.Idle, got.NoData, got.Still, now - since}) || got.CPU < 0 {
				t.Fatalf("after %v: %+v", now-since, got)
			}
			if len(got.Stack) > maxTellingFrames+maxPlumbingFrames {
				t.Fatalf("the stack has %d frames", len(got.Stack))
			}
		}
	})
}
