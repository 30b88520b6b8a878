"""A wrapper that has submitit set PyTorch's variables."""

import os
import sys

import submitit

os.environ["SUBMITIT_EXECUTOR"] = "slurm"
submitit.helpers.TorchDistributedEnvironment().export(set_cuda_visible_devices=False)
os.execvp(sys.argv[1], sys.argv[1:])
