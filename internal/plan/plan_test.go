package plan

import (
	"encoding/json"
	"flag"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/rendezvous"
)

var noFile = Rules{JobWorkers: -1, JobServers: -1}

// rollOf puts each offer on the node of the same position.
func rollOf(nodes []int, offers []Offer) (roll rendezvous.Roll) {
	var seen []int
	for i, offer := range offers {
		if !slices.Contains(seen, nodes[i]) {
			seen = append(seen, nodes[i])
		}
		note, _ := json.Marshal(offer)
		roll.Members = append(roll.Members, rendezvous.Member{Node: fmt.Sprint("n", nodes[i]), NodeRank: slices.Index(seen, nodes[i]), Note: note})
	}
	return roll
}

func TestRanksAreRunningSums(t *testing.T) {
	_ = flag.Set("rapid.seed", "1")
	rapid.Check(t, func(t *rapid.T) {
		nodes := rapid.SliceOfN(rapid.IntRange(0, 4), 1, 12).Draw(t, "nodes")
		offers, world, onNode := make([]Offer, len(nodes)), 0, map[int]int{}
		for i, node := range nodes {
			offers[i].Workers = rapid.IntRange(1, 8).Draw(t, "workers")
			world, onNode[node] = world+offers[i].Workers, onNode[node]+offers[i].Workers
		}
		p, err := Decide(rollOf(nodes, offers), noFile)
		if err != nil {
			t.Fatal(err)
		}
		rank, local := 0, map[int]int{}
		for i, share := range p.Shares {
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

func TestGuessKeepsTheLaunchersNumbers(t *testing.T) {
	_ = flag.Set("rapid.seed", "1")
	rapid.Check(t, func(t *rapid.T) {
		nodes := rapid.SliceOfN(rapid.IntRange(0, 3), 1, 12).Draw(t, "nodes")
		real, _ := Decide(rollOf(nodes, slices.Repeat([]Offer{{Workers: 1}}, len(nodes))), noFile)
		for rank, want := range real.Shares {
			id := bootstrap.Identity{Rank: rank, Size: len(nodes), LocalRank: want.Processes[0].LocalRank, LocalSize: want.LocalSize}
			if guess, err := Guess(id, Offer{Workers: 1}, false, noFile); err != nil || fmt.Sprintf("%#v", guess.Shares[rank]) != fmt.Sprintf("%#v", want) {
				t.Fatalf("%+v: want %#v, got %#v, %v", id, want, guess.Shares[rank], err)
			}
		}
	})
}

func TestCPUShares(t *testing.T) {
	cores := [][]int{{0, 4}, {1, 5}, {2, 6}, {3, 7}}
	two := bootstrap.Devices{Entries: []string{"0", "1"}, Names: []string{"0", "1"}}
	for name, tc := range map[string]struct {
		offers []Offer
		want   string
	}{
		"whole cores":             {[]Offer{{Workers: 3, Cores: cores}}, "[[0 4] [1 5] [2 3 6 7]]"},
		"threads if too few":      {[]Offer{{Workers: 4, Cores: cores[:2]}}, "[[0] [4] [1] [5]]"},
		"more workers than CPUs":  {[]Offer{{Workers: 3, Cores: [][]int{{0}, {1}}}}, "[[0] [0] [1]]"},
		"tasks bound already":     {[]Offer{{Workers: 1, Cores: cores[:2]}, {Workers: 1, Cores: cores[2:]}}, "[[0 1 4 5] [2 3 6 7]]"},
		"tasks that share":        {[]Offer{{Workers: 1, Cores: cores}, {Workers: 1, Cores: cores}}, "[[0 1 4 5] [2 3 6 7]]"},
		"near the GPU":            {[]Offer{{Workers: 2, Cores: cores, Devices: two, Near: []string{"2-3,6-7", "0-1,4-5"}}}, "[[2 3 6 7] [0 1 4 5]]"},
		"one GPU is far from all": {[]Offer{{Workers: 2, Cores: cores[:2], Devices: two, Near: []string{"2-3,6-7", "0-1,4-5"}}}, "[[0 4] [1 5]]"},
	} {
		p, err := Decide(rollOf([]int{0, 0}, tc.offers), noFile)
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
	gpu := func(names ...string) Offer {
		return Offer{Workers: 1, Virtual: true, Devices: bootstrap.Devices{Entries: []string{"0"}, Names: names}}
	}
	for want, offers := range map[string][]Offer{
		"[]":                              {gpu(), gpu(), gpu("GPU-a"), gpu("GPU-b")},
		"[2 ranks share 1 GPU on n[0-1]]": {gpu("GPU-a"), gpu("GPU-a"), gpu("GPU-b"), gpu("GPU-b")},
	} {
		if p, err := Decide(rollOf([]int{0, 0, 1, 1}, offers), noFile); err != nil || fmt.Sprint(p.Warnings) != want {
			t.Errorf("want %s, got %v, %v", want, p.Warnings, err)
		}
	}
}
