package plan

// Each worker's GPU and CPUs, and what to say when there are too few.

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/start/roster"
	"github.com/rankshim/rankshim/internal/sys/hostlist"
)

// chooseDevices returns the CPUs near each worker's GPU, where known.
func chooseDevices(workers []worker) (near [][]int) {
	views := make([]bootstrap.Devices, len(workers))
	viewers := map[string]int{}
	for i, w := range workers {
		views[i] = w.task.Devices
		viewers[strings.Join(views[i].Names, ",")]++
	}
	near = make([][]int, len(workers))
	for i, index := range bootstrap.DeviceIndexes(views) {
		w := workers[i]
		nth := w.Index - w.task.plan.Processes[0].Index
		w.Device = index
		switch {
		case w.task.DeviceIndexes != nil:
			w.Device = w.task.DeviceIndexes[nth]
		case index >= 0 && views[i].Names == nil: // they cannot be compared with other tasks', so deal them out within this one
			w.Device = nth % len(views[i].Entries)
		}
		w.Sole = index >= 0 && w.task.Workers == 1 && (views[i].Names == nil || viewers[strings.Join(views[i].Names, ",")] == 1)
		if w.Device >= 0 && w.task.Near != nil {
			near[i], _ = hostlist.ParseRanges(w.task.Near[w.Device])
		}
	}
	return near
}

// gpuName is equal for two GPUs only if they are known to be one.
func (t *task) gpuName(position int) string {
	if t.Devices.Names == nil {
		return fmt.Sprintf("%p/%d", t, position)
	}
	return t.Devices.Names[position]
}

// gpuUse counts the workers that have a GPU, the GPUs in use, and those in sight.
func (n *node) gpuUse() (users, used, seen int) {
	inUse, inSight := map[string]bool{}, map[string]bool{}
	for _, w := range n.workers() {
		if w.Device >= 0 {
			users++
			inUse[w.task.gpuName(w.Device)] = true
		}
	}
	for _, t := range n.tasks {
		for i := range t.Devices.Entries {
			inSight[t.gpuName(i)] = true
		}
	}
	return users, len(inUse), len(inSight)
}

func (p *Plan) judgeDevices() error {
	for _, n := range p.nodes {
		if users, used, _ := n.gpuUse(); users > used && len(n.tasks) > 1 && n.tasks[0].FanOut {
			return fmt.Errorf("%d tasks on %s would start %d workers on the same %s; "+
				"with --nproc-per-node, start one task per node (srun --ntasks-per-node=1, mpirun -N 1)",
				len(n.tasks), n.name, users, count(used, "GPU"))
		}
	}
	p.warnByNode(func(n *node) string {
		if users, used, _ := n.gpuUse(); users > used {
			return fmt.Sprintf("%d ranks share %s", users, count(used, "GPU"))
		}
		return ""
	}, "")
	p.warnByNode(func(n *node) string {
		if slices.ContainsFunc(n.workers(), func(w worker) bool {
			return w.Device >= 0 && !w.task.Virtual && w.LocalRank >= len(w.task.Devices.Entries)
		}) {
			return "LOCAL_RANK is past the end of some ranks' visible GPUs"
		}
		return ""
	}, "; ask for the GPUs with --gpus-per-node, which also lets NCCL see them all; --virtual-local-rank mends only LOCAL_RANK")
	return nil
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// shareCPUs splits each set of inherited cores among the workers that have it.
// If every worker has cores near its GPU, only those count.
func shareCPUs(workers []worker, near [][]int) {
	pools := make([][][]int, len(workers))
	for i, w := range workers {
		pools[i] = slices.DeleteFunc(slices.Clone(w.task.Cores), func(core []int) bool {
			return !slices.ContainsFunc(core, func(cpu int) bool { return slices.Contains(near[i], cpu) })
		})
	}
	if slices.ContainsFunc(pools, func(pool [][]int) bool { return len(pool) == 0 }) {
		for i, w := range workers {
			pools[i] = w.task.Cores
		}
	}
	sharers := map[string][]int{}
	for i, pool := range pools {
		if len(pool) > 0 {
			sharers[fmt.Sprint(pool)] = append(sharers[fmt.Sprint(pool)], i)
		}
	}
	for _, group := range sharers {
		units := pools[group[0]]
		if len(units) < len(group) { // too few cores: hand out their threads
			units = slices.Collect(slices.Chunk(slices.Concat(units...), 1))
		}
		for nth, i := range group {
			from, to := nth*len(units)/len(group), (nth+1)*len(units)/len(group)
			workers[i].CPUs = slices.Concat(units[from:max(to, from+1)]...)
			slices.Sort(workers[i].CPUs)
		}
	}
}

// Shapes lists the nodes in the order of their ranks.
func (p *Plan) Shapes() (shapes []roster.Shape) {
	for _, n := range p.nodes {
		_, used, _ := n.gpuUse()
		shapes = append(shapes, roster.Shape{Node: n.name, Workers: len(n.workers()), GPUs: used})
	}
	return shapes
}
