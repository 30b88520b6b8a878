"""Brings two faults upon an unmodified trainer at fixed steps, and lists rank 0's steps in the file "steps".

The first attempt is killed in the middle of a save. The second waits after a step until it is asked to save.
Steps are numbered by Adam, whose count comes from the checkpoint and not from the trainer's progress.
"""

import os
import signal
import sys
import threading
from pathlib import Path
from typing import Any

from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook

CRASH_STEP, WARNING_STEP = 20, 17
FIRST_LAUNCH = "SLURM_RESTART_COUNT" not in os.environ
RESTARTED = os.environ["TORCHELASTIC_RESTART_COUNT"] != "0"
RANK = int(os.environ["RANK"])


def cut_save_short(event: str, args: tuple[Any, ...]) -> None:
    if event == "shutil.move":  # Lightning's; between file systems, it copies
        Path(args[1]).write_bytes(Path(args[0]).read_bytes()[:100])
        signal.raise_signal(signal.SIGKILL)
    if event == "open" and str(args[0]).endswith("trainer_state.json"):
        signal.raise_signal(signal.SIGKILL)


def await_term() -> None:
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup)
    Path(f"waiting{RANK}").touch()
    while signal.SIGTERM not in os.read(signals, 1):
        pass
    # Each rank of the Hugging Face Trainer has its own timer, and steps this short would fall between them.
    for thread in threading.enumerate():
        if isinstance(thread, threading.Timer):
            thread.join()


def after_step(optimizer: Optimizer, *_: object) -> None:
    step = int(next(iter(optimizer.state.values()))["step"])
    if RANK == 0:
        with Path("steps").open("a") as steps:
            print(step, file=steps)
    if FIRST_LAUNCH and not RESTARTED and step == CRASH_STEP and RANK == 0:
        sys.addaudithook(cut_save_short)
    if FIRST_LAUNCH and RESTARTED and step == WARNING_STEP:
        await_term()


register_optimizer_step_post_hook(after_step)
