"""PaddleRec's hook for the end of a runner: says which data files this trainer had."""

import os
import socket
from typing import Any, Dict

from paddlerec.core.trainers.framework.terminal import TerminalBase


class Terminal(TerminalBase):
    def terminal(self, context: Dict[str, Any]) -> None:
        if context["is_exit"]:
            return
        context["is_exit"] = True  # PaddleRec calls a user's hook twice
        files = " ".join(os.path.basename(file) for file in context["file_list"])
        print(f"trained on {socket.gethostname()} {files}\n", end="", flush=True)
        if context["is_fleet"]:
            context["fleet"].stop_worker()
