#!/bin/bash
# Puts a run's logs and checkpoint in one new folder under runs/: sbatch one-folder.sbatch [--steps N]
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --time=10

srun rankshim --log-dir=runs -- python3 ddp.py --checkpoint='{RANKSHIM_RUN_DIR}/model.pt' "$@"
