"""Hangs and healthy runs on Lightning. See trouble.py."""

import os
import tempfile
import time

import lightning
import torch
from torch.utils.data import DataLoader, Dataset
from trouble import FAULTY, WORLD_SIZE, parse, say, silent_pipe, waiting

args = parse(["loader", "step", "training", "checkpoint"])


class Samples(Dataset[torch.Tensor]):
    def __len__(self) -> int:
        return 1_000_000

    def __getitem__(self, index: int) -> torch.Tensor:
        if args.case == "loader" and FAULTY and index == 5:
            os.read(silent_pipe(), 1)  # at: loader
        return torch.ones(2)


class Model(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(2, 1)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.01)

    def training_step(self, batch: torch.Tensor, index: int) -> torch.Tensor:
        if index == 2:
            say("begun")
        if FAULTY and index == 3 and args.case == "step":
            time.sleep(1_000_000)  # at: step
        if FAULTY and index == 3 and args.case == "checkpoint":
            self.save_slowly()
        return self.layer(batch).square().mean()

    def backward(self, loss: torch.Tensor) -> None:
        with waiting(args.spin):
            loss.backward()

    def save_slowly(self) -> None:
        with tempfile.TemporaryFile() as file:
            while True:
                file.seek(0)
                torch.save(torch.ones(100_000), file)
                time.sleep(0.1)


devices = int(os.environ["LOCAL_WORLD_SIZE"])
trainer = lightning.Trainer(
    accelerator="cpu",
    strategy="ddp",
    num_nodes=WORLD_SIZE // devices,
    devices=devices,
    max_epochs=-1,
    use_distributed_sampler=False,
    barebones=True,
)
trainer.fit(Model(), DataLoader(Samples(), num_workers=1))
