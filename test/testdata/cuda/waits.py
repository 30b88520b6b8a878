"""Checks, with two ranks, that work on the stand-in waits as it would on GPUs, and that NVML shows it."""

import ctypes
import os
import time

import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

RANK = int(os.environ["RANK"])
IDLE, WAITING = (0, 0), (100, 0)


def load():
    nvml, device, rates = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p(), (ctypes.c_uint * 2)()
    nvml.nvmlDeviceGetHandleByIndex_v2(RANK, ctypes.byref(device))
    nvml.nvmlDeviceGetUtilizationRates(device, rates)
    return tuple(rates)


def assert_waiting():
    time.sleep(0.05)  # several rounds of the GPU's thread
    assert not torch.cuda.current_stream().query()
    assert load() == WAITING


def finish():
    torch.cuda.synchronize()
    while load() != IDLE:
        time.sleep(0.01)


def assert_rank_0_waits(call, hosts):
    call()  # the first use connects the ranks, and the hosts wait for that
    finish()
    if RANK == 0:
        call()
        assert_waiting()
    dist.barrier(hosts)
    if RANK == 1:
        call()
    finish()


def train(model):
    for _ in range(2):  # DDP rebuilds its buckets in the second step
        model(torch.ones(8).cuda()).sum().backward()
    finish()


def main():
    torch.cuda.set_device(RANK)
    dist.init_process_group("nccl")
    hosts = dist.new_group(backend="gloo")
    part, whole = torch.empty(2**20, device="cuda"), torch.empty(2**21, device="cuda")
    for call in (
        lambda: dist.all_reduce(part),
        lambda: dist.broadcast(part, 1),
        lambda: dist.all_gather_into_tensor(whole, part),
        lambda: dist.reduce_scatter_tensor(part, whole),
        lambda: dist.send(part, 1) if RANK == 0 else dist.recv(part, 0),
        lambda: dist.recv(part, 1) if RANK == 0 else dist.send(part, 0),
    ):
        assert_rank_0_waits(call, hosts)
    train(DistributedDataParallel(torch.nn.Linear(8, 8).cuda()))
    train(fully_shard(torch.nn.Linear(8, 8).cuda()))

    if RANK == 0:
        dist.all_reduce(part)
    else:
        dist.broadcast(part, 0)
    dist.barrier(hosts)
    assert_waiting()
    dist.barrier(hosts)
    os._exit(0)  # an orderly end would wait for the GPUs


main()
