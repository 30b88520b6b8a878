package stall

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/rankshim/rankshim/internal/testing/tier"
)

const (
	window = time.Minute
	long   = 10 * time.Minute
	site   = "/env/lib/python3.12/site-packages"
)

func TestMain(m *testing.M) {
	tier.SeedRapid()
	_ = flag.Set("rapid.checks", "2000")
	os.Exit(m.Run())
}

func own(line int) Frame { return Frame{File: "/home/u/train.py", Line: line, Function: "main"} }

var (
	allReduce = Frame{File: site + "/torch/distributed/distributed_c10d.py", Line: 3000, Function: "all_reduce"}
	backward  = Frame{File: site + "/torch/autograd/__init__.py", Line: 300, Function: "backward"}
	exited    = Summary{Exited: true}
)

func asleep(wait Wait, line int) Summary {
	s := Summary{State: "S", Still: long, NoData: long, Idle: long, Wait: wait, Stack: []Frame{own(line)}}
	switch wait {
	case Collective:
		s.Stack, s.Waited = []Frame{allReduce, own(line)}, long
	case Device:
		s.Stack, s.Waited = []Frame{backward, own(line)}, long
	}
	return s
}

func spinning(wait Wait, line int) Summary {
	s := asleep(wait, line)
	s.State, s.Idle, s.Spins = "R", 0, wait == "" || wait == Device
	return s
}

func onGPU(s Summary) Summary   { s.GPU = true; return s }
func polling(s Summary) Summary { s.Polls = true; return s }
func raising(s Summary) Summary { s.Raised = "MemoryError"; return s }
func serving(s Summary) Summary { s.Serves = true; return s }
func writing(s Summary) Summary { s.NoData, s.Idle, s.Working = 0, 0, long; return s }
func moving(s Summary) Summary  { s.Still = 0; return writing(s) }

func lasting(d time.Duration, s Summary) Summary {
	s.Still, s.NoData, s.Idle, s.Waited = d, d, d, min(d, s.Waited)
	return s
}

func afterWait(d time.Duration, s Summary) Summary {
	s = lasting(d, s)
	s.Waited = long
	return s
}

func blind(why string) Summary {
	return Summary{State: "S", Still: long, NoData: long, Idle: long, NoStacks: why, Detail: "no stacks: " + why}
}

func job(ranks ...Summary) []Summary {
	ranks = slices.Clone(ranks)
	for i := range ranks {
		ranks[i].Name, ranks[i].Index, ranks[i].Node = fmt.Sprint("rank ", i), i, fmt.Sprint("node", 1+i/2)
	}
	return ranks
}

func TestJudge(t *testing.T) {
	waits, reads, native := asleep(Collective, 1), asleep(System, 2), asleep("", 3)
	item, frozen := spinning("", 4), asleep(Frozen, 1)
	for _, test := range []struct {
		name     string
		ranks    []Summary
		state    State
		suspects []int
	}{
		{"no ranks", nil, Healthy, nil},
		{"all exited", job(exited, exited), Healthy, nil},
		{"all move", job(moving(waits), moving(reads)), Healthy, nil},
		{"not for long enough", job(lasting(window-1, waits), lasting(window-1, reads)), Healthy, nil},
		{"one has only just stopped", job(waits, lasting(time.Second, reads)), Busy, []int{1}},
		{"one of two reads", job(waits, reads), Hung, []int{1}},
		{"most read", job(reads, waits, reads), Hung, []int{0, 2}},
		{"alone", job(native), Hung, []int{0}},
		{"stopped inside the collective", job(waits, frozen, reads), Hung, []int{1}},
		{"all loaders", job(asleep(Loader, 1), asleep(Loader, 1)), Hung, []int{0, 1}},
		{"all on one line", job(reads, reads), Hung, nil},
		{"all in one collective", job(waits, waits), Hung, nil},
		{"two in different collectives", job(waits, asleep(Collective, 9)), Hung, nil},
		{"one in another collective", job(waits, asleep(Collective, 9), waits), Hung, []int{1}},
		{"a pipeline that only waits", job(asleep(Collective, 8), waits, waits, waits, asleep(Collective, 9)), Hung, nil},
		{"a lock", job(waits, native), Hung, []int{1}},
		{"most in native code, which may be a wait", job(native, native, waits), Hung, nil},
		{"the others wait in native code", job(native, reads), Hung, []int{1}},
		{"the others poll for a file", job(reads, asleep(System, 9), reads), Hung, []int{1}},
		{"most poll or are stuck, and one may wait", job(reads, native, reads), Hung, nil},
		{"exited early", job(waits, exited, exited), Hung, []int{1, 2}},
		{"exited, and the others wait in native code", job(native, exited, native), Hung, []int{1}},
		{"the last one cannot exit", job(exited, asleep(Exit, 1), exited), Hung, []int{1}},
		{"the last one still writes", job(exited, writing(reads)), Busy, nil},
		{"a checkpoint", job(waits, writing(reads)), Busy, []int{1}},
		{"a large collective", job(writing(waits), waits), Busy, nil},
		{"a long backward", job(spinning(Device, 1), asleep(Device, 1)), Busy, nil},
		{"a long backward on all", job(spinning(Device, 1), spinning(Device, 1)), Busy, nil},
		{"a long native call on all", job(item, item), Busy, nil},
		{"a long native call on two", job(item, item, waits, native), Busy, []int{0, 1}},
		{"a long native call on one GPU", job(onGPU(item), native), Busy, nil},
		{"spins for a reader", job(item, reads, item), Hung, []int{1}},
		{"all GPUs spin", job(onGPU(item), onGPU(item)), Hung, nil},
		{"one GPU spins for a loader", job(onGPU(item), asleep(Loader, 1)), Hung, []int{1}},
		{"GPUs spin for a checkpoint", job(onGPU(item), onGPU(item), writing(reads)), Busy, []int{2}},
		{"GPUs spin, one of them on another line", job(onGPU(item), onGPU(item), onGPU(spinning(Collective, 1))), Hung, nil},
		{"a lone waiter, and a rank that is stuck", job(onGPU(item), onGPU(reads)), Hung, []int{1}},
		{"a lone spinner, and a rank that polls for it", job(onGPU(item), onGPU(polling(reads))), Busy, nil},
		{"two lone spinners", job(onGPU(item), onGPU(spinning("", 5))), Busy, nil},
		{"one polls for the lock of one that is stuck", job(waits, polling(asleep(System, 7)), reads), Hung, []int{2}},
		{"one waits in its finally block", job(waits, raising(asleep(Collective, 9))), Hung, []int{1}},
		{"one handles a timeout, and one is stuck", job(raising(waits), reads, waits), Hung, []int{1}},
		{"all handle an exception", job(raising(waits), raising(waits)), Hung, nil},
		{"not Python", job(blind(NotPython), blind(NotPython)), Hung, nil},
		{"one is still in its wrapper", job(waits, blind(NotPython)), Hung, []int{1}},
		{"one cannot be read", job(waits, waits, blind("denied")), Hung, nil},
		{"an idle server", job(moving(reads), serving(reads)), Healthy, nil},
		{"only servers", job(exited, serving(reads)), Healthy, nil},
		{"an idle server is no suspect", job(native, native, serving(reads)), Hung, nil},
		{"a server works", job(native, serving(spinning(Collective, 1))), Busy, nil},
		{"a server is stopped", job(native, serving(frozen)), Hung, []int{1}},
	} {
		t.Run(test.name, func(t *testing.T) {
			v := Judge(test.ranks, window, Evidence{})
			if got := v.Hang().Suspects; v.State != test.state || !slices.Equal(got, test.suspects) {
				t.Errorf("want %s with %v, got %s with %v", test.state, test.suspects, v.State, got)
			}
		})
	}
}

func TestAwaited(t *testing.T) {
	const brief = 200 * time.Millisecond
	waits, reads, unknown := asleep(Collective, 1), asleep(System, 2), Summary{}
	for _, test := range []struct {
		name      string
		survivors []Summary
		failed    Summary
		timedOut  bool
		suspects  []int
	}{
		{"stuck all along", job(waits, reads), waits, true, []int{1}},
		{"stuck all along, and a peer is lost", job(waits, reads), waits, false, []int{1}},
		{"stopped", job(asleep(Frozen, 1), reads), waits, true, []int{0}},
		{"on a lock", job(waits, asleep("", 3)), waits, true, []int{1}},
		{"a long checkpoint", job(waits, moving(reads)), waits, true, []int{1}},
		{"all wait", job(waits, asleep(Collective, 9)), waits, true, nil},
		{"most may wait in native code", job(asleep("", 3), asleep("", 3)), waits, true, nil},
		{"a victim handles its timeout", job(lasting(brief, asleep(System, 7)), reads), waits, true, []int{1}},
		{"a victim has slept since its timeout", job(afterWait(long*3/4, asleep(System, 7)), reads), afterWait(time.Second, asleep(Exit, 1)), true, []int{1}},
		{"no history, and a victim exits slowly", job(asleep(Exit, 7)), unknown, true, nil},
		{"only victims", job(lasting(brief, reads), lasting(0, asleep("", 3))), waits, true, nil},
		{"an idle server", job(serving(reads)), waits, true, nil},
		{"a GPU's waiter", job(onGPU(spinning("", 4)), reads), waits, true, []int{1}},
		{"only GPUs' waiters", job(onGPU(spinning("", 4))), waits, true, nil},
		{"raised, and lingers in a collective", job(waits, raising(asleep(Collective, 9))), waits, true, []int{1}},
		{"no history", job(lasting(brief, waits), lasting(brief, reads)), unknown, true, []int{1}},
		{"no history, and two places", job(lasting(brief, asleep(System, 7)), lasting(brief, reads)), unknown, true, nil},
		{"no history, and a victim exits", job(lasting(brief, asleep(Exit, 7))), unknown, true, nil},
		{"a peer is lost in a healthy job", job(lasting(brief, reads)), lasting(0, waits), false, nil},
	} {
		t.Run(test.name, func(t *testing.T) {
			v := Awaited(test.survivors, []Summary{test.failed}, test.timedOut)
			if got := v.Hang().Suspects; !slices.Equal(got, test.suspects) || (v.State == Hung) != (len(got) > 0) {
				t.Errorf("want %v, got %s with %v", test.suspects, v.State, got)
			}
		})
	}
}

func anyRank(t *rapid.T) Summary {
	wait := rapid.SampledFrom([]Wait{"", Collective, Device, Loader, Child, Threads, Exit, System, Frozen}).Draw(t, "wait")
	line := rapid.IntRange(1, 3).Draw(t, "line")
	quiet := asleep(wait, line)
	s := rapid.SampledFrom([]Summary{
		quiet, quiet, quiet, quiet, spinning(wait, line), writing(quiet), moving(quiet), exited, blind(NotPython), serving(quiet),
	}).Draw(t, "rank")
	s.GPU = rapid.Bool().Draw(t, "gpu")
	return s
}

func TestJudgeProperties(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ranks := job(rapid.SliceOfN(rapid.Custom(anyRank), 1, 6).Draw(t, "ranks")...)
		v := Judge(ranks, window, Evidence{})
		for _, s := range ranks {
			mayBeSpin := !s.Serves && (s.Waiting() || s.Wait == "")
			if v.State == Hung && !s.Exited && (s.NoData < window || s.Idle < window && !mayBeSpin) {
				t.Fatalf("hung, though %s works", s.Name)
			}
		}
		for _, s := range v.Suspects {
			if s.Serves && s.Wait != Frozen {
				t.Fatalf("the idle server %s is a suspect", s.Name)
			}
		}
		var grouped []Rank
		for _, g := range v.Groups {
			grouped = append(grouped, g.Ranks...)
		}
		if len(grouped) != len(ranks) || Names(grouped) != Names(ranksOf(ranks)) || v.Headline() == "" || len(v.Lines()) != len(v.Groups) {
			t.Fatalf("the groups are %+v", v.Groups)
		}
		other := Judge(rapid.Permutation(ranks).Draw(t, "order"), window, Evidence{})
		if other.State != v.State || other.Hang().SuspectNames != v.Hang().SuspectNames {
			t.Fatalf("the order matters: %s, or %s", v.Cause(), other.Cause())
		}
	})
}

func TestStuckRanksAreNamedAmongAnyWaiters(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		wait := rapid.SampledFrom([]Wait{Loader, Child, Threads, Exit, System, Frozen}).Draw(t, "wait")
		waiter := asleep
		if rapid.Bool().Draw(t, "spin") {
			waiter = spinning
		}
		ranks, want := []Summary{waiter(Collective, 1), asleep(wait, 1)}, []int{1}
		for range rapid.IntRange(0, 20).Draw(t, "more") {
			line := rapid.IntRange(1, 4).Draw(t, "line")
			next := rapid.SampledFrom([]Summary{waiter(Collective, line), waiter(Device, line), asleep(wait, line)}).Draw(t, "next")
			if !next.Waiting() {
				want = append(want, len(ranks))
			}
			ranks = append(ranks, next)
		}
		ranks = job(ranks...)
		for _, v := range []Verdict{Judge(ranks, window, Evidence{}), Awaited(ranks[1:], ranks[:1], true)} {
			if got := v.Hang().Suspects; v.State != Hung || v.For != long || !slices.Equal(got, want) {
				t.Fatalf("want %v, got %s for %v with %v", want, v.State, v.For, got)
			}
		}
	})
}
