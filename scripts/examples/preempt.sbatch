#!/bin/bash
# Saves and resumes at each pre-emption and time limit: sbatch preempt.sbatch [--steps N]
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --time=60
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

# A requeued job keeps its id, so it finds its own checkpoint.
srun rankshim --requeue -- python3 preemptible.py --checkpoint="model-$SLURM_JOB_ID.pt" "$@"
