package plan

// What --check shows: the plan by node, and the warnings that are too fussy for
// every launch.

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rankshim/rankshim/rendezvous"
)

// CheckReport describes a job. Its JSON form is that of --check --json.
type CheckReport struct {
	Launcher    string       `json:"launcher"`
	WorldSize   int          `json:"world_size"`
	MasterAddr  string       `json:"master_addr"`
	MasterPort  int          `json:"master_port"`
	MasterWhy   string       `json:"master_why"`
	ProtectedBy string       `json:"protected_by"`
	Nodes       []NodeReport `json:"nodes"`
	Warnings    []string     `json:"warnings"`
}

// NodeReport describes one node.
type NodeReport struct {
	Name    string  `json:"name"`
	Address string  `json:"address"`
	Ranks   []int   `json:"ranks"`
	GPUs    int     `json:"gpus"`
	Devices []int   `json:"device_indexes"` // by rank; -1 for none
	Visible []int   `json:"visible_gpus"`   // by rank
	CPUs    []int   `json:"cpus"`           // by rank: how many it may run on
	Late    float64 `json:"late_seconds"`   // its last task, after the job's first
}

// Check describes the plan, and adds to its warnings.
func (p *Plan) Check(launcher string) CheckReport {
	report := CheckReport{
		Launcher: launcher, WorldSize: p.Tasks[0].WorldSize,
		MasterAddr: p.roll.MasterAddr, MasterPort: p.roll.MasterPort, MasterWhy: p.roll.Why, ProtectedBy: p.roll.ProtectedBy,
	}
	first := slices.MinFunc(p.roll.Members, func(a, b rendezvous.Member) int { return cmp.Compare(a.Late, b.Late) }).Late
	most := 0
	for _, n := range p.nodes {
		row := NodeReport{Name: n.name, Address: n.tasks[0].Addr}
		_, _, row.GPUs = n.gpuUse()
		most = max(most, row.GPUs)
		for _, w := range n.workers() {
			row.Ranks, row.Devices = append(row.Ranks, w.Index), append(row.Devices, w.Device)
			row.Visible, row.CPUs = append(row.Visible, len(w.task.Devices.Entries)), append(row.CPUs, len(w.allowed()))
		}
		for _, t := range n.tasks {
			row.Late = max(row.Late, float64((t.Late-first).Milliseconds())/1000)
		}
		report.Nodes = append(report.Nodes, row)
	}

	p.warnByNode(func(n *node) string {
		if _, used, seen := n.gpuUse(); used < seen && !n.tasks[0].OwnWorkers {
			return fmt.Sprintf("no rank has %d of the %s", seen-used, count(seen, "GPU"))
		}
		return ""
	}, "; start a task per GPU (--ntasks-per-node), or add --nproc-per-node=gpu")
	p.warnByNode(func(n *node) string {
		if _, _, seen := n.gpuUse(); seen < most {
			return fmt.Sprintf("other nodes have %s, but there are only %d", count(most, "GPU"), seen)
		}
		return ""
	}, "; check the request, and nvidia-smi there")
	p.warnByNode(func(n *node) string {
		if slices.ContainsFunc(n.workers(), worker.onOneCore) {
			return "ranks are confined to one core"
		}
		return ""
	}, "; ask for more with srun --cpus-per-task, or mpirun --bind-to none")
	report.Warnings = append([]string{}, p.Warnings...)
	return report
}

func (w worker) allowed() []int {
	if w.task.Bind {
		return w.CPUs
	}
	return slices.Concat(w.task.Cores...)
}

func (w worker) onOneCore() bool {
	allowed, cores := w.allowed(), 0
	for _, core := range w.task.Cores {
		if slices.ContainsFunc(core, func(cpu int) bool { return slices.Contains(allowed, cpu) }) {
			cores++
		}
	}
	return cores == 1
}
