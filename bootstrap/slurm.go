package bootstrap

// Slurm. Only a task of a step is a rank. A batch script, salloc's shell and
// the shell of `srun --pty` carry much the same variables, but run alone.

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rankshim/rankshim/internal/sys/hostlist"
)

// Step ids from here up name the batch, extern and interactive steps. Since
// 26.05 they are written as negative numbers.
const (
	firstSpecialStep = 0xfffffff0
	batchStep        = "-5"
)

// NoSrun is the note for a rank 0 that was numbered by hand in a Slurm job's script.
const NoSrun = "this waits for other tasks, but srun did not start it; unless something else starts them, put srun before rankshim"

var slurm = launcher{
	name:    "slurm",
	marks:   []string{"SLURM_PROCID", "SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_TASK_PID"},
	present: func(r *reader) bool { return inStep(r) && !renumbered(r) },
	read:    readSlurm,
	traits: Traits{
		SlurmStep: true,
		Aliases:   [][2]string{{"SLURM_PROCID", "RANK"}, {"SLURM_NTASKS", "WORLD_SIZE"}, {"SLURM_LOCALID", "LOCAL_RANK"}},
	},
}

func readSlurm(r *reader) Identity {
	// SLURM_NTASKS is the job's under --preserve-env; only the step's size is sure.
	id := r.ranks("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "")
	job := r.need("SLURM_JOB_ID", "SLURM_PROCID")
	step := r.need("SLURM_STEP_ID", "SLURM_PROCID")
	id.Job = job + "." + step
	if count := r.get("SLURM_RESTART_COUNT"); count != "" {
		id.Job += "-r" + count // a requeue keeps both ids
	}
	id.Node = r.get("SLURMD_NODENAME")

	nodes, err := hostlist.Expand(r.need("SLURM_STEP_NODELIST", "SLURM_PROCID"))
	if err != nil {
		r.reject("SLURM_STEP_NODELIST", "is not a node list: %v", err)
	} else if len(nodes) == 0 {
		r.reject("SLURM_STEP_NODELIST", "names no node")
	}
	id.Nodes = nodes

	// SLURM_STEP_TASKS_PER_NODE is in the wrong order in heterogeneous steps.
	if ranks := r.get("SLURM_GTIDS"); ranks != "" {
		here := strings.Split(ranks, ",")
		id.LocalSize = len(here)
		if !slices.Contains(here, strconv.Itoa(id.Rank)) || id.LocalSize > id.Size || id.LocalRank >= id.LocalSize {
			r.reject("SLURM_GTIDS", "does not fit SLURM_PROCID=%d, SLURM_LOCALID=%d and SLURM_STEP_NUM_TASKS=%d",
				id.Rank, id.LocalRank, id.Size)
		}
	}
	return id
}

// inStep is also true of a half-set step, so that reading it gives the error.
func inStep(r *reader) bool {
	if rank := r.get("SLURM_PROCID"); rank != "" && rank != "0" {
		return true
	}
	if r.first("SLURM_STEP_ID", "SLURM_STEP_NUM_TASKS") == "" {
		return false
	}
	if step, _ := strconv.ParseInt(r.get("SLURM_STEP_ID"), 10, 64); step < 0 || step >= firstSpecialStep {
		return false
	}
	return !inTerminal(r) && !inBatchScript(r)
}

// inTerminal finds a command typed in `srun --pty bash`. The variable alone is
// weak evidence: an srun typed in that shell hands it to real tasks.
func inTerminal(r *reader) bool {
	return r.get("SLURM_PTY_PORT") != "" && (r.task == nil || r.task.shell)
}

// inBatchScript finds a batch job that was submitted from inside a step, and
// so carries that step's variables.
func inBatchScript(r *reader) bool {
	if r.task != nil && r.task.batch {
		return true
	}
	nodes, _ := hostlist.Expand(r.get("SLURM_STEP_NODELIST"))
	node := r.get("SLURMD_NODENAME")
	jobNodes, _ := strconv.Atoi(r.get("SLURM_JOB_NUM_NODES"))
	stepNodes, _ := strconv.Atoi(r.get("SLURM_STEP_NUM_NODES"))
	return r.get("SLURM_GTIDS") == "0" && jobNodes > 0 && len(nodes) > 0 &&
		(stepNodes > jobNodes && r.get("SLURM_HET_SIZE") == "" || node != "" && !slices.Contains(nodes, node))
}

// renumbered finds a task that starts ranks of its own by setting RANK.
func renumbered(r *reader) bool {
	size := r.get("WORLD_SIZE")
	return r.task != nil && r.get("RANK") != "" && size != "" && size != r.get("SLURM_STEP_NUM_TASKS")
}

// forgetOutsideSlurm drops the marks of launchers that were there before Slurm
// started its task, as when one job's rank submits another job.
func forgetOutsideSlurm(r *reader) {
	if r.task == nil {
		return
	}
	inherited := func(name string) bool { return r.get(name) != "" && r.get(name) == r.task.env[name] }
	if inherited("TORCHELASTIC_RUN_ID") && inherited("RANK") && inherited("MASTER_PORT") {
		r.forget("MASTER_ADDR", "MASTER_PORT") // that job's, not the user's
	}
	for _, l := range launchers {
		// One fresh mark means that the launcher ran again inside the task.
		fresh := func(name string) bool { return r.get(name) != "" && !inherited(name) }
		if !l.traits.SlurmStep && !slices.ContainsFunc(l.marks, fresh) {
			r.forget(l.marks...)
		}
	}
}

// slurmAllocation is empty outside Slurm.
// SLURM_TASKS_PER_NODE is no guide: where no count was asked for, it counts CPUs.
func slurmAllocation(r *reader) allocation {
	if r.get("SLURM_JOB_ID") == "" {
		return allocation{}
	}
	count := func(name string) int {
		n, _ := strconv.Atoi(r.get(name))
		return n
	}
	tasks := count("SLURM_NTASKS")
	if tasks == 0 {
		tasks = max(count("SLURM_NTASKS_PER_NODE"), count("SLURM_NTASKS_PER_GPU")*max(count("SLURM_GPUS_ON_NODE"), 1))
	}
	nodes, parts := count("SLURM_JOB_NUM_NODES"), count("SLURM_HET_SIZE")
	// salloc's shell is either on no node, or in a step of its own.
	onNodeInNoStep := r.get("SLURMD_NODENAME") != "" && r.first("SLURM_STEP_ID", "SLURM_PTY_PORT") == ""
	inBatchStep := r.get("SLURM_STEP_ID") == batchStep
	a := allocation{oneNode: nodes <= 1 && parts <= 1}
	a.batch = r.task != nil && r.task.batch || r.get("ENVIRONMENT") == "BATCH" || onNodeInNoStep || inBatchStep
	switch {
	case parts > 1:
		a.size = fmt.Sprintf("%d components", parts)
	case nodes > 1 && count("SLURM_NTASKS") < 2:
		a.size = fmt.Sprintf("%d nodes", nodes)
	case tasks > 1:
		a.size = fmt.Sprintf("%d tasks", tasks)
	}
	return a
}
