"""Saves its environment in a directory, and waits until so many processes have.

    save_environment.py DIRECTORY COUNT
"""

import json
import os
import sys
import time
from pathlib import Path

directory, count = Path(sys.argv[1]), int(sys.argv[2])
draft = directory / str(os.getpid())
draft.write_text(json.dumps(dict(os.environ)))
draft.rename(draft.with_suffix(".json"))
# Launchers stop the other roles once the trainers have ended.
while len(list(directory.glob("*.json"))) < count:
    time.sleep(0.05)
