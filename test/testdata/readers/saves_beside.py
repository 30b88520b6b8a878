"""Trains with a YAML config, and saves its model in that file's folder."""

import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
import yaml

path = Path(sys.argv[2])
config = yaml.safe_load(path.read_text())

dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=config["LR"])
model(torch.ones(2)).sum().backward()
optimizer.step()
if dist.get_rank() == 0:
    torch.save(model.state_dict(), path.parent / "model.pt")
total = torch.tensor(dist.get_rank() + 1)
dist.all_reduce(total)
optim = config["optim"]
sys.stdout.write(f"sum={int(total)} LR={os.environ['LR']} rate={optim['rate']} warmup={optim['warmup']}\n")
dist.barrier()
del model
dist.destroy_process_group()
