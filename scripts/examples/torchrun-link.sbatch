#!/bin/bash
# Runs a torchrun command line unchanged: sbatch torchrun-link.sbatch [--steps N]
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=2
#SBATCH --time=10

# Add these two lines after any "module load" or "conda activate", so that the link comes first.
mkdir -p ~/shim && ln -sf "$(command -v rankshim)" ~/shim/torchrun
export PATH=~/shim:$PATH

head=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
srun torchrun --nnodes 2 --nproc_per_node 2 --rdzv_id "$SLURM_JOB_ID" \
	--rdzv_backend c10d --rdzv_endpoint "$head:29500" ddp.py "$@"
