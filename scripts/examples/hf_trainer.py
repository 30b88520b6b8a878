#!/usr/bin/env python3
"""Hugging Face's Trainer on a tiny GPT-2 and random tokens. It downloads nothing."""

import os
import socket
import sys

import torch
from ddp import digest
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments


def main() -> None:
    arguments = TrainingArguments(
        "out",
        max_steps=2,
        per_device_train_batch_size=2,
        save_strategy="no",
        disable_tqdm=True,
        use_cpu=True,  # remove this on GPUs; without it, each rank on CPUs trains alone
    )
    torch.manual_seed(os.getpid())  # the ranks start apart, so equal weights show that they trained together
    config = GPT2Config(vocab_size=16, n_positions=4, n_embd=8, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0)
    model = GPT2LMHeadModel(config)
    data = [{"input_ids": row, "labels": row} for row in torch.randint(16, (8, 4))]

    before = digest(model)
    trainer = Trainer(model, arguments, train_dataset=data)
    trainer.train()
    if digest(model) == before:
        sys.exit("training changed nothing")

    rank = arguments.process_index
    total = trainer.accelerator.reduce(torch.tensor(rank + 1, device=arguments.device)).item()
    # One write, so that the ranks' lines do not mix.
    sys.stdout.write(f"rank={rank} host={socket.gethostname()} sum={total} weights={digest(model)}\n")
    trainer.accelerator.end_training()

    # Remove this on GPUs. Gloo's threads outlive the training, and can abort the process while Python shuts down.
    sys.stdout.flush()
    os._exit(0)


if __name__ == "__main__":
    main()
