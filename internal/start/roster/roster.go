// Package roster describes the processes of a job. Package plan decides on them.
package roster

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rankshim/rankshim/internal/sys/hostlist"
)

// Role is what a process is for.
type Role string

// Only workers have ranks.
const (
	Worker    Role = "worker"
	Server    Role = "server"
	Scheduler Role = "scheduler"
	Heter     Role = "heter"
)

// Roles lists them in the order in which they are told.
var Roles = []Role{Worker, Scheduler, Server, Heter}

// Noun is what messages call a process of this role, before its index.
func (r Role) Noun() string {
	if r == Worker {
		return "rank"
	}
	return string(r)
}

// Process is one process to start.
type Process struct {
	Role      Role
	Index     int   // among its role; a worker's rank
	LocalRank int   // among its role on the node
	Stage     int   `json:",omitempty"` // a heterogeneous worker's, from 2
	Device    int   // position in the task's visible list, or -1
	Sole      bool  `json:",omitempty"` // no other worker sees its GPUs
	CPUs      []int `json:",omitempty"` // its share
	Serves    bool  `json:",omitempty"` // the job does not wait for it
}

func (p Process) String() string { return fmt.Sprintf("%s %d", p.Role.Noun(), p.Index) }

// TaskPlan is one task's part of the job.
type TaskPlan struct {
	Processes []Process
	WorldSize int // workers in the job
	LocalSize int // workers on this node
	Servers   int `json:",omitempty"` // servers in the job
}

// OneWorker reports whether the task starts just one. Workers come first.
func (t TaskPlan) OneWorker() bool {
	is := func(i int) bool { return i < len(t.Processes) && t.Processes[i].Role == Worker }
	return is(0) && !is(1)
}

// Names writes "ranks 0-2, server 1".
func Names(processes []Process) string {
	indexes := map[Role][]int{}
	for _, p := range processes {
		indexes[p.Role] = append(indexes[p.Role], p.Index)
	}
	var names []string
	for _, role := range Roles {
		if list := indexes[role]; len(list) == 1 {
			names = append(names, Process{Role: role, Index: list[0]}.String())
		} else if len(list) > 1 {
			names = append(names, role.Noun()+"s "+hostlist.Ranges(list))
		}
	}
	return strings.Join(names, ", ")
}

// Job is every task's plan, for a job whose tasks stay in touch after the rendezvous.
type Job struct {
	Nodes   []string // by task
	Runners []Runner // to run in turn; only a launch file has several
}

// Runner is the plan for one of a job's runners.
type Runner struct {
	Tasks []TaskPlan
	// What to say when it starts, or why it cannot. The first runner's are told
	// at the rendezvous.
	Warnings []string
	Err      string
}

// Coordinator is what the other tasks need to know of the one that decides for all, in case it is lost.
type Coordinator struct {
	Task   int
	Node   string
	First  *Process `json:",omitempty"` // its lowest rank, if it has one
	All    string   // such as "ranks 0-7"
	Deputy int      // the task that then ends the job
	Others bool     // there are more tasks than the deputy on other nodes
}

// Coordinator describes the given task as that. Its deputy is on another node if
// there is one, or the two would be lost together.
func (j *Job) Coordinator(runner, task int) Coordinator {
	processes := j.Runners[runner].Tasks[task].Processes
	c := Coordinator{Task: task, Node: j.Nodes[task], All: Names(processes), Deputy: (task + 1) % len(j.Nodes)}
	if len(processes) > 0 {
		c.First = &processes[0]
	}
	elsewhere := func(node string) bool { return node != c.Node }
	if i := slices.IndexFunc(j.Nodes, elsewhere); i >= 0 {
		c.Deputy, c.Others = i, slices.ContainsFunc(j.Nodes[i+1:], elsewhere)
	}
	return c
}

// Shape is what a node contributes to the job.
type Shape struct {
	Node          string
	Workers, GPUs int // GPUs counts only the ones that the workers use
}

// Endpoint is where one process listens. Sending the list to every task costs
// ranks times ranks in bytes, so it is done only if a framework needs it.
type Endpoint struct {
	Role  Role   `json:"role"`
	Index int    `json:"index"`
	Addr  string `json:"addr"`
	Port  int    `json:"port"`
}
