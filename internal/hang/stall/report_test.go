package stall

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func stuckLoader() []Summary {
	ranks := slices.Repeat([]Summary{asleep(Device, 93)}, 64)
	ranks[3] = asleep(Loader, 88)
	ranks[3].Stack = []Frame{{File: "/home/u/data.py", Line: 41, Function: "load_batch"}, own(88)}
	ranks[3].Detail = "in its loader's process; asleep in read"
	return job(ranks...)
}

func TestReport(t *testing.T) {
	waits := asleep(Collective, 1)
	for name, test := range map[string]struct {
		ranks []Summary
		want  []string
	}{
		"a loader": {stuckLoader(), []string{
			"the job has hung for 10m: rank 3 on node2 is at data.py:41 in load_batch, and the others wait for it",
			"rank 3         data.py:41 load_batch < train.py:88 main   (in its loader's process; asleep in read)",
			"ranks 0-2,4-63 train.py:93 main > backward in torch/autograd/__init__.py:300",
		}},
		"one line": {job(waits, waits), []string{
			"the job has hung for 10m: all ranks are at train.py:1 in main, and no rank can be singled out",
			"ranks 0-1 train.py:1 main > all_reduce in torch/distributed/distributed_c10d.py:3000",
		}},
		"two places": {job(asleep(System, 2), waits, asleep(System, 3)), []string{
			"the job has hung for 10m: rank 0 on node1 is at train.py:2 in main, with rank 2 suspected too, and the others wait for them",
			"rank 0 train.py:2 main", "rank 2 train.py:3 main", "rank 1 train.py:1 main > all_reduce in torch/distributed/distributed_c10d.py:3000",
		}},
		"not Python": {job(blind(NotPython), blind(NotPython)), []string{
			"the job has hung for 10m: no rank can be singled out", "ranks 0-1 no stacks: not Python",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			v := Judge(test.ranks, window, Evidence{})
			if diff := cmp.Diff(test.want, append([]string{v.Headline()}, v.Lines()...)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestTheLineTellsTheRankApart(t *testing.T) {
	in := func(file string, line int, function string) Frame {
		return Frame{File: site + "/" + file, Line: line, Function: function}
	}
	script, fit := Frame{File: "train.py", Line: 3, Function: "<module>"}, in("lab/trainer.py", 10, "fit")
	others := []Frame{backward, in("lab/loop.py", 5, "step"), in("lab/loop.py", 1, "epoch"), fit, own(9), script}
	for want, stack := range map[string][]Frame{
		"lab/loop.py:7 load < lab/loop.py:2 epoch < lab/trainer.py:10 fit": {in("lab/loop.py", 7, "load"), in("lab/loop.py", 2, "epoch"), fit, own(9), script},
		"lab/ddp.py:4 barrier > all_reduce in torch/distributed/distributed_c10d.py:3000 < lab/trainer.py:20 save < lab/hooks.py:1 a < lab/loop.py:3 epoch": {
			allReduce, in("lab/ddp.py", 4, "barrier"), in("lab/trainer.py", 20, "save"), in("lab/hooks.py", 1, "a"), in("lab/hooks.py", 2, "b"), in("lab/loop.py", 3, "epoch"), fit, own(9), script},
		"train.py:8 main > wait in torch/utils/file_baton.py:50":                              {in("torch/utils/file_baton.py", 50, "wait"), own(8), script},
		"train.py:4 main > get in lab/net.py:6 > join in threading.py:1149 < train.py:9 main": {join, in("lab/net.py", 6, "get"), own(4), fit, own(9), script},
	} {
		ranks := job(asleep(System, 0), asleep(Device, 0))
		ranks[0].Stack, ranks[1].Stack = shorten(stack), shorten(others)
		if got := Judge(ranks, window, Evidence{}).Groups[0].Text(); got != want {
			t.Errorf("want %s, got %s", want, got)
		}
	}
}

func manyStacks(n int) []Summary {
	ranks := make([]Summary, n)
	for i := range ranks {
		ranks[i] = asleep([]Wait{System, Collective, Device}[i%3], i%500)
	}
	return job(ranks...)
}

func TestLargeReportFitsAScreen(t *testing.T) {
	v := Judge(manyStacks(4096), window, Evidence{})
	lines := append(v.Lines(), v.Headline())
	if len(lines) > 20 || slices.ContainsFunc(lines, func(line string) bool { return len(line) > 160 }) {
		t.Errorf("got\n%s", strings.Join(lines, "\n"))
	}
	if text := strings.Join(lines, "\n"); !strings.Contains(text, "> all_reduce") && !strings.Contains(text, "> backward") {
		t.Errorf("no waiting rank is shown:\n%s", text)
	}
}

func BenchmarkJudge4096(b *testing.B) {
	ranks := manyStacks(4096)
	for b.Loop() {
		Judge(ranks, window, Evidence{})
	}
}

func TestJSON(t *testing.T) {
	for want, ranks := range map[string][]Summary{
		`{"suspects":[3],"suspect_names":"rank 3","file":"/home/u/data.py","line":41,"function":"load_batch","groups":[{"ranks":[3],`: stuckLoader(),
		`{"suspects":[],"groups":[{"ranks":[0,1],"names":"ranks 0-1","stack":[],`:                                                     job(blind(NotPython), blind(NotPython)),
	} {
		// Summaries reach the judge as JSON.
		var received []Summary
		sent, err := json.Marshal(ranks)
		if err != nil || json.Unmarshal(sent, &received) != nil || !cmp.Equal(ranks, received) {
			t.Fatalf("%v: %s", err, cmp.Diff(ranks, received))
		}
		got, err := json.Marshal(Judge(received, window, Evidence{}).Hang())
		if err != nil || !strings.HasPrefix(string(got), want) {
			t.Errorf("want %s..., got %s, %v", want, got, err)
		}
	}
}

func TestStacks(t *testing.T) {
	s := sampleAt(0)
	s.Processes[0].Name, s.Processes[0].Main.ID = "python", 10
	s.Processes[0].Threads = []Thread{{Stack: []Frame{own(5)}}}
	s.Processes[1].Parent, s.Processes[1].Main.ID = 10, 11
	lose(&s.Processes[1])
	const want = `process 10 (python), child of 0
  thread 10, asleep in read
    /home/u/train.py:1 main
  a thread
    /home/u/train.py:5 main
process 11 (child), child of 10
  no stacks: denied
  thread 11, asleep in sleep
`
	if diff := cmp.Diff(want, s.Stacks()); diff != "" {
		t.Error(diff)
	}
}
