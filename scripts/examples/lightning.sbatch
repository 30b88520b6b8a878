#!/bin/bash
# Lightning on two nodes and a spare: sbatch lightning.sbatch [--max_steps N]
#SBATCH --nodes=3
#SBATCH --time=60
#SBATCH --signal=USR1@300
#SBATCH --no-kill --requeue --open-mode=append

out=out-$SLURM_JOB_ID
rankshim --spare-nodes=1 --nproc-per-node=1 --max-restarts=5 --requeue --save-signal=TERM --log-dir=logs \
	--checkpoint="$out/*.ckpt" --resume-args='--ckpt_path {RANKSHIM_RESUME_FROM}' \
	-- python3 lightning_trainer.py --output_dir="$out" "$@"
