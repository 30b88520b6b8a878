package control

// The whole job, as the coordinator knows it, and each task's part of it.

import (
	"slices"

	"github.com/rankshim/rankshim/internal/start/plan"
)

// Job is every task's plan.
type Job struct {
	Nodes   []string // by task
	Runners []Runner // to run in turn; only a launch file has several
}

// Runner is the plan for one of a job's runners.
type Runner struct {
	Tasks []plan.TaskPlan
	// What to say when it starts, or why it cannot. The first runner's are told
	// at the rendezvous.
	Warnings []string
	Err      string
}

// Assignment is one task's part in a runner.
type Assignment struct {
	plan.TaskPlan
	Coordinator *CoordinatorInfo `json:",omitempty"`
}

// CoordinatorInfo is what an agent needs to know in case the coordinator is lost.
type CoordinatorInfo struct {
	Task   int    `json:"task"`
	Deputy int    `json:"deputy"` // the task that then reports
	First  Exit   `json:"first"`  // its lowest rank
	All    string `json:"all"`    // such as "ranks 0-7"
}

// CoordinatorInfo describes the coordinator, which is on the given task.
func (j *Job) CoordinatorInfo(runner, task int) *CoordinatorInfo {
	return &CoordinatorInfo{Task: task, Deputy: j.deputy(task), First: j.first(runner, task), All: nameAll(j.Runners[runner].Tasks[task].Processes)}
}

// deputy is on another node if there is one, or it would be lost with the coordinator.
func (j *Job) deputy(coordinator int) int {
	if task := slices.IndexFunc(j.Nodes, func(node string) bool { return node != j.Nodes[coordinator] }); task >= 0 {
		return task
	}
	return (coordinator + 1) % len(j.Nodes)
}

// first stands for a whole task.
func (j *Job) first(runner, task int) Exit {
	if processes := j.Runners[runner].Tasks[task].Processes; len(processes) > 0 {
		return identify(processes[0], j.Nodes[task])
	}
	return Exit{Name: "rankshim", Node: j.Nodes[task]}
}
