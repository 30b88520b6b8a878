#!/usr/bin/env python3
"""Hugging Face's Trainer on a tiny GPT-2 and random tokens. It downloads nothing."""

import os
import sys

import torch
from ddp import digest
from transformers import GPT2Config, GPT2LMHeadModel, HfArgumentParser, Trainer, TrainingArguments


def main() -> None:
    parser = HfArgumentParser(TrainingArguments)
    parser.set_defaults(max_steps=30, save_steps=10, dataloader_num_workers=1, disable_tqdm=True)
    (arguments,) = parser.parse_args_into_dataclasses()

    torch.manual_seed(0)
    data = [{"input_ids": row, "labels": row} for row in torch.randint(16, (1024, 4))]
    torch.manual_seed(arguments.process_index)  # the ranks start apart, so equal weights show that they trained together
    config = GPT2Config(vocab_size=16, n_positions=4, n_embd=8, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0)
    model = GPT2LMHeadModel(config)

    trainer = Trainer(model, arguments, train_dataset=data)
    trainer.train(resume_from_checkpoint=arguments.resume_from_checkpoint)
    rows = torch.stack([row["input_ids"] for row in data])
    loss = model.eval()(rows, labels=rows).loss.item()
    # One write, so that the ranks' lines do not mix.
    sys.stdout.write(f"rank={arguments.process_index} step={trainer.state.global_step} weights={digest(model)} loss={loss}\n")
    trainer.accelerator.wait_for_everyone()

    # Remove this on GPUs. Gloo's threads outlive the training, and can abort the process while Python shuts down.
    sys.stdout.flush()
    os._exit(0)


if __name__ == "__main__":
    main()
