"""Each rank adds its number plus one to a sum over all ranks."""

import socket
import sys

import torch
from accelerate import Accelerator

accelerator = Accelerator()
rank = accelerator.process_index
total = accelerator.reduce(torch.tensor(rank + 1), reduction="sum")
sys.stdout.write(f"rank={rank} host={socket.gethostname()} sum={int(total)}\n")
accelerator.wait_for_everyone()
accelerator.end_training()
