"""Data-parallel training with Paddle. Each rank has its own seed and data."""

import hashlib
import socket

import paddle
import paddle.distributed as dist

dist.init_parallel_env()
rank = dist.get_rank()
paddle.seed(rank)
model = paddle.DataParallel(paddle.nn.Linear(4, 1))
optimizer = paddle.optimizer.SGD(0.1, parameters=model.parameters())


def weights() -> str:
    return hashlib.sha256(b"".join(p.numpy().tobytes() for p in model.parameters())).hexdigest()[:16]


before = weights()
model(paddle.randn([8, 4])).square().mean().backward()
optimizer.step()
assert weights() != before, "the step changed nothing"

total = paddle.to_tensor([rank + 1])
dist.all_reduce(total)
print(f"rank={rank} host={socket.gethostname()} sum={total.item()} weights={weights()}\n", end="", flush=True)
dist.barrier()  # rank 0 holds the store
