#!/usr/bin/env python3
"""A job that hangs: rank 2 never gets its third batch. It needs only the standard library."""

import os
import time
from multiprocessing.connection import Client, Connection, Listener

RANK, WORLD_SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
MASTER = (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))


def connect() -> list[Connection]:
    if RANK == 0:
        with Listener(MASTER, backlog=WORLD_SIZE) as listener:
            return [listener.accept() for _ in range(WORLD_SIZE - 1)]
    while True:
        try:
            return [Client(MASTER)]
        except ConnectionRefusedError:
            time.sleep(0.01)  # rank 0 is not listening yet


def barrier(peers: list[Connection]) -> None:
    if RANK != 0:
        peers[0].send_bytes(b"here")
    for peer in peers:
        peer.recv_bytes()
    if RANK == 0:
        for peer in peers:
            peer.send_bytes(b"go on")


def load_batch(step: int) -> None:
    if RANK == 2 and step == 2:
        time.sleep(3600)  # as on a file server that does not answer


def main() -> None:
    peers = connect()
    for step in range(10):
        load_batch(step)
        barrier(peers)


if __name__ == "__main__":
    main()
