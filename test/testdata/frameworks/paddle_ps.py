"""Parameter-server training of a sparse embedding with Paddle's fleet.

Trainer N raises only rows 2N and 2N+1, which are on different servers. It ends
when every trainer's rows have risen, which it can learn only from the servers.
Rows never fall, so a late gradient cannot undo that.
"""

import argparse
import os
import socket
import time
from pathlib import Path

import numpy as np
import paddle
from paddle.distributed import fleet

parser = argparse.ArgumentParser()
parser.add_argument("--forever", action="store_true")
args = parser.parse_args()

paddle.enable_static()
fleet.init()
ids = paddle.static.data("ids", [-1, 1], "int64")
mask = paddle.static.data("mask", [-1, 1], "float32")
height = paddle.static.nn.sparse_embedding(ids, [100, 4]).sum(axis=1, keepdim=True)
loss = -(mask * height).sum()
strategy = fleet.DistributedStrategy()
strategy.a_sync = True
fleet.distributed_optimizer(paddle.optimizer.SGD(0.1), strategy).minimize(loss)

if fleet.is_server():
    Path(f"server{fleet.server_index()}.pid").write_text(str(os.getpid()))
    fleet.init_server()
    fleet.run_server()
else:
    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(paddle.static.default_startup_program())
    fleet.init_worker()
    rank = fleet.worker_index()
    rows = np.arange(2 * fleet.worker_num()).reshape(-1, 1)
    feed = {"ids": rows, "mask": np.float32(rows // 2 == rank)}
    peers = fleet.util.all_reduce([1])[0]  # without gloo, each trainer is alone in this
    print(f"training with {peers:.0f}\n", end="", flush=True)
    while True:
        risen = executor.run(feed=feed, fetch_list=[height])[0] > 1
        if risen.all() and not args.forever:
            break
        time.sleep(0.01)  # gradients are sent in the background
    total = sum(set(rows[risen] // 2 + 1))
    print(f"rank={rank} host={socket.gethostname()} sum={total}\n", end="", flush=True)
    fleet.stop_worker()
