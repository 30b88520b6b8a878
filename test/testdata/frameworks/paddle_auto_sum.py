"""Paddle's automatic parallelism joins the ranks itself, if it thinks that it was launched.

Its training step needs a GPU, so this only uses the group that it made.
"""

import socket

import paddle
import paddle.distributed as dist

model = paddle.nn.Linear(4, 1)
data = paddle.io.TensorDataset([paddle.ones([4, 4]), paddle.ones([4, 1])])
mesh = dist.ProcessMesh(list(range(dist.get_world_size())), dim_names=["data"])
loader = dist.shard_dataloader(paddle.io.DataLoader(data, batch_size=4), [mesh], shard_dims="data")
dist.to_static(model, loader, paddle.nn.MSELoss(), paddle.optimizer.SGD(parameters=model.parameters()))

paddle.disable_static()
total = paddle.to_tensor([dist.get_rank() + 1])
dist.all_reduce(total)
print(f"rank={dist.get_rank()} host={socket.gethostname()} sum={total.item()}\n", end="", flush=True)
dist.barrier()  # rank 0 holds the store
