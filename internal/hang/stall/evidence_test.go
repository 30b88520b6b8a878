package stall

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestEvidence(t *testing.T) {
	item, elsewhere, reads := onGPU(spinning("", 4)), onGPU(spinning("", 5)), onGPU(asleep(System, 2))
	sleeps, sets := onGPU(asleep("", 3)), onGPU(spinning(Collective, 1))
	waiting, idle, computing := &Load{100, 0}, &Load{0, 0}, &Load{100, 40}
	gap := func(behind []int, ahead ...int) Gap { return Gap{"AllReduce", 1204, behind, ahead} }
	for _, test := range []struct {
		name     string
		ranks    []Summary
		gaps     []Gap // nil for no account
		loads    []*Load
		edit     func(e *Evidence)
		state    State
		suspects []int
		says     string
	}{
		{name: "one lags", ranks: job(item, elsewhere, onGPU(asleep("", 3))), gaps: []Gap{gap([]int{2}, 0, 1)}, state: Hung, suspects: []int{2},
			says: "NCCL: rank 2 has not entered AllReduce 1,204, which ranks 0-1 have"},
		{name: "most skip", ranks: job(elsewhere, sleeps, sleeps), gaps: []Gap{gap([]int{1, 2}, 0)}, state: Hung, suspects: []int{1, 2}, says: "ranks 1-2 have not"},
		{name: "one lags because it waits in another group", ranks: job(item, item, sleeps), gaps: []Gap{gap([]int{1}, 0), gap([]int{2}, 1)}, state: Hung, suspects: []int{2}, says: "rank 2"},
		{name: "one only looks stuck", ranks: job(item, reads, sleeps), gaps: []Gap{gap([]int{2}, 0, 1)}, state: Hung, suspects: []int{2}, says: "rank 2"},
		{name: "each leads somewhere", ranks: job(item, elsewhere), gaps: []Gap{gap([]int{0}, 1), gap([]int{1}, 0)}, state: Hung, says: "rank 1 has not"},
		{name: "one lags and computes", ranks: job(item, elsewhere), gaps: []Gap{gap([]int{1}, 0)}, state: Busy, suspects: []int{1}, says: "rank 1"},
		{name: "equal counts", ranks: job(item, elsewhere), gaps: []Gap{}, state: Hung, says: "a GPU or the network"},
		{name: "equal counts, and one is stuck before a send", ranks: job(item, reads), gaps: []Gap{}, state: Hung, suspects: []int{1}},
		{name: "equal counts, and one waits in Gloo", ranks: job(item, onGPU(asleep(Collective, 1))), gaps: []Gap{}, state: Busy, suspects: []int{0}},
		{name: "equal counts, and idle GPUs", ranks: job(item, elsewhere), gaps: []Gap{}, loads: []*Load{idle, idle}, state: Busy},
		{name: "equal counts of some", ranks: job(item, elsewhere), gaps: []Gap{}, edit: func(e *Evidence) { e.NCCL.Partial = true }, state: Busy},
		{name: "another job's", ranks: job(item, elsewhere), gaps: []Gap{}, edit: func(e *Evidence) { e.NCCL.Peers = []Peer{{Host: "10.0.0.9", PID: 100}, {Host: "10.0.0.9", PID: 101}} }, state: Busy},
		{name: "the hosts ran ahead of the one that logs", ranks: job(elsewhere, item, item), gaps: []Gap{gap([]int{0}, 1, 2)}, loads: []*Load{waiting, waiting, waiting}, state: Hung, says: "a GPU or the network"},
		{name: "the same, with no loads", ranks: job(item, item, item), gaps: []Gap{gap([]int{0}, 1, 2)}, state: Hung, says: "a GPU or the network"},
		{name: "the same, in backward", ranks: job(onGPU(asleep(Device, 1)), item), gaps: []Gap{gap([]int{0}, 1)}, state: Hung, says: "a GPU or the network"},
		{name: "the same, with waits that sleep", ranks: job(onGPU(asleep("", 4)), sleeps, sleeps), gaps: []Gap{gap([]int{0}, 1, 2)}, loads: []*Load{waiting, waiting, waiting}, state: Hung, says: "a GPU or the network"},
		{name: "one lags in a call of another communicator", ranks: job(sets, item), gaps: []Gap{gap([]int{0}, 1)}, loads: []*Load{idle, waiting}, state: Hung, suspects: []int{0}, says: "rank 0 has not"},
		{name: "one is stuck after posting a receive", ranks: job(item, reads), gaps: []Gap{gap([]int{1}, 0)}, loads: []*Load{waiting, waiting}, state: Hung, suspects: []int{1}, says: "rank 1 has not"},
		{name: "or is in a deadlock", ranks: job(item, sleeps), loads: []*Load{waiting, waiting}, state: Hung, suspects: []int{1}},
		{name: "NCCL sets up", ranks: job(sets, reads), loads: []*Load{idle, idle}, state: Hung, suspects: []int{1}},
		{name: "ranks whose GPUs are not known, on a node where none waits", ranks: job(item, item), loads: []*Load{idle, idle}, edit: func(e *Evidence) { e.Ranks["rank 1"] = e.Ranks["rank 0"] }, state: Busy},
		{name: "both GPUs wait", ranks: job(item, elsewhere), loads: []*Load{waiting, waiting}, state: Hung},
		{name: "all compute on one line", ranks: job(item, item), loads: []*Load{idle, idle}, state: Busy},
		{name: "a long kernel", ranks: job(item, item), loads: []*Load{waiting, computing}, state: Busy, suspects: []int{1}},
		{name: "a shared GPU", ranks: job(item, elsewhere), loads: []*Load{waiting, waiting}, edit: func(e *Evidence) { e.Ranks["rank 1"] = e.Ranks["rank 0"] }, state: Busy},
	} {
		e, account := Evidence{Ranks: map[string]Witness{}}, &Account{Gaps: test.gaps}
		for i, s := range test.ranks {
			gpu := GPU{Index: i % 2, UUID: s.Name, Load: append(test.loads, nil, nil, nil)[i]}
			e.Ranks[s.Name] = Witness{Hosts: []string{"127.0.0.1", s.Node}, PID: 100 + i%2, Given: gpu, GPUs: []GPU{gpu}}
			account.Peers = append(account.Peers, Peer{Host: s.Node, PID: 100 + i%2, GPU: gpu.Index, Rank: i, Of: len(test.ranks)})
		}
		if test.gaps != nil {
			e.NCCL = account
		}
		if test.edit != nil {
			test.edit(&e)
		}
		v := Judge(test.ranks, window, e)
		if said := strings.Join(v.NCCL, "\n"); v.State != test.state || !slices.Equal(v.Hang().Suspects, test.suspects) || !strings.Contains(said, test.says) || test.says == "" && said != "" {
			t.Errorf("%s: got %s with %v, and %q", test.name, v.State, v.Hang().Suspects, said)
		}
	}
}

func TestAtWorst(t *testing.T) {
	ranks := job(onGPU(spinning("", 4)), onGPU(spinning("", 5)))
	for loads, want := range map[[4]int]State{{0, 0, 100, 100}: Hung, {0, 100, 100, 0}: Hung, {0, 100, 0, 0}: Busy, {0, 0, 0, 0}: Busy} {
		var gpus []GPU
		for i, busy := range loads {
			gpus = append(gpus, GPU{Index: i, UUID: fmt.Sprint(i), Load: &Load{Busy: busy}})
		}
		e := Evidence{Ranks: map[string]Witness{"rank 0": {Given: gpus[0], GPUs: gpus}, "rank 1": {Given: gpus[1], GPUs: gpus}}}
		if asGiven, atWorst := Judge(ranks, window, e).State, AtWorst(ranks, window, e).State; asGiven != Busy || atWorst != want {
			t.Errorf("%v: got %s, and at worst %s", loads, asGiven, atWorst)
		}
	}
}

// simulate samples for 30 s a job whose steps are 4% data, 60% compute and the rest waiting, until rank 0's loader adds extra.
func simulate(random *rand.Rand, ranks int, extra float64) (profiles []Profile) {
	data, compute, wait := Spot{own(1), Loader}, Spot{own(2), ""}, Spot{own(3), Collective}
	for rank := range ranks {
		loading := 0.04
		if rank == 0 {
			loading += extra
		}
		var loads, computes int
		for range 600 {
			if at := random.Float64() * (1 + extra); at < loading {
				loads++
			} else if at < loading+0.6 {
				computes++
			}
		}
		profiles = append(profiles, NewProfile(map[Spot]int{data: loads, compute: computes, wait: 600 - loads - computes}))
	}
	return profiles
}

// rates returns how often of 100 a slow rank alone is named, and any rank of a healthy job.
func rates(random *rand.Rand, ranks int) (found, falseAlarms int) {
	for range 100 {
		if slow := SlowRanks(simulate(random, ranks, 0.2)); len(slow) == 1 && slow[0].Position == 0 && slow[0].Line == 1 {
			found++
		}
		falseAlarms += min(1, len(SlowRanks(simulate(random, ranks, 0))))
	}
	return found, falseAlarms
}

func TestSlowRanks(t *testing.T) {
	for _, ranks := range []int{2, 4, 32} {
		if found, falseAlarms := rates(rand.New(rand.NewPCG(1, 1)), ranks); found < 90 || falseAlarms > 1 {
			t.Errorf("%d ranks: found %d, with %d false alarms", ranks, found, falseAlarms)
		}
	}
}

func BenchmarkSlowRankOf1024(b *testing.B) {
	found, falseAlarms := rates(rand.New(rand.NewPCG(rand.Uint64(), 1)), 1024)
	b.ReportMetric(float64(found), "named/100")
	b.ReportMetric(float64(falseAlarms), "false/100")
}
