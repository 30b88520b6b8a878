#!/bin/bash
# Runs rank 1 under pdb, at your terminal: ./debug.sh [--steps N]

# shellcheck disable=SC2016 # each rank's own shell expands these
each_rank='
	if [[ $RANK == 1 ]]; then
		exec python3 -m pdb "$@"
	fi
	exec python3 "$@"'
srun --nodes=2 --ntasks-per-node=1 --time=30 --unbuffered rankshim --stdin-rank=1 -- bash -c "$each_rank" bash ddp.py "$@"
