package bootstrap

// enroot's PyTorch hook, 50-slurm-pytorch.sh, presets torch's variables from
// Slurm's. Its port is the same for every step of a job, and its address is the
// step's first node, which need not run rank 0. The user chose neither.

import (
	"strconv"

	"github.com/rankshim/rankshim/internal/sys/hostlist"
)

func forgetEnrootHook(r *reader) {
	// The hook acts only on images that set PYTORCH_VERSION.
	if r.get("PYTORCH_VERSION") == "" || r.get("RANK") == "" || underTorchrun(r) ||
		r.get("RANK") != r.get("SLURM_PROCID") || r.get("WORLD_SIZE") != r.get("SLURM_NTASKS") {
		return
	}
	r.forget("RANK", "WORLD_SIZE", "LOCAL_RANK")
	if job, err := strconv.Atoi(r.get("SLURM_JOB_ID")); err == nil && r.get("MASTER_PORT") == strconv.Itoa(job%4536+61000) {
		r.forget("MASTER_PORT")
	}
	if nodes, _ := hostlist.Expand(r.get("SLURM_STEP_NODELIST")); len(nodes) > 0 && r.get("MASTER_ADDR") == nodes[0] {
		r.forget("MASTER_ADDR")
	}
}
