"""A loop of the kind that its argument names. It turns once for each byte of input, always on one line."""

import itertools
import os
import sys
from collections.abc import Iterable


def turn() -> None:
    os.write(1, b"turned\n")
    os.read(0, 1)


def over(items: Iterable[None]) -> None:
    for _ in items:
        turn()


def counting(step: float) -> None:
    count = 1000 * step
    while True:
        turn()
        # Twice, so that the allocator gives the number its old address again.
        count += step
        count += step


kind = sys.argv[1]
if kind == "list":
    over([None] * 100)
if kind == "tuple":
    over((None,) * 100)
if kind == "int":
    counting(1)
if kind == "float":
    counting(0.5)
if kind == "enumerate":
    for _, _ in enumerate(itertools.repeat(None)):
        turn()
if kind == "range":
    for _ in range(1000, 2000):
        _ = None
        turn()
steps = 1000
while True:
    turn()
    steps += 1
    steps += 1
