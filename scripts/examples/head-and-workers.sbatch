#!/bin/bash
# A head on the first node, and a worker on each of the others: sbatch head-and-workers.sbatch
#SBATCH --nodes=3
#SBATCH --ntasks-per-node=1
#SBATCH --time=10

# shellcheck disable=SC2016 # each rank's own shell expands these
each_rank='
	if [[ $RANK == 0 ]]; then
		exec python3 service.py head "$MASTER_ADDR" "$MASTER_PORT" --workers=$((WORLD_SIZE - 1))
	fi
	exec python3 service.py worker "$MASTER_ADDR" "$MASTER_PORT"'
srun rankshim --end-with=0 --grace=1 -- bash -c "$each_rank"
