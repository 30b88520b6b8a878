#!/bin/bash
# The Hugging Face Trainer on two nodes and a spare: sbatch hf-trainer.sbatch [--max_steps N]
#SBATCH --nodes=3
#SBATCH --time=60
#SBATCH --signal=USR1@300
#SBATCH --no-kill --requeue --open-mode=append

out=out-$SLURM_JOB_ID
rankshim --spare-nodes=1 --nproc-per-node=1 --max-restarts=5 --requeue --save-signal=TERM --log-dir=logs \
	--checkpoint="$out/checkpoint-*/trainer_state.json" --resume-args='--resume_from_checkpoint {RANKSHIM_RESUME_DIR}' \
	-- python3 hf_trainer.py --output_dir="$out" --enable_jit_checkpoint "$@"
