"""Trains with a config that OmegaConf reads, and that includes another by a relative path."""

import argparse
import os
import socket
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from omegaconf import OmegaConf

parser = argparse.ArgumentParser()
parser.add_argument("--config", type=Path)
path = parser.parse_args().config
own = OmegaConf.load(path)
config = OmegaConf.merge(OmegaConf.load(path.parent / own.base), own)

dist.init_process_group("gloo")
torch.manual_seed(config.seed)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(config.width, 1))
optimizer = torch.optim.SGD(model.parameters(), **config.optim)
model(torch.ones(config.width)).sum().backward()
optimizer.step()
total = torch.tensor(dist.get_rank() + 1)
dist.all_reduce(total)
values = f"lr={optimizer.param_groups[0]['lr']} seed={torch.initial_seed()} tag={config.tag}"
sys.stdout.write(f"rank={dist.get_rank()} host={socket.gethostname()} sum={int(total)} {values}\n")
dist.barrier()
sys.stdout.flush()
os._exit(0)  # Gloo's threads still run, and can abort the process while Python shuts down
