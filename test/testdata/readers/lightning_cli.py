"""A Lightning CLI application, which reports the values that it trained with."""

import os
import socket
import sys

import lightning
import torch
from lightning.pytorch.cli import LightningCLI


class Model(lightning.LightningModule):
    def __init__(self, lr: float = 0.1, decay: float = 0.0):
        super().__init__()
        self.layer, self.lr, self.decay = torch.nn.Linear(2, 1), lr, decay

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=self.lr, weight_decay=self.decay)

    def train_dataloader(self):
        return torch.utils.data.DataLoader(torch.ones(8, 2))

    def training_step(self, batch):
        return self.layer(batch).square().mean()

    def on_train_end(self):
        total = int(self.trainer.strategy.reduce(torch.tensor(self.global_rank + 1), reduce_op="sum"))
        used = self.optimizers().param_groups[0]
        values = f"lr={used['lr']} decay={used['weight_decay']} seed={torch.initial_seed()}"
        sys.stdout.write(f"rank={self.global_rank} host={socket.gethostname()} sum={total} {values}\n")


LightningCLI(Model, save_config_callback=None)
sys.stdout.flush()
os._exit(0)  # Gloo's threads still run, and can abort the process while Python shuts down
