#!/bin/bash
# Not run: the tests have no pyxis. sbatch pyxis.sbatch ./train.sqsh python3 ddp.py
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --time=10

image=$1
shift
srun --container-image="$image" --container-workdir="$PWD" \
	--container-mounts="$PWD:$PWD,$(command -v rankshim):/usr/local/bin/rankshim:ro" \
	/usr/local/bin/rankshim -- "$@"
