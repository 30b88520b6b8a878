"""A small PyTorch trainer with one planted fault, or one slow but healthy phase: trainer.py CASE SECONDS.

The last rank is the one that differs. rows.py has the verdict that each case should get.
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


def long_kernels() -> None:
    """The host waits on one line while its GPU multiplies matrices."""
    matrix, product = torch.ones(2, 16384, 16384, device="cuda")
    for _ in range(2):  # the first product also loads cuBLAS
        began = time.monotonic()
        torch.mm(matrix, matrix, out=product)
        torch.cuda.synchronize()
    for _ in range(min(500, int(SECONDS / (time.monotonic() - began)))):
        torch.mm(matrix, matrix, out=product)
    product[0, 0].item()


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
    "spawn": load_batch,
    "proxy": posted_receive,
    "deadlock": deadlock,
    "link": dead_link,
    "lines": dead_link,
    "ahead": dead_link,
    "picks": dead_link,
    "ecc": ecc_error,
    "memory": out_of_memory,
    "evaluation": evaluate,
    "computation": compute,
    "kernels": long_kernels,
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


def is_odd_rank() -> bool:
    return bool(dist.get_rank() == dist.get_world_size() - 1)


def step(group: dist.ProcessGroup | None, case: str = "") -> None:
    rank, loss = dist.get_rank(), torch.ones(1).cuda()
    if is_odd_rank() and case in ODD_RANK_DOES:
        ODD_RANK_DOES[case]()
    if case == "skipped" and rank > 0:
        time.sleep(1000)
    if case == "broadcast" and is_odd_rank():
        broadcast()
    else:
        dist.all_reduce(loss, group=group)
    if CASE == "backward":
        Synchronize.apply(loss.requires_grad_()).backward()
    if rank == 0 and case in ("logger", "lines", "ahead"):
        print("loss", loss.item())
    if rank == 0 and case == "link":
        torch.cuda.synchronize()
    if case == "ahead":
        dist.all_reduce(loss, group=group)
    loss.item()


def broadcast() -> None:
    """It is so large that NCCL does not take the data of a small AllReduce for it."""
    dist.broadcast(torch.ones(2**22, device="cuda"), 0)


def begin() -> None:
    print(f"begun on GPU-{torch.cuda.get_device_properties(torch.cuda.current_device()).uuid}\n", end="", flush=True)


def wrap(model: torch.nn.Module) -> None:
    """The odd rank never comes, so the others wait while NCCL sets up the first communicator."""
    if CASE == "fsdp":
        from torch.distributed.fsdp import fully_shard as parallel
    else:
        from torch.nn.parallel import DistributedDataParallel as parallel
    begin()
    if is_odd_rank():
        load_batch()
    parallel(model)(torch.ones(8).cuda()).sum().item()


def connect() -> None:
    """NCCL connects ranks at their first use of an operation, and would wait there."""
    if CASE in ("proxy", "deadlock") and is_odd_rank():
        dist.recv(torch.ones(1).cuda(), 0)
    elif CASE in ("proxy", "deadlock") and dist.get_rank() == 0:
        dist.send(torch.ones(1).cuda(), dist.get_world_size() - 1)
    elif CASE == "broadcast":
        broadcast()


def train(rank: int, size: int) -> None:
    if CASE == "picks":
        os.environ["CUDA_VISIBLE_DEVICES"] = os.environ["CUDA_VISIBLE_DEVICES"].split(",", 1)[1]
    if torch.cuda.device_count() == 1:  # NCCL lets ranks share a GPU if it takes them for several hosts
        os.environ.update(NCCL_HOSTID=f"host{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
    else:
        torch.cuda.set_device(rank)
    dist.init_process_group("nccl", rank=rank, world_size=size)
    model = torch.nn.Linear(8, 8).cuda()
    # This imports some 800 modules, which a watchdog would otherwise import to write its flight record.
    torch.optim.SGD(model.parameters(), lr=0.1)
    if CASE in ("ddp", "fsdp"):
        wrap(model)
    step(None)
    connect()
    group = None
    if CASE in ("watchdog", "memory"):
        group = dist.new_group(timeout=datetime.timedelta(seconds=SECONDS))
    step(group)
    begin()
    step(group, CASE)
    dist.destroy_process_group()


def main() -> None:
    if CASE == "devices":
        uuid = torch.cuda.get_device_properties(int(os.environ["RANKSHIM_DEVICE_INDEX"])).uuid
        print(f"device GPU-{uuid} local={os.environ['LOCAL_RANK']} of={torch.cuda.device_count()}")
    elif CASE == "spawn":
        torch.multiprocessing.spawn(train, args=(3,), nprocs=3)
    else:
        train(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))


if __name__ == "__main__":
    main()
