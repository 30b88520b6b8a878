package plan

// Processes other than workers. They go round the nodes in turn, and a node's
// first task starts them. The scheduler is on rank 0's node.

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rankshim/rankshim/internal/start/roster"
)

func (p *Plan) addRoles(tasks []*task, rules Rules) error {
	counts := map[roster.Role]int{}
	local := map[roster.Role][]int{roster.Server: make([]int, len(p.nodes)), roster.Heter: make([]int, len(p.nodes)),
		roster.Scheduler: make([]int, len(p.nodes))}
	add := func(t *task, role roster.Role, stage int) {
		process := roster.Process{Role: role, Index: counts[role], LocalRank: local[role][t.NodeRank], Stage: stage, Device: -1}
		if devices := len(t.Devices.Entries); role == roster.Heter && devices > 0 {
			process.Device = process.LocalRank % devices
		}
		t.plan.Processes = append(t.plan.Processes, process)
		counts[role]++
		local[role][t.NodeRank]++
	}
	spread := func(role roster.Role, count, stage int) {
		for range count {
			n := counts[role]%(p.nodesBefore+len(p.nodes)+p.nodesAfter) - p.nodesBefore
			if n >= 0 && n < len(p.nodes) {
				add(p.nodes[n].tasks[0], role, stage)
			} else {
				counts[role]++
			}
		}
	}
	first := slices.IndexFunc(tasks, func(t *task) bool { return t.Scheduler })
	if first >= 0 && p.tasksBefore > 0 {
		counts[roster.Scheduler]++
	} else if first >= 0 {
		add(tasks[first], roster.Scheduler, 0)
	}
	spread(roster.Server, rules.Servers, 0)
	counts[roster.Server] += p.tasksBefore * tasks[0].Servers
	for _, t := range tasks {
		for range t.Servers {
			add(t, roster.Server, 0)
		}
	}
	counts[roster.Server] += p.tasksAfter * tasks[0].Servers
	for i, count := range rules.Heter {
		spread(roster.Heter, count, i+2)
	}
	p.judgeStages(rules.HeterDevices)
	for _, t := range tasks {
		t.plan.Servers = counts[roster.Server]
		for i := range t.plan.Processes {
			t.plan.Processes[i].Serves = serves(t.plan, t.plan.Processes[i], rules)
		}
	}

	workers := p.Tasks[0].WorldSize
	if workers+counts[roster.Server]+counts[roster.Scheduler] == 0 {
		return errors.New("the job has no process to start; the launch file's counts are all 0")
	}
	if highest := slices.Max(append([]int{rules.StdinRank}, rules.EndWith...)); highest >= max(workers, 1) {
		return fmt.Errorf("--end-with or --stdin-rank names rank %d, but the job has %s; ranks count from 0",
			highest, count(workers, "rank"))
	}
	if err := p.addsUp("DMLC_NUM_WORKER", workers, rules.JobWorkers); err != nil {
		return err
	}
	return p.addsUp("DMLC_NUM_SERVER", counts[roster.Server], rules.JobServers)
}

// judgeStages finds a process of a GPU stage on a node that has no GPU for it.
func (p *Plan) judgeStages(devices []string) {
	for i, device := range devices {
		lacksGPU := func(process roster.Process) bool { return process.Stage == i+2 && process.Device < 0 }
		p.warnByNode(func(n *node) string {
			if device == "gpu" && slices.ContainsFunc(n.tasks[0].plan.Processes, lacksGPU) {
				return fmt.Sprintf("--heter-devices puts stage %d on GPUs, but none is visible", i+2)
			}
			return ""
		}, "; ask for some (--gpus-per-node), or give that stage cpu")
	}
}

func serves(t *roster.TaskPlan, p roster.Process, rules Rules) bool {
	if p.Role != roster.Worker {
		return t.WorldSize > 0 // a job with no workers lasts as long as its servers do
	}
	if rules.EndWith != nil {
		return !slices.Contains(rules.EndWith, p.Index)
	}
	return rules.Chief && t.Servers > 0 && p.Index > 0
}

// addsUp compares what starts here with what a launch file says the job has. A
// role may be left to another launch altogether, and a lone host may be one of
// several that are started by hand.
func (p *Plan) addsUp(name string, have, want int) error {
	tasks := p.tasksBefore + len(p.Tasks) + p.tasksAfter
	switch {
	case want < 0 || have == want || have == 0:
		return nil
	case have < want && tasks == 1:
		p.warn(fmt.Sprintf("%s is %d and this host starts %d; the job waits until the rest are started elsewhere", name, want, have))
		return nil
	}
	return fmt.Errorf("%s is %d, but the %d tasks start %d in all; mend the launch file's counts, or the number of tasks",
		name, want, tasks, have)
}
