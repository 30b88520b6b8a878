"""Adds up the ranks in MXNet's dist_sync store. Servers and the scheduler run inside the import."""

import socket

import mxnet as mx

store = mx.kv.create("dist_sync")
# From a million elements, an array is split among all the servers.
value = mx.nd.zeros(1_000_000)
store.init("sum", value)
store.push("sum", mx.nd.full(value.shape, store.rank + 1))
store.pull("sum", out=value)
(total,) = set(value.asnumpy().tolist())
print(f"rank={store.rank} host={socket.gethostname()} sum={total:.0f}\n", end="", flush=True)
