"""Trains for a while. Rank 0 prints NAME, the steps a second, and its parent's % of a core and KiB."""

import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

SECONDS = 10


def parent_cpu_seconds() -> float:
    threads = Path(f"/proc/{os.getppid()}/task").glob("*/schedstat")
    return sum(int(stat.read_text().split()[0]) for stat in threads) / 1e9


def parent_peak_kib() -> str:
    return Path(f"/proc/{os.getppid()}/status").read_text().split("VmHWM:")[1].split()[0]


dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(256, 256))
batch, more, steps = torch.ones(256, 256), torch.ones(1), 0
began, cpu = time.monotonic(), parent_cpu_seconds()
while more.item():
    model(batch).sum().backward()
    steps += 1
    more.fill_(time.monotonic() - began < SECONDS)
    dist.broadcast(more, 0)
elapsed = time.monotonic() - began
if dist.get_rank() == 0:
    print(sys.argv[1], steps / elapsed, 100 * (parent_cpu_seconds() - cpu) / elapsed, parent_peak_kib(), flush=True)
dist.destroy_process_group()
os._exit(0)  # Gloo's threads still run, and can abort the process while Python shuts down
