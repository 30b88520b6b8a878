"""Trainers as people write and install them: written.py CASE. Rank 1 is the one that differs."""

import atexit
import itertools
import os
import queue
import sys
import threading
import time

CASE, ODD = sys.argv[1], os.environ["RANK"] == "1"


def join():
    import torch.distributed as dist

    dist.init_process_group("gloo")
    return dist, dist.new_group()


def in_finally():
    dist, other = join()
    try:
        if ODD:
            raise MemoryError("batch too large")
        dist.barrier(other)
    finally:
        dist.barrier()


def at_exit():
    dist, other = join()
    atexit.register(dist.barrier)
    if ODD:
        raise ValueError("bad batch")
    dist.barrier(other)


def dropped_batch():
    from torch.utils.data import DataLoader

    dist, _ = join()
    for _ in DataLoader(range(4), num_workers=1, collate_fn=lambda batch: (lambda: 0) if ODD else batch):
        dist.barrier()


def file_lock():
    import filelock

    with filelock.FileLock("held"):
        pass


def retry():
    dist, _ = join()
    for _ in itertools.takewhile(lambda _: ODD and not os.path.exists("done"), itertools.count()):
        time.sleep(0.2)
    dist.barrier()


def upload():
    queue.Queue().get()


def thread():
    if ODD:
        threading.Thread(target=upload).start()


def deep():
    def descend(n):
        descend(n - 1) if n else time.sleep(1)

    sys.setrecursionlimit(5000)
    for _ in range(9):
        descend(3000 if ODD else 300)


def slow():
    import torch

    class Rows(torch.utils.data.Dataset):
        def __len__(self):
            return 10**6

        def __getitem__(self, index):
            time.sleep(float(sys.argv[2 + ODD]))
            return index

    dist, _ = join()
    print("begun")
    for _ in torch.utils.data.DataLoader(Rows()):
        time.sleep(0.2)
        dist.barrier()


globals()[CASE]()
