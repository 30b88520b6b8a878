package bootstrap

// PyTorch's own variables, set by Kubernetes, an ssh loop or by hand.

var plain = launcher{
	name:  "env",
	marks: []string{"RANK", "WORLD_SIZE"},
	present: func(r *reader) bool { // an indexed job's WORLD_SIZE goes with its index
		return r.get("RANK") != "" || r.get("WORLD_SIZE") != "" && r.get(completionIndex) == ""
	},
	traits: Traits{SeparateLogs: true},
	read: func(r *reader) Identity {
		if r.get("RANK") == "" && r.get("WORLD_SIZE") != "" && r.get("SLURM_JOB_ID") != "" {
			r.reject("WORLD_SIZE", "is set but RANK is not; in a Slurm job, put srun before rankshim")
		}
		return readPlain(r)
	},
}

func readPlain(r *reader) Identity {
	return r.ranks("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
}
