"""Reads YAML and JSON as the example scripts of Transformers do."""

import sys
from dataclasses import dataclass

from transformers import HfArgumentParser


@dataclass
class Arguments:
    learning_rate: float = 0.0
    warmup_steps: int = 0


parser = HfArgumentParser(Arguments)
for path in sys.argv[1:]:
    print(*(parser.parse_json_file(path) if path.endswith(".json") else parser.parse_yaml_file(path)))
