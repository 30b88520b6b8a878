#!/bin/bash
# Runs each rank in a container: sbatch apptainer.sbatch train.sif python3 ddp.py
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --time=10

srun rankshim -- apptainer exec --nv --cleanenv "$@"
