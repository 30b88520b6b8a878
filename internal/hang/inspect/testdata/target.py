"""Prints its threads' stacks as traceback sees them, and then blocks as its argument says."""

import ctypes
import json
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator

SECRET = "hunter2"
NEVER = os.pipe()[0]
stacks: list[list[dict[str, object]]] = []


def note(last: bool) -> int:
    frames = traceback.extract_stack(sys._getframe(1))
    stacks.append([{"file": f.filename, "line": f.lineno, "function": f.name} for f in reversed(frames)])
    if last:
        print(json.dumps(stacks), flush=True)
    return 1


def block() -> None:
    os.read(NEVER, note(False))


def 読む(password: str) -> Iterator[None]:
    if sys.argv[1] == "gil":
        ctypes.PyDLL(None).sleep(1_000_000 * note(True))
    if sys.argv[1] == "stop":
        os.kill(os.getpid(), signal.SIGSTOP * note(True))
    if sys.argv[1] == "undumpable":
        ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)
    yield os.read(
        NEVER,
        note(True),
    )


class Café:
    def __init__(self, action: Callable[[], object]) -> None:
        action()


def descend(depth: int) -> None:
    if depth > 0:
        return descend(depth - 1)
    # Often enough for the interpreter to specialise the call.
    for action in [int] * 200 + [lambda: [x for x in 読む(SECRET)]]:
        Café(action)


def tracker() -> None:
    while True:
        for beat in range(1000, 1003):
            time.sleep(0.001 + time.time() * beat * 0)


def main() -> None:
    threading.Thread(target=block, daemon=True).start()
    while not stacks:
        time.sleep(0.01)
    if sys.argv[1] == "tracker":
        threading.Thread(target=tracker, daemon=True).start()
    # A long step between lines, and a file name that needs four bytes a character.
    exec(compile("pass" + "\n" * 700 + "descend(20)", "🐍.py", "exec"))


main()
