package framework

// JAX, Lightning and DeepSpeed read the launcher's variables behind RANK's
// back. Those are wrong under fan-out, --virtual-local-rank and srun
// --preserve-env, so they are made to describe the worker.

import "github.com/rankshim/rankshim/internal/environ"

var launcherRanks = Framework{always: func(env *environ.Env, f *Facts) {
	var pairs [][2]string
	switch f.Launcher {
	case "slurm":
		pairs = [][2]string{{"SLURM_PROCID", "RANK"}, {"SLURM_NTASKS", "WORLD_SIZE"}, {"SLURM_LOCALID", "LOCAL_RANK"}}
	case "openmpi":
		pairs = [][2]string{
			{"OMPI_COMM_WORLD_RANK", "RANK"}, {"OMPI_COMM_WORLD_SIZE", "WORLD_SIZE"},
			{"OMPI_COMM_WORLD_LOCAL_RANK", "LOCAL_RANK"}, {"OMPI_COMM_WORLD_LOCAL_SIZE", "LOCAL_WORLD_SIZE"},
		}
	}
	for _, pair := range pairs {
		if theirs, ours := env.Get(pair[0]), env.Get(pair[1]); theirs != "" && theirs != ours {
			env.Set(pair[0], ours)
		}
	}
}}
