package plan

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/testing/tier"
	"github.com/rankshim/rankshim/rendezvous"
)

var noFile = Rules{JobWorkers: -1, JobServers: -1}

// rollOf puts each offer on the node of the same position.
func rollOf(nodes []int, tasks []TaskResources) (roll rendezvous.Roll) {
	var seen []int
	for i, offer := range tasks {
		if !slices.Contains(seen, nodes[i]) {
			seen = append(seen, nodes[i])
		}
		note, _ := json.Marshal(offer)
		roll.Members = append(roll.Members, rendezvous.Member{Node: fmt.Sprint("n", nodes[i]), NodeRank: slices.Index(seen, nodes[i]), Note: note})
	}
	return roll
}

func TestRanksAreRunningSums(t *testing.T) {
	tier.SeedRapid()
	rapid.Check(t, func(t *rapid.T) {
		nodes := rapid.SliceOfN(rapid.IntRange(0, 4), 1, 12).Draw(t, "nodes")
		tasks, world, onNode := make([]TaskResources, len(nodes)), 0, map[int]int{}
		for i, node := range nodes {
			tasks[i].Workers = rapid.IntRange(1, 8).Draw(t, "workers")
			world, onNode[node] = world+tasks[i].Workers, onNode[node]+tasks[i].Workers
		}
		p, err := Decide(rollOf(nodes, tasks), noFile)
		if err != nil {
			t.Fatal(err)
		}
		rank, local := 0, map[int]int{}
		for i, share := range p.Tasks {
			for _, w := range share.Processes {
				if w.Index != rank || w.LocalRank != local[nodes[i]] || share.WorldSize != world || share.LocalSize != onNode[nodes[i]] {
					t.Fatalf("task %d: %+v", i, share)
				}
				rank, local[nodes[i]] = rank+1, local[nodes[i]]+1
			}
		}
		if rank != world {
			t.Fatalf("%d workers of %d", rank, world)
		}
	})
}

func TestLocallyKeepsTheLaunchersNumbers(t *testing.T) {
	tier.SeedRapid()
	rapid.Check(t, func(t *rapid.T) {
		nodes := rapid.SliceOfN(rapid.IntRange(0, 3), 1, 12).Draw(t, "nodes")
		real, _ := Decide(rollOf(nodes, slices.Repeat([]TaskResources{{Workers: 1}}, len(nodes))), noFile)
		for rank, want := range real.Tasks {
			id := bootstrap.Identity{Rank: rank, Size: len(nodes), LocalRank: want.Processes[0].LocalRank, LocalSize: want.LocalSize}
			if got, _, err := Locally(id, TaskResources{Workers: 1}, false, noFile); err != nil || fmt.Sprintf("%#v", got) != fmt.Sprintf("%#v", want) {
				t.Fatalf("%+v: want %#v, got %#v, %v", id, want, got, err)
			}
		}
	})
}

func TestLocallyAgreesOnRoles(t *testing.T) {
	tier.SeedRapid()
	rapid.Check(t, func(t *rapid.T) {
		perNode, count := rapid.IntRange(1, 3).Draw(t, "tasks a node"), rapid.IntRange(1, 5).Draw(t, "nodes")
		own := TaskResources{Workers: rapid.IntRange(1, 3).Draw(t, "workers"), Servers: rapid.IntRange(0, 2).Draw(t, "own"), Scheduler: rapid.Bool().Draw(t, "scheduler")}
		rules := noFile
		rules.Servers, rules.Heter = rapid.IntRange(0, 7).Draw(t, "servers"), rapid.SliceOfN(rapid.IntRange(1, 4), 0, 2).Draw(t, "stages")
		var nodes []int
		for task := range perNode * count {
			nodes = append(nodes, task/perNode)
		}
		whole, _ := Decide(rollOf(nodes, slices.Repeat([]TaskResources{own}, len(nodes))), rules)
		for rank, want := range whole.Tasks {
			id := bootstrap.Identity{Rank: rank, Size: len(nodes), LocalRank: rank % perNode, LocalSize: perNode}
			if got, _, err := Locally(id, own, false, rules); err != nil || fmt.Sprintf("%#v", got) != fmt.Sprintf("%#v", want) {
				t.Fatalf("%+v: want %#v, got %#v, %v", id, want, got, err)
			}
		}
	})
}

func TestLocallyPlansOneNodeOfAHugeJob(t *testing.T) {
	got, _, err := Locally(bootstrap.Identity{Rank: 1<<20 - 1, Size: 1 << 20, LocalRank: -1}, TaskResources{Workers: 4096}, false, noFile)
	if err != nil || got.WorldSize != 1<<32 || len(got.Processes) != 4096 || got.Processes[4095].Index != 1<<32-1 {
		t.Errorf("got %d of %d workers, %v", len(got.Processes), got.WorldSize, err)
	}
}

func TestCPUShares(t *testing.T) {
	cores := [][]int{{0, 4}, {1, 5}, {2, 6}, {3, 7}}
	two := bootstrap.Devices{Entries: []string{"0", "1"}, Names: []string{"0", "1"}}
	for name, tc := range map[string]struct {
		tasks []TaskResources
		want  string
	}{
		"whole cores":             {[]TaskResources{{Workers: 3, Cores: cores}}, "[[0 4] [1 5] [2 3 6 7]]"},
		"threads if too few":      {[]TaskResources{{Workers: 4, Cores: cores[:2]}}, "[[0] [4] [1] [5]]"},
		"more workers than CPUs":  {[]TaskResources{{Workers: 3, Cores: [][]int{{0}, {1}}}}, "[[0] [0] [1]]"},
		"tasks bound already":     {[]TaskResources{{Workers: 1, Cores: cores[:2]}, {Workers: 1, Cores: cores[2:]}}, "[[0 1 4 5] [2 3 6 7]]"},
		"tasks that share":        {[]TaskResources{{Workers: 1, Cores: cores}, {Workers: 1, Cores: cores}}, "[[0 1 4 5] [2 3 6 7]]"},
		"near the GPU":            {[]TaskResources{{Workers: 2, Cores: cores, Devices: two, Near: []string{"2-3,6-7", "0-1,4-5"}}}, "[[2 3 6 7] [0 1 4 5]]"},
		"one GPU is far from all": {[]TaskResources{{Workers: 2, Cores: cores[:2], Devices: two, Near: []string{"2-3,6-7", "0-1,4-5"}}}, "[[0 4] [1 5]]"},
	} {
		p, err := Decide(rollOf([]int{0, 0}, tc.tasks), noFile)
		if err != nil {
			t.Fatal(err)
		}
		var got [][]int
		for _, w := range p.nodes[0].workers() {
			got = append(got, w.CPUs)
		}
		if fmt.Sprint(got) != tc.want {
			t.Errorf("%s: want %s, got %v", name, tc.want, got)
		}
	}
}

func TestOnlyNamesProveSharing(t *testing.T) {
	gpu := func(names ...string) TaskResources {
		return TaskResources{Workers: 1, Virtual: true, Devices: bootstrap.Devices{Entries: []string{"0"}, Names: names}}
	}
	for want, tasks := range map[string][]TaskResources{
		"[]":                              {gpu(), gpu(), gpu("GPU-a"), gpu("GPU-b")},
		"[2 ranks share 1 GPU on n[0-1]]": {gpu("GPU-a"), gpu("GPU-a"), gpu("GPU-b"), gpu("GPU-b")},
	} {
		if p, err := Decide(rollOf([]int{0, 0, 1, 1}, tasks), noFile); err != nil || fmt.Sprint(p.Warnings) != want {
			t.Errorf("want %s, got %v, %v", want, p.Warnings, err)
		}
	}
}
