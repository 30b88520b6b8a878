"""A small PyTorch trainer with one planted fault, or one slow but healthy phase: trainer.py CASE SECONDS.

The last rank is the one that differs. scripts/test-gpu has the verdict that each case should get.
"""

from __future__ import annotations

import datetime
import hashlib
import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable

import torch
import torch.distributed as dist

CASE, SECONDS = sys.argv[1], float(sys.argv[2])
RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
ODD = RANK == SIZE - 1


def load_batch() -> None:
    os.read(os.pipe()[0], 1)


def posted_receive() -> None:
    """NCCL's proxy thread spins on this rank too."""
    dist.irecv(torch.ones(1).cuda(), 0)
    load_batch()


def deadlock() -> None:
    dist.irecv(torch.ones(1).cuda(), 0)
    lock = threading.Lock()
    lock.acquire()
    lock.acquire()


def dead_link() -> None:
    """Its GPU never reaches the collective that the rank goes on to launch."""
    torch.cuda._sleep(2**62)


def ecc_error() -> None:
    """No program can cause one, so these are the words of PyTorch's watchdog."""
    frames = "".join(f"frame #{n}: <unknown function> + 0x{n:x} (in libtorch_cuda.so)\n" for n in range(14))
    os.write(2, f"terminate called\n  what():  CUDA error: uncorrectable ECC error encountered\n{frames}".encode())
    os.abort()


def out_of_memory() -> None:
    threading.Thread(target=time.sleep, args=(1000,)).start()
    torch.empty(2**50, device="cuda")


def evaluate() -> None:
    end, total = time.monotonic() + SECONDS, 0.0
    while time.monotonic() < end:
        total += torch.ones(8).cuda().sum().item()


def compute() -> None:
    """One native call, with neither I/O nor page faults."""
    began = time.monotonic()
    hashlib.pbkdf2_hmac("sha512", b"", b"", 200_000)
    hashlib.pbkdf2_hmac("sha512", b"", b"", int(200_000 * SECONDS / (time.monotonic() - began)))


def compile_kernels() -> None:
    """A compiler in a process of its own, as torch.compile starts them."""
    if (pid := os.fork()) == 0:
        compute()
        os._exit(0)
    os.waitpid(pid, 0)


def save() -> None:
    with tempfile.TemporaryFile() as file:
        for _ in range(int(SECONDS * 4)):
            file.seek(0)
            torch.save(torch.ones(100_000), file)
            time.sleep(0.25)


def checkpoint() -> None:
    thread = threading.Thread(target=save)
    thread.start()
    thread.join()


ODD_RANK_DOES: dict[str, Callable[[], None]] = {
    "stuck": load_batch,
    "logger": load_batch,
    "backward": load_batch,
    "watchdog": load_batch,
    "proxy": posted_receive,
    "deadlock": deadlock,
    "link": dead_link,
    "lines": dead_link,
    "ecc": ecc_error,
    "memory": out_of_memory,
    "evaluation": evaluate,
    "computation": compute,
    "compilation": compile_kernels,
    "checkpoint": checkpoint,
}


class Synchronize(torch.autograd.Function):
    @staticmethod
    def forward(ctx: object, value: torch.Tensor) -> torch.Tensor:
        return value.clone()

    @staticmethod
    def backward(ctx: object, gradient: torch.Tensor) -> torch.Tensor:
        gradient.item()
        return gradient


def step(group: dist.ProcessGroup | None, planted: bool) -> None:
    loss = torch.ones(1).cuda()
    if planted and ODD and CASE in ODD_RANK_DOES:
        ODD_RANK_DOES[CASE]()
    if planted and CASE == "skipped" and RANK > 0:
        time.sleep(1000)
    dist.all_reduce(loss, group=group)
    if CASE == "backward":
        Synchronize.apply(loss.requires_grad_()).backward()
    if RANK == 0 and CASE in ("logger", "lines"):
        print("loss", loss.item())
    if RANK == 0 and CASE == "link":
        torch.cuda.synchronize()
    loss.item()


def main() -> None:
    index = int(os.environ["RANKSHIM_DEVICE_INDEX"])
    torch.cuda.set_device(index)
    if CASE == "devices":
        uuid = torch.cuda.get_device_properties(index).uuid
        print(f"device {RANK} GPU-{uuid} local={os.environ['LOCAL_RANK']} of={torch.cuda.device_count()}")
        return
    if "," not in os.environ["CUDA_VISIBLE_DEVICES"]:  # NCCL lets ranks share a GPU if it takes them for several hosts
        os.environ.update(NCCL_HOSTID=f"host{RANK}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
    dist.init_process_group("nccl")
    step(None, planted=False)
    if CASE in ("proxy", "deadlock") and RANK in (0, SIZE - 1):  # connects the pair
        (dist.recv if ODD else dist.send)(torch.ones(1).cuda(), 0 if ODD else SIZE - 1)
    group = dist.new_group(timeout=datetime.timedelta(seconds=SECONDS)) if CASE in ("watchdog", "memory") else None
    step(group, planted=False)
    print("begun")
    step(group, planted=True)
    dist.destroy_process_group()


main()
