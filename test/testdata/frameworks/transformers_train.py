"""Hugging Face's Trainer on a tiny GPT-2. Each rank has its own first weights."""

import hashlib
import os
import socket

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

arguments = TrainingArguments("out", max_steps=2, per_device_train_batch_size=2, save_strategy="no", disable_tqdm=True, use_cpu=True)
rank = arguments.process_index
torch.manual_seed(os.getpid())
model = GPT2LMHeadModel(GPT2Config(vocab_size=16, n_positions=4, n_embd=8, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0))


def weights() -> str:
    return hashlib.sha256(b"".join(p.detach().numpy().tobytes() for p in model.parameters())).hexdigest()[:16]


before = weights()
data = [{"input_ids": row, "labels": row} for row in torch.randint(16, (8, 4))]
trainer = Trainer(model, arguments, train_dataset=data)
trainer.train()
assert weights() != before, "training changed nothing"

total = trainer.accelerator.reduce(torch.tensor(rank + 1)).item()
print(f"rank={rank} host={socket.gethostname()} sum={total} weights={weights()}\n", end="", flush=True)
trainer.accelerator.end_training()
