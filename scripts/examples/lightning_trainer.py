#!/usr/bin/env python3
"""Lightning's Trainer on a linear model and random numbers."""

import argparse
import os
import signal
import sys
from pathlib import Path
from typing import Any

import torch
from ddp import digest
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins import TorchCheckpointIO
from torch.utils.data import DataLoader


class SaveOnTerm(Callback):
    """Saves and stops after a step that the ranks agree on.

    Lightning's own handler starts a collective wherever TERM finds the rank, and so does save_on_exception
    after an error. Either can meet a different collective on another rank.
    """

    asked = False

    def on_train_start(self, *_: object) -> None:
        signal.signal(signal.SIGTERM, self.on_term)

    def on_term(self, *_: object) -> None:
        self.asked = True

    def on_train_batch_end(self, trainer: Trainer, *_: object) -> None:
        if trainer.strategy.reduce_boolean_decision(self.asked, all=False):
            trainer.save_checkpoint(Path(trainer.default_root_dir, f"step={trainer.global_step}.ckpt"))
            trainer.should_stop = True


class RenameWhenWhole(TorchCheckpointIO):
    """Lightning moves a checkpoint from TMPDIR. Between file systems that is a copy, which a kill can cut short."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: str | Path, storage_options: object = None) -> None:
        partial = Path(f"{path}.partial")
        super().save_checkpoint(checkpoint, partial, storage_options)
        partial.replace(path)


class Model(LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(8, 1)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters())

    def training_step(self, batch: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.mse_loss(self.layer(batch), batch.sum(dim=1, keepdim=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--max_steps", type=int, default=30)
    parser.add_argument("--output_dir", required=True, help="every rank must see it")
    parser.add_argument("--ckpt_path", help="resume from this file")
    args = parser.parse_args()

    torch.manual_seed(0)
    data = DataLoader(torch.randn(1024, 8), batch_size=8, num_workers=1)
    torch.manual_seed(os.getpid())  # the ranks start apart, so equal weights show that they trained together
    model = Model()

    devices = int(os.environ["LOCAL_WORLD_SIZE"])
    trainer = Trainer(
        strategy="ddp",
        devices=devices,
        num_nodes=int(os.environ["WORLD_SIZE"]) // devices,
        max_steps=args.max_steps,
        default_root_dir=args.output_dir,
        callbacks=[ModelCheckpoint(args.output_dir, "{step}", every_n_train_steps=10), SaveOnTerm()],
        plugins=[RenameWhenWhole()],
        logger=False,
        enable_progress_bar=False,
    )
    trainer.fit(model, data, ckpt_path=args.ckpt_path)
    # One write, so that the ranks' lines do not mix.
    sys.stdout.write(f"rank={trainer.global_rank} step={trainer.global_step} weights={digest(model)}\n")

    # Remove this on GPUs. Gloo's threads outlive the training, and can abort the process while Python shuts down.
    sys.stdout.flush()
    os._exit(0)


if __name__ == "__main__":
    main()
