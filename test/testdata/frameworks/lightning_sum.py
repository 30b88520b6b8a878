"""Trains, then each rank adds its number plus one to a sum over all ranks."""

import argparse
import os
import socket
import sys
import time

import lightning
import torch
from torch.utils.data import DataLoader


class Model(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(2, 1)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.01)

    def training_step(self, batch: torch.Tensor) -> torch.Tensor:
        return self.layer(batch).square().mean()

    def on_train_epoch_end(self) -> None:
        # Lightning's signal handler enters a barrier, and deadlocks if another rank
        # is already inside a different collective. Here no rank is.
        if args.pause:
            sys.stdout.write(f"rank {self.global_rank} paused\n")
            sys.stdout.flush()
            while True:
                time.sleep(0.1)

    def on_train_end(self) -> None:
        total = self.trainer.strategy.reduce(torch.tensor(self.global_rank + 1), reduce_op="sum")
        sys.stdout.write(f"rank={self.global_rank} host={socket.gethostname()} sum={int(total)}\n")


parser = argparse.ArgumentParser()
parser.add_argument("--nodes", type=int, default=2)
parser.add_argument("--devices", type=int, default=1)
parser.add_argument("--pause", action="store_true", help="wait for signals after the first epoch")
args = parser.parse_args()

trainer = lightning.Trainer(
    accelerator="cpu",
    strategy="ddp",
    num_nodes=args.nodes,
    devices=args.devices,
    max_epochs=1,
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
    enable_model_summary=False,
)
trainer.fit(Model(), DataLoader(torch.ones(8, 2)))
sys.stdout.flush()
os._exit(0)  # Gloo's threads still run, and can abort the process while Python shuts down
