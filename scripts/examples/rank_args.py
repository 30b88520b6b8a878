#!/usr/bin/env python3
"""Adds up the ranks. Like trainers written for multiproc.py, it takes its rank from arguments, not variables."""

import argparse
import os

import torch
import torch.distributed as dist


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rank", type=int, default=0)
    parser.add_argument("--world-size", type=int, default=1)
    parser.add_argument("--dist-url", default="tcp://localhost:23456")
    args = parser.parse_args()

    dist.init_process_group("gloo", init_method=args.dist_url, rank=args.rank, world_size=args.world_size)
    total = torch.tensor(args.rank + 1)
    dist.all_reduce(total)
    print(f"rank={args.rank} world_size={args.world_size} sum={total.item()}", flush=True)
    dist.barrier()
    os._exit(0)  # Gloo's threads can abort a process while Python shuts down


if __name__ == "__main__":
    main()
