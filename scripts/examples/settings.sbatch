#!/bin/bash
# Overrides settings that were a Python module: sbatch settings.sbatch [--LR=0.5]
#SBATCH --time=10

srun rankshim --config settings.json --lock SAMPLES --lock BATCH_SIZE "$@" -- python3 settings_trainer.py
