package bootstrap

// No launcher: a job of one, which waits for nobody. Its surroundings may show that more was meant.

// Alone says whether a job of one can be what the user meant. [Identity.Warning] or [Identity.Note] has the reason.
type Alone int

const (
	AloneMayBeRight    Alone = iota
	AloneNeedsNoMaster       // it is the first of several, and is wrong if it is told of a master
	AloneNeedsWorkers        // its batch job has several tasks on one node, so it is wrong with one worker
	AloneIsWrong
)

var none = launcher{
	name:    "none",
	present: func(*reader) bool { return true },
	read: func(r *reader) Identity {
		id := Identity{Size: 1, LocalSize: 1, Node: r.get("SLURMD_NODENAME")}
		if r.Launcher != "" {
			return id
		}
		if r.number("PMIX_RANK", 0, maxSize, 0) > 0 && r.get("SLURM_JOB_ID") == "" {
			r.reject("PMIX_RANK", "comes from a launcher that rankshim does not know; set RANK, WORLD_SIZE and MASTER_ADDR")
		}
		if number := r.get("JAX_PROCESS_ID"); number != "" {
			id.Note, id.Alone = "JAX_PROCESS_ID is set but JAX_NUM_PROCESSES is not, so this would run alone; set both", numbered(number)
			if r.get("JAX_COORDINATOR_ADDRESS") != "" {
				id.Alone = AloneIsWrong
			}
		}
		if warning, alone := doubt(r); warning != "" {
			id.Warning, id.Alone = warning, max(id.Alone, alone)
		}
		return id
	},
}

// numbered judges a process that has a number, but is not told the job's size.
func numbered(number string) Alone {
	if number == "0" {
		return AloneNeedsNoMaster
	}
	return AloneIsWrong
}

func doubt(r *reader) (warning string, _ Alone) {
	if r.get("SLURM_JOB_ID") != "" {
		return slurmAllocation(r).doubt("srun")
	}
	if r.starter != nil {
		if starter := r.starter(); starter != "" {
			return "this is a task of " + starter + " whose variables are gone, so it would run alone; " +
				"keep the environment, or put rankshim before the container's command", AloneIsWrong
		}
	}
	if starter := unnumberedTask(r); starter != "" {
		return "this is a task of " + starter + ", which does not give the job's size, so it would run alone; " +
			"use mpirun, or give --nnodes, --node-rank and --master-addr", AloneIsWrong
	}
	if r.get("PBS_JOBID") != "" {
		return pbsAllocation(r).doubt("mpirun")
	}
	return lsfAllocation(r).doubt("mpirun")
}
