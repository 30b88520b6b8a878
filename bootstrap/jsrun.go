package bootstrap

// LSF's jsrun. It sets Open MPI's variables too.

var jsrun = launcher{
	name:  "jsrun",
	marks: []string{"JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE"},
	read: func(r *reader) Identity {
		id := r.ranks("JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE", "JSM_NAMESPACE_LOCAL_RANK", "JSM_NAMESPACE_LOCAL_SIZE")
		id.Job = r.get("LSB_JOBID")
		if step := r.get("PMIX_NAMESPACE"); step != "" {
			id.Job += "." + step
		}
		return id
	},
}
