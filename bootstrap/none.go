package bootstrap

// No launcher: a job of one, which waits for nobody.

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
		if size := allocation(r); size != "" {
			id.Warning = "running alone in an allocation of " + size + "; to use them all, put srun before rankshim"
		}
		if r.get("SLURM_JOB_ID") == "" && r.starter != nil {
			const gone = " whose variables are gone, so it runs alone; keep the environment, put rankshim before the container's command, or add --launcher=none"
			if starter, several := r.starter(); starter != "" && several {
				id.Warning = "this is a task of " + starter + gone
			} else if starter != "" {
				id.Note = "this is a task of " + starter + gone
			}
		}
		if r.get("JAX_PROCESS_ID") != "" {
			id.Note = "JAX_PROCESS_ID is set but JAX_NUM_PROCESSES is not, so this runs alone; set both, or add --launcher=none"
		}
		return id
	},
}
