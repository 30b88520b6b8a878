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
		id.Warning = forgottenSrun(r)
		return id
	},
}
