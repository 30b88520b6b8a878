#!/bin/bash
# Four ranks on two nodes. In this directory: sbatch train.sbatch [--steps N]
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --time=10

srun rankshim -- python3 ddp.py "$@"
