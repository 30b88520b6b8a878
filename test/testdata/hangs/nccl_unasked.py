"""One rank waits for its GPU while the other works. It fails if anyone has asked NCCL's RAS or NVML meanwhile."""

import os
import socket
import time
from pathlib import Path

import torch
import torch.distributed as dist

RANK = int(os.environ["RANK"])
RAS_PORT = 28028
LISTENING = "0A"


def meet():
    value = torch.ones(1).cuda()
    dist.all_reduce(value)
    value.item()


def ras_clients():
    """The kernel lists a connection for a minute after its end."""
    sockets = [line.split() for name in ("tcp", "tcp6") for line in Path("/proc/net", name).read_text().splitlines()]
    return [s for s in sockets if s[3] != LISTENING and f":{RAS_PORT:04X}" in s[1] + s[2]]


torch.cuda.set_device(RANK)
dist.init_process_group("nccl")
meet()
nvml_users = Path("nvml.log").read_text()  # NCCL is one
if RANK == 1:
    for _ in range(90):
        time.sleep(0.1)
meet()
if RANK == 0:
    assert Path("nvml.log").read_text() == nvml_users, "NVML was asked"
    assert not ras_clients(), "RAS was asked"
    socket.create_connection(("localhost", RAS_PORT)).close()
    assert ras_clients(), "a client of RAS would not have been noticed"
meet()
dist.destroy_process_group()
