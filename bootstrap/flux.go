package bootstrap

// Flux. On a Cray it sets PALS_RANKID too.

var flux = launcher{
	name:  "flux",
	marks: []string{"FLUX_TASK_RANK", "FLUX_JOB_SIZE"},
	read: func(r *reader) Identity {
		id := r.ranks("FLUX_TASK_RANK", "FLUX_JOB_SIZE", "FLUX_TASK_LOCAL_ID", "")
		id.Job = r.get("FLUX_JOB_ID")
		if r.get("FLUX_JOB_NNODES") == "1" {
			// Job ids are an instance's own, and a node may have several instances.
			id.LocalSize, id.Job = id.Size, id.Job+"-"+digest(r.get("FLUX_URI"))
		}
		return id
	},
}
