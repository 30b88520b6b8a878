package bootstrap

// The size of a scheduler's job, as its script sees it. Slurm's is in slurm.go.

import (
	"fmt"
	"slices"
	"strings"
)

type allocation struct {
	size    string // such as "2 nodes"; empty if it has room for one task only
	oneNode bool
	batch   bool // nobody is at a terminal to read a warning
}

func (a allocation) doubt(launcher string) (warning string, _ Alone) {
	if a.size == "" {
		return "", AloneMayBeRight
	}
	warning = fmt.Sprintf("running alone in an allocation of %s; to use them all, put %s before rankshim", a.size, launcher)
	switch {
	case !a.batch:
		return warning, AloneMayBeRight
	case a.oneNode:
		return warning, AloneNeedsWorkers
	}
	return warning, AloneIsWrong
}

// onHosts takes the host of each task or CPU.
func onHosts(hosts []string, areTasks, batch bool) allocation {
	nodes := len(slices.Compact(slices.Sorted(slices.Values(hosts))))
	a := allocation{oneNode: nodes == 1, batch: batch}
	if nodes > 1 {
		a.size = fmt.Sprintf("%d nodes", nodes)
	} else if areTasks && len(hosts) > 1 {
		a.size = fmt.Sprintf("%d tasks", len(hosts))
	}
	return a
}

// pbsAllocation reads a line for each of mpiprocs. Under Torque, which sets PBS_NUM_PPN, the lines count CPUs.
func pbsAllocation(r *reader) allocation {
	var hosts []string
	if r.readFile != nil {
		hosts = strings.Fields(r.readFile(r.get("PBS_NODEFILE")))
	}
	return onHosts(hosts, r.get("PBS_NUM_PPN") == "", r.get("PBS_ENVIRONMENT") != "PBS_INTERACTIVE")
}

// lsfAllocation reads "node1 8 node2 8". Those counts are of slots, which is also how one task asks for CPUs.
func lsfAllocation(r *reader) allocation {
	hosts := strings.Fields(r.get("LSB_HOSTS"))
	for i, field := range strings.Fields(r.get("LSB_MCPU_HOSTS")) {
		if i%2 == 0 {
			hosts = append(hosts, field)
		}
	}
	return onHosts(hosts, false, r.get("LSB_INTERACTIVE") != "Y")
}

// unnumberedTask names a launcher that starts tasks, but tells none of them how many there are.
// A PBS job's own script is task 1 on node 0.
func unnumberedTask(r *reader) string {
	isNot := func(name, value string) bool { return r.get(name) != "" && strings.TrimLeft(r.get(name), "0") != value }
	switch {
	case r.get("PBS_JOBID") != "" && (isNot("PBS_TASKNUM", "1") || isNot("PBS_NODENUM", "") || isNot("PBS_VNODENUM", "")):
		return "pbsdsh"
	case r.get("LSF_PM_TASKID") != "":
		return "blaunch"
	}
	return ""
}
