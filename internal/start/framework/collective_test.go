package framework

import "testing"

func TestDefaults(t *testing.T) {
	runCases(t, testJob(0), "", []testCase{
		{name: "nothing that waits to be asked for", inherited: "RANKSHIM_DEVICE_INDEX=0", want: vars{
			"TF_CONFIG": unset, "DMLC_ROLE": unset, "PADDLE_TRAINER_ID": unset, "FLAGS_selected_gpus": unset,
			"OMPI_COMM_WORLD_RANK": unset, "ACCELERATE_USE_CPU": unset}},

		{name: "PyTorch gets torchrun's variables", index: 1, change: func(f *Facts) { f.Restart, f.MaxRestarts = 2, 3 }, want: vars{
			"ROLE_NAME": "default", "ROLE_RANK": "1", "ROLE_WORLD_SIZE": "2",
			"TORCHELASTIC_RESTART_COUNT": "2", "TORCHELASTIC_MAX_RESTARTS": "3", "TORCH_NCCL_ASYNC_ERROR_HANDLING": "1"}},
		{name: "PyTorch is promised no agent", inherited: "TORCHELASTIC_USE_AGENT_STORE=True TORCHELASTIC_ERROR_FILE=x",
			want: vars{"TORCHELASTIC_USE_AGENT_STORE": unset, "TORCHELASTIC_ERROR_FILE": unset}},
		{name: "PyTorch keeps the user's error handling", inherited: "TORCH_NCCL_ASYNC_ERROR_HANDLING=0",
			want: vars{"TORCH_NCCL_ASYNC_ERROR_HANDLING": "0"}},

		{name: "Lightning follows Slurm under plain srun", inherited: "TORCHELASTIC_RUN_ID=old",
			want: vars{"TORCHELASTIC_RUN_ID": unset, "SLURM_NTASKS_PER_NODE": "1"}},
		{name: "Lightning under mpirun", change: func(f *Facts) { f.Launcher = traitsOf("openmpi") },
			want: vars{"TORCHELASTIC_RUN_ID": "rankshim-run", "SLURM_NTASKS_PER_NODE": unset}},
		{name: "Lightning under fan-out", change: func(f *Facts) { f.FanOut = true }, want: vars{"TORCHELASTIC_RUN_ID": "rankshim-run"}},
		{name: "Lightning in an interactive job", inherited: "SLURM_JOB_NAME=bash", want: vars{"TORCHELASTIC_RUN_ID": "rankshim-run"}},

		{name: "DeepSpeed", index: 1, change: func(f *Facts) { f.Plan.LocalSize = 4 },
			want: vars{"LOCAL_SIZE": "4", "CROSS_RANK": "1", "CROSS_SIZE": "2"}},

		{name: "JAX with no GPU", want: vars{"JAX_COORDINATOR_ADDRESS": "node1:20000", "JAX_LOCAL_DEVICE_IDS": unset}},
		{name: "JAX over IPv6", change: overIPv6, want: vars{"JAX_COORDINATOR_ADDRESS": "[fd00::1]:20000"}},
		{name: "JAX gets its GPU", inherited: "RANKSHIM_DEVICE_INDEX=2", want: vars{"JAX_LOCAL_DEVICE_IDS": "2"}},
		{name: "JAX keeps the user's GPUs", inherited: "RANKSHIM_DEVICE_INDEX=2 JAX_LOCAL_DEVICE_IDS=0,1", want: vars{"JAX_LOCAL_DEVICE_IDS": "0,1"}},
		{name: "JAX drops an outer job's GPU", inherited: "RANKSHIM_DEVICE_INDEX=2 JAX_LOCAL_DEVICE_IDS=0",
			change: func(f *Facts) { f.Nested = true }, want: vars{"JAX_LOCAL_DEVICE_IDS": "2"}},

		{name: "Slurm's numbers become the worker's", inherited: "SLURM_PROCID=1 SLURM_NTASKS=2 SLURM_LOCALID=0 RANK=7 WORLD_SIZE=8 LOCAL_RANK=3",
			want: vars{"SLURM_PROCID": "7", "SLURM_NTASKS": "8", "SLURM_LOCALID": "3"}},
		{name: "Open MPI's do, and the allocation's stay", inherited: "OMPI_COMM_WORLD_RANK=1 SLURM_PROCID=0 RANK=7 WORLD_SIZE=8",
			change: func(f *Facts) { f.Launcher = traitsOf("openmpi") },
			want:   vars{"OMPI_COMM_WORLD_RANK": "7", "OMPI_COMM_WORLD_SIZE": unset, "SLURM_PROCID": "0"}},
	})
}

func TestJAXAskedFor(t *testing.T) {
	runCases(t, testJob(0), "jax", []testCase{
		{name: "poses as Open MPI 4", inherited: "RANK=7 WORLD_SIZE=8 LOCAL_RANK=3", want: vars{
			"OMPI_MCA_orte_hnp_uri": "", "OMPI_COMM_WORLD_RANK": "7", "OMPI_COMM_WORLD_SIZE": "8", "OMPI_COMM_WORLD_LOCAL_RANK": "3"}},
		{name: "keeps a real one's address", inherited: "OMPI_MCA_orte_hnp_uri=real", want: vars{"OMPI_MCA_orte_hnp_uri": "real"}},
	})
}

func TestAccelerateAskedFor(t *testing.T) {
	runCases(t, testJob(0), "accelerate", []testCase{
		{name: "no GPU", want: vars{"ACCELERATE_USE_CPU": "true"}},
		{name: "a GPU", change: func(f *Facts) { f.Visible = 1 }, want: vars{"ACCELERATE_USE_CPU": unset}},
	})
}
