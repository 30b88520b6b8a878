"""Gives a CPU build of PyTorch the imitated GPUs of libcuda.c. The store is the real one."""

import ctypes
import json
import mmap
import os
import socket
import sys
import threading
import types

FOLDER = os.environ["FAKE_NVML_DIR"]


class Peer(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int) for name in ("pid", "launched", "gpu_hangs", "exiting", "dump")]


def visible():
    return os.environ.get("CUDA_VISIBLE_DEVICES", "0,1").split(",")


def properties(index):
    number = int(visible()[index].removeprefix("GPU-")[:8])
    return types.SimpleNamespace(name="imitation", uuid=f"{number:08x}-0000-0000-0000-000000000000")


def serve_ras(peers):
    host, port = os.environ["NCCL_RAS_ADDR"].split(":")
    server = socket.create_server((host, int(port)))
    while True:
        with server.accept()[0] as client, client.makefile("r") as lines:
            for line in lines:
                if line.startswith("VERBOSE STATUS"):
                    ranks = [
                        {"host": host, "pid": p.pid, "collective_counts": {"AllReduce": p.launched}} for p in peers
                    ]
                    client.sendall(json.dumps({"communicators": [{"ranks": ranks, "missing_ranks": []}]}).encode())
                    break
                client.sendall(b"SERVER PROTOCOL 2\n" if line.startswith("CLIENT") else b"OK\n")


def imitate_job(torch, lib):
    dist, rank, size = torch.distributed, int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    memory = os.open(f"{FOLDER}/{os.environ['RANKSHIM_RUN_ID']}", os.O_RDWR | os.O_CREAT)
    os.ftruncate(memory, 4096)
    peers = (Peer * size).from_buffer(mmap.mmap(memory, 4096))
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(peers))  # the native threads read it while Python exits
    me, join = peers[rank], dist.init_process_group
    me.pid = os.getpid()

    def init_process_group(backend):
        join("gloo")
        lib.attach(peers, rank, size, f"{FOLDER}/load.{visible()[rank % len(visible())]}".encode())
        if rank == 0 and os.environ.get("NCCL_RAS_ENABLE") != "0":
            threading.Thread(target=serve_ras, args=(peers,), daemon=True).start()

    def empty(*args, **kwargs):
        me.exiting = 1
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 4194304.00 GiB")

    dist.init_process_group, torch.empty = init_process_group, empty
    dist.all_reduce = lambda tensor, group: setattr(me, "launched", me.launched + 1)
    dist.new_group = lambda timeout: lib.set_timeout(int(1000 * timeout.total_seconds()))
    dist.irecv = lambda tensor, source: lib.post_receive()
    torch.cuda._sleep = lambda cycles: setattr(me, "gpu_hangs", me.launched + 1)


def imitate():
    import torch

    lib = ctypes.CDLL("libcuda.so.1")
    torch.Tensor.item = torch._C._cuda_synchronize = lib.gpu_wait  # native, so they add no frame
    torch.Tensor.cuda = lambda tensor: tensor
    cuda = torch.cuda
    cuda._lazy_init = cuda.set_device = cuda._exchange_device = cuda._maybe_exchange_device = lambda *_: 0
    cuda._get_device_index = lambda *_, **__: 0
    cuda.device_count = lambda: len(visible())
    cuda.get_device_properties = properties
    if "RANK" in os.environ:
        imitate_job(torch, lib)
    else:
        cuda.is_available, cuda.nccl.version = lambda: True, lambda: "imitated"


if not any(arg.endswith("test-gpu") for arg in sys.orig_argv):
    imitate()
