"""Says when it trains. Rank 1 crashes or hangs when a file of that name appears."""

import os
import sys
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist


def asked_to(name: str) -> bool:
    try:
        Path(name).unlink()
    except FileNotFoundError:
        return False
    return True


dist.init_process_group("gloo", timeout=timedelta(seconds=float(sys.argv[1])))
dist.all_reduce(torch.ones(1))
if dist.get_rank() == 1:
    print("training", time.time(), os.uname().nodename, flush=True)
while True:
    if dist.get_rank() == 1 and asked_to("crash"):
        os._exit(1)
    if dist.get_rank() == 1 and asked_to("hang"):
        time.sleep(1000)
    dist.all_reduce(torch.ones(1))
    time.sleep(0.01)
