#!/bin/bash
# Profiles rank 1 alone, into rank1.prof: sbatch profile.sbatch [--steps N]
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --time=10

# shellcheck disable=SC2016 # each rank's own shell expands these
each_rank='
	if [[ $RANK == 1 ]]; then
		exec python3 -m cProfile -o rank1.prof "$@"
	fi
	exec python3 "$@"'
srun rankshim -- bash -c "$each_rank" bash ddp.py "$@"
