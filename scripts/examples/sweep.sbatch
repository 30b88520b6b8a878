#!/bin/bash
# Three trials, each with a folder of its own: sbatch sweep.sbatch; then rankshim --status logs
#SBATCH --array=0-2
#SBATCH --time=10

rates=(0.01 0.1 10)
out=runs/$SLURM_ARRAY_JOB_ID-$SLURM_ARRAY_TASK_ID
srun rankshim --log-dir=logs --lr="${rates[SLURM_ARRAY_TASK_ID]}" --out="$out" \
	--checkpoint="$out/step*.json" --resume='{RANKSHIM_RESUME_FROM}' -- python3 configured.py configured.json
