#!/bin/bash
# Trains on two nodes, with a third in reserve: sbatch spare-nodes.sbatch [--steps N]
#SBATCH --nodes=3
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=2
#SBATCH --time=60
#SBATCH --no-kill

trainer=(python3 ddp.py --checkpoint="model-$SLURM_JOB_ID.pt" "$@")

# No srun: rankshim starts the step itself, and a new one after it replaces a node.
rankshim --spare-nodes=1 --nproc-per-node=2 --max-restarts=3 --hang-timeout=5m -- "${trainer[@]}"
