// Package plan decides which processes a job has: their roles, ranks, GPUs and
// CPUs. Each task brings its TaskResources to the rendezvous, whose server calls
// Decide, and each task gets its TaskPlan. Exec is a TaskPlan with one process.
package plan

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/start/roster"
	"github.com/rankshim/rankshim/rendezvous"
)

// TaskResources is what one task brings.
type TaskResources struct {
	Workers       int
	FanOut        bool              `json:",omitempty"` // the count was asked for
	DeviceIndexes []int             `json:",omitempty"` // if set, each worker's position in Devices
	Devices       bootstrap.Devices `json:",omitzero"`
	Virtual       bool              `json:",omitempty"` // --virtual-local-rank
	Bind          bool              `json:",omitempty"`
	Cores         [][]int           `json:",omitempty"` // only where CPUs matter
	Near          []string          `json:",omitempty"` // CPU ranges near each of Devices
	Servers       int               `json:",omitempty"` // for this task to start, by a launch file
	Scheduler     bool              `json:",omitempty"`
	Settings      Agreement         `json:",omitzero"`
	Inner         Inner             `json:",omitzero"`
	OwnWorkers    bool              `json:",omitempty"` // the trainer uses several GPUs by its own means
	Flags         string            `json:",omitempty"` // the flags that must be the same everywhere
	Warnings      []string          `json:",omitempty"`
	Notes         []string          `json:",omitempty"` // about a job that may be right, so --strict lets them pass
	Site          Site              `json:",omitzero"`
	NoGPU         bool              `json:",omitempty"` // a launch file's runner uses none of Devices
	Outline       json.RawMessage   `json:",omitempty"` // for a manager; see spec.Outline
	// Later is for a launch file's further runners. It repeats nothing of the machine.
	Later []TaskResources `json:",omitempty"`
}

// forRunner returns the resources for one of a launch file's runners.
func (r TaskResources) forRunner(runner int) TaskResources {
	if runner > 0 {
		later := r.Later[runner-1]
		later.Devices, later.Virtual, later.Bind, later.Cores, later.Near = r.Devices, r.Virtual, r.Bind, r.Cores, r.Near
		r = later
	}
	if r.NoGPU {
		r.Devices, r.Near = bootstrap.Devices{Variable: r.Devices.Variable}, nil
	}
	return r
}

// Rules is what holds for the whole job.
type Rules struct {
	Runner       int   // which of a launch file's runners to plan, from 0
	EndWith      []int `json:"-"` // the job ends with these ranks; every task has the flag
	StdinRank    int
	OwnInput     bool     // each task was started with an input of its own, so none is sent
	Chief        bool     // a job with servers ends with rank 0
	Servers      int      // to spread over the nodes
	Heter        []int    // heterogeneous workers in each stage after the first
	HeterDevices []string `json:"-"` // of those stages; every task has the flag
	// What a launch file says the whole job has, or -1.
	JobWorkers, JobServers int
	Hosts                  []Host // if set, what the tasks start
}

// Plan is the whole job.
type Plan struct {
	Tasks    []roster.TaskPlan // by task
	Warnings []string
	Notes    []string

	roll  rendezvous.Roll
	nodes []*node
	unseen
}

type node struct {
	name  string
	tasks []*task
}

type task struct {
	TaskResources
	rendezvous.Member
	plan *roster.TaskPlan
}

// worker is a worker's process with the task that starts it.
type worker struct {
	*roster.Process
	task *task
}

// workers lists a node's workers by local rank.
func (n *node) workers() []worker {
	var workers []worker
	for _, t := range n.tasks {
		for i := range t.Workers {
			workers = append(workers, worker{&t.plan.Processes[i], t})
		}
	}
	return workers
}

// Decide makes the plan. Each member's note is its TaskResources, as JSON.
func Decide(roll rendezvous.Roll, rules Rules) (*Plan, error) {
	tasks := make([]*task, len(roll.Members))
	for i, m := range roll.Members {
		t := &task{Member: m}
		tasks[i] = t
		if i > 0 && bytes.Equal(m.Note, roll.Members[i-1].Note) { // as in most jobs
			t.TaskResources = tasks[i-1].TaskResources
			continue
		}
		if !t.decode(m.Note, rules.Runner) {
			return nil, fmt.Errorf("rank %d on %s sent resources that cannot be used; give every node the same rankshim and launch file",
				i, m.Node)
		}
		if t.Flags != tasks[0].Flags {
			return nil, fmt.Errorf("rank %d on %s has the flags %q, but rank 0 on %s has %q; these must be the same everywhere%s",
				i, m.Node, t.Flags, tasks[0].Node, tasks[0].Flags, notPassedOn(t.Site, tasks[0].Site))
		}
	}
	p := &Plan{roll: roll}
	return p, p.decide(tasks, rules)
}

func (p *Plan) decide(tasks []*task, rules Rules) error {
	if len(rules.Hosts) == len(tasks) {
		assignHosts(tasks, rules.Hosts)
	}
	p.Tasks = make([]roster.TaskPlan, len(tasks))
	world := p.tasksBefore * tasks[0].Workers
	for i, t := range tasks {
		t.plan = &p.Tasks[i]
		if t.NodeRank == len(p.nodes) {
			p.nodes = append(p.nodes, &node{name: t.Node})
		}
		p.nodes[t.NodeRank].tasks = append(p.nodes[t.NodeRank].tasks, t)
		for range t.Workers {
			t.plan.Processes = append(t.plan.Processes, roster.Process{Role: roster.Worker, Index: world})
			world++
		}
		for _, warning := range t.Warnings {
			p.warn(warning)
		}
		for _, note := range t.Notes {
			p.note(note)
		}
	}
	world += p.tasksAfter * tasks[0].Workers
	for _, n := range p.nodes {
		workers := n.workers()
		for i, w := range workers {
			w.LocalRank = i
		}
		for _, t := range n.tasks {
			t.plan.WorldSize, t.plan.LocalSize = world, len(workers)
		}
		shareCPUs(workers, chooseDevices(workers))
	}
	if err := cmp.Or(p.judgeOpenJob(tasks, rules), p.judgeLaunchers(), p.judgeDevices(), p.compareCommands(tasks), p.compareAgreements(),
		p.compareSettings()); err != nil {
		return err
	}
	p.judgeInterfaces(tasks)
	p.judgeLockedMemory()
	return p.addRoles(tasks, rules)
}

// MaxProcesses bounds each count that a user can give.
const MaxProcesses = 4096

// decode reads a note, and reports whether it is fit to plan the runner from.
func (r *TaskResources) decode(note []byte, runner int) bool {
	if json.Unmarshal(note, r) != nil || runner > len(r.Later) {
		return false
	}
	*r = r.forRunner(runner)
	count := len(r.Devices.Entries)
	return r.Workers >= 0 && r.Workers <= MaxProcesses && r.Servers >= 0 && r.Servers <= MaxProcesses &&
		(r.Devices.Names == nil || len(r.Devices.Names) == count) && (r.Near == nil || len(r.Near) == count) &&
		(r.DeviceIndexes == nil || len(r.DeviceIndexes) == r.Workers) &&
		!slices.ContainsFunc(r.DeviceIndexes, func(index int) bool { return index < 0 || index >= count })
}
