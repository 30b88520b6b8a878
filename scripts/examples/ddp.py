#!/usr/bin/env python3
"""A small DistributedDataParallel trainer that runs on CPUs.

It reads only PyTorch's usual variables, so it runs under any launcher that sets them.
"""

import argparse
import gc
import hashlib
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.nn  # if first imported after init_process_group, it holds the group for good
from torch import nn
from torch.nn.parallel import DistributedDataParallel

CHECKPOINT_EVERY = 10


def save(path: Path, model: nn.Module, step: int) -> None:
    # Renaming means that a kill never leaves half a checkpoint.
    partial = path.with_name(path.name + ".partial")
    torch.save({"weights": model.state_dict(), "step": step}, partial)
    partial.replace(path)


def resume(path: Path, model: nn.Module) -> int:
    state = torch.load(path)
    model.load_state_dict(state["weights"])
    return int(state["step"])


def train(model: nn.Module, steps: int, checkpoint: Path | None) -> None:
    rank = dist.get_rank()
    first = 0
    if checkpoint and checkpoint.exists():
        first = resume(checkpoint, model)
        if rank == 0:
            sys.stderr.write(f"resuming at step {first}\n")

    parallel = DistributedDataParallel(model)
    optimizer = torch.optim.SGD(parallel.parameters(), lr=0.01)
    for step in range(first, steps):
        torch.manual_seed(step * dist.get_world_size() + rank)  # each rank has its own data
        inputs = torch.randn(16, 8)
        loss = nn.functional.mse_loss(parallel(inputs), inputs.sum(dim=1, keepdim=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if checkpoint and rank == 0 and (step + 1) % CHECKPOINT_EVERY == 0:
            save(checkpoint, model, step + 1)


def digest(model: nn.Module) -> str:
    weights = nn.utils.parameters_to_vector(model.parameters()).tolist()
    return hashlib.sha256(repr(weights).encode()).hexdigest()[:16]


def finish() -> None:
    """Ends Gloo's threads, which can abort the process if they still run while Python shuts down.

    They end only when nothing holds the process group, so let go of the DistributedDataParallel model first.
    """
    gc.collect()
    dist.barrier()
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument(
        "--checkpoint", type=Path, metavar="FILE", help="save here and resume from here; every rank must see it"
    )
    args = parser.parse_args()

    dist.init_process_group("gloo")
    torch.manual_seed(dist.get_rank())  # DistributedDataParallel gives every rank the weights of rank 0
    model = nn.Linear(8, 1)
    train(model, args.steps, args.checkpoint)
    # One write, so that the ranks' lines do not mix.
    sys.stdout.write(
        f"rank={dist.get_rank()} world_size={dist.get_world_size()}"
        f" master_addr={os.environ['MASTER_ADDR']} weights={digest(model)}\n"
    )
    finish()


if __name__ == "__main__":
    main()
