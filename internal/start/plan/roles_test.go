package plan

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/rendezvous"
)

// roleJob plans a job whose task i is on node nodes[i]. The last offer repeats.
func roleJob(nodes []int, rules Rules, tasks ...TaskResources) (*Plan, error) {
	var roll rendezvous.Roll
	for i, node := range nodes {
		note, _ := json.Marshal(tasks[min(i, len(tasks)-1)])
		roll.Members = append(roll.Members, rendezvous.Member{Node: fmt.Sprint("node", node), NodeRank: node, Note: note})
	}
	return Decide(roll, rules)
}

func roleNames(p *Plan) (byTask []string) {
	for _, share := range p.Tasks {
		var names []string
		for _, process := range share.Processes {
			name := process.String()
			if process.Stage > 0 {
				name += fmt.Sprint(" in ", process.Stage)
			}
			if process.Device >= 0 {
				name += fmt.Sprint(" on GPU ", process.Device)
			}
			names = append(names, name)
		}
		byTask = append(byTask, strings.Join(names, ", "))
	}
	return byTask
}

func TestRolePlacement(t *testing.T) {
	gpus := bootstrap.Devices{Entries: []string{"4", "5"}}
	for _, test := range []struct {
		name    string
		nodes   []int
		tasks   []TaskResources
		servers int
		stages  []int
		want    []string
	}{
		{name: "servers go round the nodes", nodes: []int{0, 1, 2}, tasks: []TaskResources{{Workers: 1}}, servers: 4,
			want: []string{"rank 0, server 0, server 3", "rank 1, server 1", "rank 2, server 2"}},
		{name: "by node, not by task", nodes: []int{0, 0, 0, 1}, tasks: []TaskResources{{Workers: 1}}, servers: 2,
			want: []string{"rank 0, server 0", "rank 1", "rank 2", "rank 3, server 1"}},
		{name: "one scheduler, beside rank 0", nodes: []int{0, 1, 0}, tasks: []TaskResources{{Workers: 1, Scheduler: true}}, servers: 1,
			want: []string{"rank 0, scheduler 0, server 0", "rank 1", "rank 2"}},
		{name: "servers take no GPU", nodes: []int{0}, tasks: []TaskResources{{Workers: 2, Devices: gpus, Scheduler: true}}, servers: 1,
			want: []string{"rank 0 on GPU 0, rank 1 on GPU 1, scheduler 0, server 0"}},
		{name: "a stage starts where the last ended", nodes: []int{0, 1}, tasks: []TaskResources{{Workers: 1}}, stages: []int{1, 2},
			want: []string{"rank 0, heter 0 in 2, heter 2 in 3", "rank 1, heter 1 in 3"}},
		{name: "stages go round the GPUs", nodes: []int{0}, tasks: []TaskResources{{Workers: 1, Devices: gpus}}, stages: []int{3},
			want: []string{"rank 0 on GPU 0, heter 0 in 2 on GPU 0, heter 1 in 2 on GPU 1, heter 2 in 2 on GPU 0"}},
		{name: "each host's own launch file", nodes: []int{0, 1}, tasks: []TaskResources{{Workers: 2, Servers: 1}, {Servers: 2, Scheduler: true}},
			want: []string{"rank 0, rank 1, server 0", "scheduler 0, server 1, server 2"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			p, err := roleJob(test.nodes, Rules{Servers: test.servers, Heter: test.stages, JobWorkers: -1, JobServers: -1}, test.tasks...)
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(test.want, roleNames(p)); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
			all := strings.Join(test.want, " ")
			for i, share := range p.Tasks {
				if share.WorldSize != strings.Count(all, "rank") || share.Servers != strings.Count(all, "server") {
					t.Errorf("task %d counts %d workers and %d servers", i, share.WorldSize, share.Servers)
				}
			}
		})
	}
}

func TestRoleCountsAddUp(t *testing.T) {
	for _, test := range []struct {
		name  string
		nodes []int
		offer TaskResources
		want  string // the refusal or warning
	}{
		{"exactly", []int{0, 1}, TaskResources{Workers: 2, Servers: 1}, ""},
		{"workers are another launch's", []int{0, 1}, TaskResources{Servers: 1}, ""},
		{"the scheduler alone", []int{0}, TaskResources{Scheduler: true}, ""},
		{"one host of several", []int{0}, TaskResources{Workers: 2, Servers: 2}, "warning: DMLC_NUM_WORKER is 4 and this host starts 2"},
		{"too few workers", []int{0, 1}, TaskResources{Workers: 1, Servers: 1}, "refusal: DMLC_NUM_WORKER is 4, but the 2 tasks start 2"},
		{"too many servers", []int{0, 1}, TaskResources{Workers: 2, Servers: 2}, "refusal: DMLC_NUM_SERVER is 2, but the 2 tasks start 4"},
		{"nothing at all", []int{0}, TaskResources{}, "refusal: the job has no process"},
	} {
		t.Run(test.name, func(t *testing.T) {
			got := ""
			if p, err := roleJob(test.nodes, Rules{JobWorkers: 4, JobServers: 2}, test.offer); err != nil {
				got = "refusal: " + err.Error()
			} else if len(p.Warnings) > 0 {
				got = "warning: " + p.Warnings[0]
			}
			if !strings.HasPrefix(got, test.want) || test.want == "" && got != "" {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}
