"""Trains a model that is split over the stages of Paddle's heterogeneous pipeline.

The first stage is tanh(x @ w), each later one is tanh(h + b), and the loss is the mean. All
parameters start at zero and can only fall. Trainer N's input touches only row N of w. So once a
trainer sees every row and every b below zero, each trainer's batches have gone through all the
stages and back, and every stage has reached the servers.
"""

import os
import socket
from pathlib import Path

import numpy as np
import paddle
from paddle.distributed import fleet
from paddle.distributed.fleet.base import meta_optimizer_factory
from paddle.distributed.fleet.meta_optimizers.parameter_server_optimizer import ParameterServerOptimizer

# The default optimizer of this name cannot split a model into stages, under any launcher.
meta_optimizer_factory.ParameterServerOptimizer = ParameterServerOptimizer

paddle.enable_static()
fleet.init()
trainers = int(os.environ["PADDLE_TRAINERS_NUM"])


def zeros(name, shape):
    # A stage may pull its values before trainer 0 has pushed the first ones, and zero is right either way.
    start = paddle.nn.initializer.Constant(0)
    return paddle.static.create_parameter(shape, "float32", attr=paddle.ParamAttr(name=name, initializer=start))


# A change of guard marks the next stage. HETER_DEVICE_TYPE says where that stage runs.
with paddle.static.device_guard("cpu"):
    x = paddle.static.data("x", [-1, trainers], "float32")
    hidden = paddle.tanh(paddle.matmul(x, zeros("w", [trainers, 1])))
with paddle.static.device_guard("gpu"):
    hidden = paddle.tanh(hidden + zeros("b2", [1]))
with paddle.static.device_guard("cpu"):
    loss = paddle.mean(paddle.tanh(hidden + zeros("b3", [1])))

strategy = fleet.DistributedStrategy()
strategy.a_sync = True
strategy.a_sync_configs = {"heter_worker_device_guard": "gpu"}
strategy.pipeline = True
strategy.pipeline_configs = {"accumulate_steps": 1, "micro_batch_size": 1}
fleet.distributed_optimizer(paddle.optimizer.SGD(0.01), strategy).minimize(loss)


def batches(rank):
    row = " ".join(str(int(column == rank)) for column in range(trainers))
    path = Path(f"batches{rank}")
    path.write_text(f"{trainers} {row}\n" * 4)
    dataset = paddle.distributed.QueueDataset()
    dataset.init(batch_size=1, thread_num=1, use_var=[x], pipe_command="cat")
    dataset.set_filelist([str(path)])
    return dataset


def on_servers(table, name):
    """A trainer's own copy of a parameter never changes. Each parameter has a table, in the order of their names."""
    scope = paddle.static.global_scope()
    fleet.fleet._runtime_handle._worker.pull_dense_params(scope, table, [name])
    return np.array(scope.find_var(name).get_tensor()).ravel()


if fleet.is_server():
    fleet.init_server()
    fleet.run_server()
else:
    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(paddle.static.default_startup_program())
    fleet.init_worker()
    if os.environ["TRAINING_ROLE"] == "HETER_TRAINER":
        executor.train_from_dataset(paddle.static.default_main_program())  # never returns
    rank = fleet.worker_index()
    dataset = batches(rank)
    while True:
        executor.train_from_dataset(paddle.static.default_main_program(), dataset)
        b2, b3, w = (on_servers(table, name) for table, name in enumerate(["b2", "b3", "w"]))
        if (np.concatenate([w, b2, b3]) < 0).all():
            break
    total = sum(np.flatnonzero(w < 0) + 1)
    print(f"rank={rank} host={socket.gethostname()} sum={total}\n", end="", flush=True)
    os._exit(0)  # fleet.stop_worker() would stop the stages that the other trainer needs, and a plain exit crashes
