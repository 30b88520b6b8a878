package bootstrap

// Kubeflow's PET_* variables, which describe one task per node.

var kubeflow = launcher{
	name:   "kubeflow",
	marks:  []string{"PET_NODE_RANK", "PET_NNODES"},
	traits: Traits{SeparateLogs: true, WorkerCount: "PET_NPROC_PER_NODE"},
	read: func(r *reader) Identity {
		id := r.ranks("PET_NODE_RANK", "PET_NNODES", "", "")
		id.MasterAddr, id.MasterPort = r.get("PET_MASTER_ADDR"), r.port("PET_MASTER_PORT")
		return id
	},
}
