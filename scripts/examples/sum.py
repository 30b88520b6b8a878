#!/usr/bin/env python3
"""The smallest distributed trainer, for a machine with no Go: the ranks add up their numbers.

As in PyTorch, rank 0 listens at MASTER_ADDR:MASTER_PORT and the others connect. It needs only the standard library.
"""

import os

from hang import RANK, WORLD_SIZE, connect


def main() -> None:
    peers = connect()
    if RANK == 0:
        total = sum(int(peer.recv_bytes()) for peer in peers)
        for peer in peers:
            peer.send_bytes(b"%d" % total)
    else:
        peers[0].send_bytes(b"%d" % RANK)
        total = int(peers[0].recv_bytes())
    # One write, so that the lines of different ranks do not mix.
    print(f"rank={RANK}/{WORLD_SIZE} host={os.environ['HOSTNAME']} sum={total}\n", end="")


if __name__ == "__main__":
    main()
