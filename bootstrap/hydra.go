package bootstrap

// Hydra, the mpiexec of MPICH and Intel MPI. Slurm, Flux and PALS set PMI_RANK
// too, so that alone means Hydra only where they are absent.

var hydra = launcher{
	name:  "hydra",
	marks: []string{"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
	present: func(r *reader) bool {
		return r.first("MPI_LOCALRANKID", "MPI_LOCALNRANKS") != "" ||
			r.first("PMI_RANK", "PMI_SIZE") != "" && r.first("SLURM_STEP_ID", "FLUX_TASK_RANK", "PALS_RANKID") == ""
	},
	read: func(r *reader) Identity {
		id := r.ranks("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS")
		id.Node = r.get(r.first("PMI_HOSTNAME", "MPIR_CVAR_CH3_INTERFACE_HOSTNAME", "HYDRA_BSTRAP_LOCALHOST"))
		id.Job = r.get("I_MPI_HYDRA_UUID") // MPICH has no id outside PMI
		return id
	},
}
