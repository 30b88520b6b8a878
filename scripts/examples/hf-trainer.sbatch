#!/bin/bash
# The Hugging Face Trainer, with no "accelerate launch": sbatch hf-trainer.sbatch
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --time=10

srun rankshim -- python3 hf_trainer.py
