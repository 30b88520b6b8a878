"""Takes the place of a module of upper-case settings, so that the trainer's cfg.LR keeps working."""

import json
import os
from pathlib import Path
from typing import Any

_file = os.environ.get("RANKSHIM_RESOLVED_CONFIG") or Path(__file__).with_name("settings.json")
_settings = json.loads(Path(_file).read_text())

_gpu = os.environ.get("RANKSHIM_DEVICE_INDEX")
DEVICE = f"cuda:{_gpu}" if _gpu else "cpu"


def __getattr__(name: str) -> Any:
    if name not in _settings:
        raise AttributeError(f"{_file} has no setting {name}")
    return _settings[name]
