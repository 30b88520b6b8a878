package stall

import (
	"regexp"
	"strings"
	"testing"
	"time"
)

func stdlib(file, function string) Frame {
	return Frame{File: "/env/lib/python3.12/" + file, Function: function}
}

var (
	dashC     = Frame{File: "<string>", Line: 1, Function: "<module>"}
	spawned   = []Frame{stdlib("multiprocessing/process.py", "_bootstrap"), stdlib("multiprocessing/spawn.py", "spawn_main"), dashC}
	spawnJoin = Frame{File: site + "/torch/multiprocessing/spawn.py", Function: "join"}
	agent     = Frame{File: site + "/torch/distributed/elastic/agent/server/api.py", Function: "_invoke_run"}
)

// process is asleep in a system call, or with none spins.
func process(pid, parent int, call string, stack ...Frame) Process {
	p := Process{PID: pid, Parent: parent, Name: "python", GPU: true, Framework: true, Main: Thread{ID: pid, State: "S", Call: call, Ran: 1, Stack: stack}}
	if call == "" {
		p.Main.State = "R"
	}
	return p
}

func TestRanksBelowAWorker(t *testing.T) {
	child := func(pid int, call string, stack ...Frame) Process {
		return process(pid, 10, call, append(stack, spawned...)...)
	}
	with := func(p Process, edit func(*Process)) Process { edit(&p); return p }
	forked := func(p Process) Process { return with(p, func(p *Process) { p.Forked = true }) }
	ranked := func(rank string, p Process) Process { return with(p, func(p *Process) { p.Rank = rank }) }
	plain := func(p Process) Process { return with(p, func(p *Process) { p.GPU, p.Framework = false, false }) }
	tracker := plain(process(11, 10, "read", stdlib("multiprocessing/resource_tracker.py", "main"), dashC))
	spawner, waiter := process(10, 1, "poll", spawnJoin, own(90)), process(10, 1, "wait", own(90))
	shell := Process{PID: 10, Parent: 1, NoStacks: NotPython, Main: Thread{State: "S", Call: "wait"}}
	pool, evaluator := stdlib("multiprocessing/pool.py", "worker"), Frame{File: "/home/u/evaluate.py", Line: 7, Function: "main"}
	const stuck = `^hung: (child process 13 of )?rank 0 on  is at train.py:2 in main.*\n.*in its child process (13|python); asleep in read`
	for _, test := range []struct {
		name      string
		processes []Process
		want      string
	}{
		{"mp.spawn", []Process{spawner, tracker, child(12, "", own(4)), child(13, "read", own(2)), child(14, "", own(5))}, stuck},
		{"on Gloo", []Process{spawner, tracker, child(12, "futex", allReduce, own(4)), child(13, "read", own(2))}, stuck},
		{"with no framework", []Process{plain(waiter), tracker, plain(child(12, "futex", allReduce, own(4))), plain(child(13, "read", own(2)))}, stuck},
		{"torchrun", []Process{process(10, 1, "sleep", agent), ranked("2", process(12, 10, "", own(4))), ranked("3", process(13, 10, "read", own(2)))},
			`^hung: child process 13 \(RANK=3\) of rank 0 on  is at train.py:2`},
		{"a script", []Process{waiter, process(12, 10, "", own(4)), process(13, 10, "read", own(2))}, stuck},
		{"forked before CUDA was loaded", []Process{plain(waiter), forked(child(12, "", own(4))), forked(child(13, "read", own(2)))}, stuck},
		{"forked by PyTorch's launcher", []Process{spawner, forked(child(12, "", own(4))), forked(child(13, "read", own(2)))}, stuck},
		{"a fork server", []Process{waiter, process(11, 10, "poll", stdlib("multiprocessing/forkserver.py", "main"), dashC),
			forked(process(12, 11, "", own(4))), forked(process(13, 11, "read", own(2)))}, stuck},
		{"a shell", []Process{process(12, 10, "", own(4)), shell, process(13, 10, "read", own(2))}, stuck},
		{"all wait", []Process{spawner, child(12, "", allReduce, own(4)), child(13, "", allReduce, own(4))}, "^hung: all ranks are at train.py:4"},
		{"one computes", []Process{spawner, child(12, "", allReduce, own(4)), child(13, "", own(5))}, "^stalled but busy"},
		{"all compute", []Process{spawner, child(12, "", own(4)), child(13, "", own(4))}, "^stalled but busy"},
		{"a pool", []Process{waiter, child(12, "", own(4), pool), child(13, "read", own(2), pool)}, "^stalled but busy"},
		{"forked helpers", []Process{waiter, forked(child(12, "", own(4))), forked(child(13, "read", own(2)))}, "^stalled but busy"},
		{"one helper", []Process{waiter, process(12, 10, "", own(4))}, "^stalled but busy"},
		{"another program beside the trainer", []Process{process(12, 10, "", own(4)), shell, process(13, 10, "read", evaluator)}, "^stalled but busy"},
		{"the ranks wait for a download", []Process{spawner, child(12, "read", own(2)), child(13, "read", own(2)), plain(process(14, 10, ""))}, "^stalled but busy"},
	} {
		h := History{Rank: Rank{Name: "rank 0"}}
		for second := range 11 {
			var s Sample
			for _, p := range test.processes {
				if p.Main.State == "R" {
					p.CPU = time.Duration(second) * time.Second
					p.Main.Ran += p.CPU
				}
				s.Processes = append(s.Processes, p)
			}
			h.Add(time.Duration(second)*time.Second, s)
		}
		v := Judge([]Summary{h.Summary()}, 10*time.Second, Evidence{})
		got := string(v.State) + ": " + v.Cause() + "\n" + strings.Join(v.Lines(), "\n")
		if !regexp.MustCompile(test.want).MatchString(got) || len(v.Hang().Suspects) > 1 {
			t.Errorf("%s: got %s", test.name, got)
		}
	}
}
