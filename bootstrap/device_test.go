package bootstrap

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/rankshim/rankshim/internal/testing/tier"
)

func TestVisible(t *testing.T) {
	const cuda, hip, rocr = cudaVar + "=", hipVar + "=", rocrVar + "="
	for _, tc := range []struct {
		name, env string
		amd       bool
		want      string // variable, entries, names
	}{
		{"unset", "", false, "CUDA [GPU-a GPU-b] [GPU-a GPU-b] asked"},
		{"empty", cuda, false, "CUDA [] []"},
		{"-1", cuda + "-1", false, "CUDA [] []"},
		{"NoDevFiles", cuda + "NoDevFiles", false, "CUDA [] []"},
		{"ends at an invalid entry", cuda + "0,2,-1,1", false, "CUDA [0 2] [0 2]"},
		{"a repeat", cuda + "1,2,1", false, "CUDA [] []"},
		{"spaces and trailing letters", cuda + "3gpu, 02", false, "CUDA [3 2] [3 2]"},
		{"UUIDs", cuda + "GPU-8f,MIG-GPU-1/2/0,1", false, "CUDA [GPU-8f MIG-GPU-1/2/0] [GPU-8f MIG-GPU-1/2/0]"},
		{"a bare 0", cuda + "0", false, "CUDA [0] [GPU-a] asked"},
		{"renumbered by a cgroup", cuda + "0,1;SLURM_STEP_GPUS=6,7", false, "CUDA [0 1] [6 7]"},
		{"narrowed inside a step", cuda + "1;SLURM_STEP_GPUS=0,1", false, "CUDA [1] [1]"},
		{"a bare 0 of several granted", cuda + "0;SLURM_STEP_GPUS=0,1", false, "CUDA [0] [GPU-a] asked"},
		{"Slurm sets both", cuda + "2,3;" + rocr + "2,3", false, "CUDA [2 3] [2 3]"},
		{"ROCR alone", rocr + "2,3", true, "ROCR [2 3] [2 3]"},
		{"HIP indexes what ROCR left", rocr + "2,3;" + hip + "1,2", true, "HIP [1] [3]"},
		{"3 in both leaves nothing", rocr + "3;" + cuda + "3", true, "CUDA [] []"},
		{"HTCondor's none", cuda + "10000;_CONDOR_SCRATCH_DIR=/x", false, "CUDA [] []"},
		{"Intel's cards and tiles", zeVar + "=0.0, 0.1,2", false, "ZE_AFFINITY_MASK [0.0 0.1 2] [0.0 0.1 2]"},
		{"Intel's empty mask", zeVar + "=", false, "CUDA [GPU-a GPU-b] [GPU-a GPU-b] asked"},
		{"HIP 0 of ROCR's", rocr + "5;" + hip + "0", true, "HIP [0] [5]"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			asked := ""
			d := Visible(Process{Env: strings.Split(tc.env, ";"), amd: tc.amd}, func() []string {
				asked = " asked"
				return []string{"GPU-a", "GPU-b"}
			})
			if got := fmt.Sprint(strings.TrimSuffix(d.Variable, "_VISIBLE_DEVICES"), " ", d.Entries, " ", d.Names, asked); got != tc.want {
				t.Errorf("want %s, got %s", tc.want, got)
			}
		})
	}
}

func TestConfirmed(t *testing.T) {
	const cuda, hip, rocr = cudaVar + "=", hipVar + "=", rocrVar + "="
	nvidia, amd := []string{"GPU-a1", "GPU-b2"}, []string{"renderD128", "renderD129"}
	for _, tc := range []struct {
		name, env   string
		nvidia, amd []string
		want        string // entries, and the variable at fault
	}{
		{"right", cuda + "1,0", nvidia, nil, "[1 0]"},
		{"too long", cuda + "0,1,2,3", nvidia, nil, "[0 1]" + cudaVar},
		{"ends at the first that is absent", cuda + "0,5,1", nvidia, nil, "[0]" + cudaVar},
		{"another node's UUID", cuda + "GPU-b,GPU-c", nvidia, nil, "[GPU-b]" + cudaVar},
		{"MIG's other names", cuda + "MIG-GPU-a1/1/0", []string{"MIG-x"}, nil, "[MIG-GPU-a1/1/0]"},
		{"no driver", cuda + "0,1,2,3", nil, nil, "[0 1 2 3]"},
		{"AMD with no variable", "", nil, amd, "[0 1]"},
		{"AMD's mask", hip + "1,2", nil, amd, "[1]" + hipVar},
		{"AMD's two masks", rocr + "1,7;" + hip + "0,1", nil, amd, "[0]" + rocrVar},
		{"Intel has no driver to ask", zeVar + "=0,1,2", nvidia, nil, "[0 1 2]"},
	} {
		p := Process{Env: strings.Split(tc.env, ";"), amd: tc.amd != nil, amdGPUs: func() []string { return tc.amd }}
		d, tooLong := Confirmed(p, func() []string { return tc.nvidia })
		if got := fmt.Sprint(d.Entries) + tooLong; got != tc.want {
			t.Errorf("%s: want %s, got %s", tc.name, tc.want, got)
		}
	}
}

func TestListAMD(t *testing.T) {
	const nodes = "sys/class/kfd/kfd/topology/nodes/"
	files := map[string]string{nodes + "0/properties": "cpu_cores_count 64\nsimd_count 0\ndrm_render_minor 0\n"}
	for node := 1; node <= 11; node++ {
		files[fmt.Sprint(nodes, node, "/properties")] = fmt.Sprintf("cpu_cores_count 0\nsimd_count 440\ndrm_render_minor %d\n", 127+node)
	}
	for _, minor := range []string{"129", "130", "138"} { // a container's share
		files["dev/dri/renderD"+minor] = ""
	}
	files[nodes+"3/properties"] = "" // a cgroup's doing
	if got := listAMD(tree(t, files)); !slices.Equal(got, []string{"renderD129", "renderD138"}) {
		t.Errorf("got %q", got)
	}
	files["dev/nvidiactl"] = ""
	if got := listAMD(tree(t, files)); got != nil {
		t.Errorf("beside NVIDIA's driver, got %q", got)
	}
}

func TestDeviceIndexes(t *testing.T) {
	list := func(names ...string) Devices { return Devices{Entries: names, Names: names} }
	unsure := Devices{Entries: []string{"0"}}
	for _, tc := range []struct {
		name string
		node []Devices
		want []int
	}{
		{"no GPU", []Devices{{}, {}}, []int{-1, -1}},
		{"one each", []Devices{list("0"), list("1"), unsure, unsure}, []int{0, 0, 0, 0}},
		{"disjoint", []Devices{list("0", "1"), list("2", "3")}, []int{0, 0}},
		{"two shared lists", []Devices{list("0", "1"), list("2", "3"), list("0", "1"), list("2", "3")}, []int{0, 0, 1, 1}},
		{"wraps", []Devices{list("4", "5"), list("4", "5"), list("4", "5")}, []int{0, 1, 0}},
	} {
		if got := DeviceIndexes(tc.node); !slices.Equal(got, tc.want) {
			t.Errorf("%s: want %v, got %v", tc.name, tc.want, got)
		}
	}
}

func TestSharedGPUsAreUsedEvenly(t *testing.T) {
	tier.SeedRapid()
	rapid.Check(t, func(t *rapid.T) {
		var entries []string
		for _, n := range rapid.SliceOfNDistinct(rapid.IntRange(0, 15), 2, 8, rapid.ID).Draw(t, "gpus") {
			entries = append(entries, strconv.Itoa(n))
		}
		d := Visible(Process{Env: []string{cudaVar + "=" + strings.Join(entries, ",")}}, nil)
		users := make([]int, len(entries))
		for _, index := range DeviceIndexes(slices.Repeat([]Devices{d}, rapid.IntRange(1, 20).Draw(t, "ranks"))) {
			users[index]++
		}
		if slices.Max(users)-slices.Min(users) > 1 {
			t.Fatalf("ranks on each GPU: %v", users)
		}
	})
}
