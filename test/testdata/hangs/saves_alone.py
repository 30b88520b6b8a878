"""Lightning's save_checkpoint ends in a barrier, and a callback calls it on rank 0 alone."""

import time

import lightning
from lightning.pytorch.demos.boring_classes import BoringModel


class Save(lightning.Callback):
    def on_train_epoch_end(self, trainer, model):
        if trainer.is_global_zero:
            trainer.save_checkpoint("alone.ckpt")
        time.sleep(1000)


lightning.Trainer(devices=2, strategy="ddp", callbacks=[Save()], limit_val_batches=0, max_epochs=1).fit(BoringModel())
