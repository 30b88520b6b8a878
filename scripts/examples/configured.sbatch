#!/bin/bash
# Resumes a trainer that takes only a config file: sbatch configured.sbatch [--steps=N]
#SBATCH --time=10

srun rankshim --max-restarts=3 --checkpoint='out-configured/step*.json' --resume='{RANKSHIM_RESUME_FROM}' "$@" \
	-- python3 configured.py configured.json
