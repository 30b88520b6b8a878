#!/usr/bin/env python3
"""A trainer that saves a checkpoint and exits when Slurm warns it, and resumes from that checkpoint."""

import argparse
import signal
import sys
from pathlib import Path
from types import FrameType

import torch
import torch.distributed as dist
from ddp import finish, resume, save
from torch import nn
from torch.nn.parallel import DistributedDataParallel

warned = False


def on_warning(number: int, frame: FrameType | None) -> None:
    global warned
    warned = True


def any_rank_warned() -> bool:
    # Ranks get the signal at different moments, but must all stop after the same step.
    count = torch.tensor(int(warned))
    dist.all_reduce(count)
    return bool(count)


def say(text: str) -> None:
    if dist.get_rank() == 0:
        sys.stderr.write(text + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--checkpoint", type=Path, required=True, metavar="FILE", help="every rank must see it")
    args = parser.parse_args()

    signal.signal(signal.SIGUSR1, on_warning)  # the time limit is near
    signal.signal(signal.SIGTERM, on_warning)  # the job is pre-empted
    dist.init_process_group("gloo")
    model = nn.Linear(8, 1)
    step = resume(args.checkpoint, model) if args.checkpoint.exists() else 0
    parallel = DistributedDataParallel(model)
    optimizer = torch.optim.SGD(parallel.parameters(), lr=0.01)

    say(f"training from step {step}")
    while step < args.steps:
        inputs = torch.randn(16, 8)
        loss = nn.functional.mse_loss(parallel(inputs), inputs.sum(dim=1, keepdim=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        step += 1
        if any_rank_warned():
            break

    if dist.get_rank() == 0:
        save(args.checkpoint, model, step)
    say(f"saved step {step}")


if __name__ == "__main__":
    main()
    finish()
