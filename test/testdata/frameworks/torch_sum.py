"""Each rank adds its number plus one to a sum over all ranks."""

import socket
import sys

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
total = torch.tensor(dist.get_rank() + 1)
dist.all_reduce(total)
sys.stdout.write(f"rank={dist.get_rank()} host={socket.gethostname()} sum={int(total)}\n")
dist.barrier()
dist.destroy_process_group()
