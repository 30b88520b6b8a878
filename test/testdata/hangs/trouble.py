"""What the cases of all frameworks share: SCRIPT CASE [--spin] [--tracker].

Rank 1 is the one at fault, unless a case says otherwise. Each rank prints "begun"
once start-up is behind it. A comment "# at: CASE..." marks the line to be named.
"""

import argparse
import contextlib
import ctypes
import itertools
import os
import queue
import sys
import threading
import time
from collections.abc import Iterable, Iterator

RANK = int(os.environ["RANK"])
WORLD_SIZE = int(os.environ["WORLD_SIZE"])
FAULTY = RANK == 1

libc = ctypes.CDLL(None)


def parse(cases: Iterable[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("case", choices=sorted(cases))
    parser.add_argument("--spin", action="store_true", help="waiting ranks use a core, as on a GPU")
    parser.add_argument("--tracker", action="store_true", help="a thread keeps printing")
    parser.add_argument("--timeout", type=float, default=3, help="seconds, for the case timeout")
    args = parser.parse_args()
    if args.tracker:
        threading.Thread(target=track, daemon=True).start()
    return args


def say(text: str) -> None:
    sys.stdout.write(f"rank {RANK} {text}\n")
    sys.stdout.flush()


def track() -> None:
    for beat in itertools.count():
        for _ in range(2):
            time.sleep(0.05)
        say(f"tracker {beat} {time.time()}")


def silent_pipe() -> int:
    """Returns a descriptor that is never ready."""
    return os.pipe()[0]


class SpinLock:
    """Whoever waits for it uses a core in native code, without the GIL."""

    def __init__(self) -> None:
        self.word = ctypes.byref(ctypes.c_int())
        libc.pthread_spin_init(self.word, 0)
        libc.pthread_spin_lock(self.word)

    def release(self) -> None:
        libc.pthread_spin_unlock(self.word)


spin_requests: queue.SimpleQueue[SpinLock] = queue.SimpleQueue()


def spin_on_request() -> None:
    while True:
        lock = spin_requests.get()
        libc.pthread_spin_lock(lock.word)


spinner = threading.Thread(target=spin_on_request, daemon=True)


@contextlib.contextmanager
def waiting(spin: bool) -> Iterator[None]:
    """Another thread spins meanwhile, as autograd's does in backward on a GPU."""
    lock = SpinLock()
    if spin:
        if not spinner.is_alive():
            spinner.start()
        spin_requests.put(lock)
    try:
        yield
    finally:
        lock.release()
