package framework

// JAX reads its address and devices from variables of its own, but its rank
// only from Slurm's, or from Open MPI 4's. On request we pose as the latter,
// which could mislead an MPI library.

import "github.com/rankshim/rankshim/internal/start/environ"

var jax = Framework{
	Name: "jax",
	always: func(env *environ.Env, f *Facts) {
		if f.Nested {
			env.Unset("JAX_COORDINATOR_ADDRESS", "JAX_LOCAL_DEVICE_IDS")
		}
		env.Default("JAX_COORDINATOR_ADDRESS", f.master())
		ownsAll := f.Launcher.OwnsGPUs && f.Plan.LocalSize <= 1
		if index := env.Get("RANKSHIM_DEVICE_INDEX"); index != "" && !ownsAll {
			env.Default("JAX_LOCAL_DEVICE_IDS", index)
		}
	},
	asked: func(env *environ.Env, f *Facts) error {
		if _, real := env.Lookup("OMPI_MCA_orte_hnp_uri"); !real {
			env.Set("OMPI_MCA_orte_hnp_uri", "")
		}
		env.Set("OMPI_COMM_WORLD_RANK", env.Get("RANK"))
		env.Set("OMPI_COMM_WORLD_SIZE", env.Get("WORLD_SIZE"))
		env.Set("OMPI_COMM_WORLD_LOCAL_RANK", env.Get("LOCAL_RANK"))
		return nil
	},
}
