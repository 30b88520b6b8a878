"""Writes a model and a data set that are just large enough for LLaMA-Factory to train on."""

import json
from pathlib import Path

from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

words = ["<unk>", "</s>", "one", "two"]
tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, unk_token="<unk>"))
tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
PreTrainedTokenizerFast(tokenizer_object=tokenizer, unk_token="<unk>", eos_token="</s>").save_pretrained("model")
config = LlamaConfig(vocab_size=len(words), hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=1)
LlamaForCausalLM(config).save_pretrained("model")

Path("data").mkdir()
Path("data/pairs.json").write_text(json.dumps([{"instruction": "one", "input": "", "output": "two"}] * 8))
Path("data/dataset_info.json").write_text(json.dumps({"pairs": {"file_name": "pairs.json"}}))
