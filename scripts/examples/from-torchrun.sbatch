#!/bin/bash
# One task and two workers on each node, as under torchrun: sbatch from-torchrun.sbatch [--steps N]
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=2
#SBATCH --time=10

srun rankshim --nproc-per-node=2 -- python3 ddp.py "$@"
