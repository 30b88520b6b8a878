#!/bin/bash
# In place of "python3 -m multiproc rank_args.py", and on two nodes: sbatch multiproc.sbatch
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=2
#SBATCH --time=10

srun rankshim --nproc-per-node=gpu --rank-args --show-ranks=0 --expand \
	-- python3 rank_args.py --dist-url='tcp://{MASTER_ADDR}:{MASTER_PORT}'
