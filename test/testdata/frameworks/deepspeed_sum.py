"""One ZeRO stage 2 step with DeepSpeed. Each rank updates a part of the weights."""

import os
import socket

import deepspeed
import torch

deepspeed.init_distributed()
rank, size = deepspeed.comm.get_rank(), deepspeed.comm.get_world_size()
model = torch.nn.Linear(16, 1, bias=False)
torch.nn.init.zeros_(model.weight)
engine, *_ = deepspeed.initialize(
    model=model,
    optimizer=torch.optim.SGD(model.parameters(), lr=size),  # undoes the averaging
    config={
        "train_micro_batch_size_per_gpu": 1,
        "gradient_clipping": 0,
        "zero_allow_untested_optimizer": True,
        "zero_optimization": {"stage": 2, "reduce_bucket_size": 1000, "allgather_bucket_size": 1000},
    },
)
# The gradient is -(rank + 1) everywhere, so every weight becomes the ranks' sum.
engine.backward(-engine(torch.full((1, 16), rank + 1.0)).sum())
engine.step()
(total,) = set(model.weight.flatten().tolist())
print(f"rank={rank} host={socket.gethostname()} sum={total:g}\n", end="", flush=True)
deepspeed.comm.destroy_process_group()
os._exit(0)  # Gloo's threads still run, and can abort the process while Python shuts down
