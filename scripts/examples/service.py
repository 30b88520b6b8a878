#!/usr/bin/env python3
"""A small service in the shape of Ray or Dask: the head hands out work and ends, but workers never end."""

import argparse
import socket
import time


def head(address: tuple[str, int], workers: int) -> None:
    family = socket.getaddrinfo(*address)[0][0]
    with socket.create_server(address, family=family) as server:
        connections = [server.accept()[0] for _ in range(workers)]
    for number, connection in enumerate(connections, start=2):
        with connection, connection.makefile() as answers:
            connection.sendall(f"{number}\n".encode())
            print(answers.readline(), end="")


def worker(address: tuple[str, int]) -> None:
    while True:
        try:
            with socket.create_connection(address) as connection, connection.makefile() as requests:
                for number in map(int, requests):
                    connection.sendall(f"{socket.gethostname()}: {number} squared is {number**2}\n".encode())
        except ConnectionError:
            time.sleep(0.1)  # the head is not there yet, or has gone


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["head", "worker"])
    parser.add_argument("host", help="the head's")
    parser.add_argument("port", type=int)
    parser.add_argument("--workers", type=int, default=1, help="how many the head waits for")
    args = parser.parse_args()
    if args.kind == "head":
        head((args.host, args.port), args.workers)
    else:
        worker((args.host, args.port))


if __name__ == "__main__":
    main()
