"""Each rank adds its number plus one to a sum over all ranks."""

import socket
import sys

import jax
from jax.experimental import multihost_utils

jax.distributed.initialize()
rank = jax.process_index()
total = multihost_utils.process_allgather(jax.numpy.array(rank + 1)).sum()
sys.stdout.write(f"rank={rank} host={socket.gethostname()} sum={int(total)}\n")
