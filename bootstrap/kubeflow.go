package bootstrap

// Kubeflow's PET_* variables, which describe one task per node.

import "strings"

var kubeflow = launcher{
	name:   "kubeflow",
	marks:  []string{"PET_NODE_RANK", "PET_NNODES"},
	traits: Traits{SeparateLogs: true, WorkerCount: "PET_NPROC_PER_NODE"},
	read: func(r *reader) Identity {
		if least, most, isRange := strings.Cut(r.get("PET_NNODES"), ":"); isRange && least == most {
			r.vars["PET_NNODES"] = most
		} else if isRange {
			r.reject("PET_NNODES", "is a range, but rankshim's jobs are not elastic; ask for a fixed number of nodes, or use torchrun")
		}
		id := r.ranks("PET_NODE_RANK", "PET_NNODES", "", "")
		id.MasterAddr, id.MasterPort = r.get("PET_MASTER_ADDR"), r.port("PET_MASTER_PORT")
		return id
	},
}
