"""Rank 2 raises, and closes its connections well before it exits."""

import argparse
import atexit
import sys
import time

import torch
import torch.distributed as dist
from torch.distributed.elastic.multiprocessing.errors import record

parser = argparse.ArgumentParser()
parser.add_argument("--hook", type=float, default=0, help="seconds that its exit takes")
parser.add_argument("--record", action="store_true", help="use @record, and print no traceback")
args = parser.parse_args()


def say_goodbye() -> None:
    for line in range(12):
        print(f"logger: uploading part {line}", file=sys.stderr)
    time.sleep(args.hook)


def main() -> None:
    dist.init_process_group("gloo")
    try:
        for step in range(1_000_000):
            if step == 5 and dist.get_rank() == 2:
                atexit.register(say_goodbye)
                raise ValueError("bad batch")
            dist.all_reduce(torch.ones(1))
    finally:
        dist.destroy_process_group()


if args.record:
    sys.excepthook = lambda *_: None
    record(main)()
else:
    main()
