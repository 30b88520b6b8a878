"""One row's job under rankshim: its processes, its files and its time limits."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

SECONDS_TO_BEGIN = 120
# Below rankshim's own ports, and those that the kernel hands out: NCCL takes many of these before it opens RAS.
PORTS = itertools.count(12000)


class Failed(Exception):
    """A row's result is wrong."""


def require(condition: object, what: str) -> None:
    if not condition:
        raise Failed(what)


def free_port() -> int:
    while True:
        port = next(PORTS)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


@dataclass
class Machine:
    binary: str
    gpus: list[str]
    nccl: tuple[int, ...]  # its version
    timeout: float  # after which a job counts as hung
    logs: Path
    deadline: float  # of the whole run, on the monotonic clock


class Run:
    def __init__(self, name: str, machine: Machine) -> None:
        self.name = re.sub(r"\W+", "-", name).strip("-")
        self.machine = machine
        self.ras_port = free_port()
        self.ras_trouble = ""
        self.processes: list[subprocess.Popen[bytes]] = []

    @property
    def job(self) -> subprocess.Popen[bytes]:
        return self.processes[0]

    def file(self, extension: str) -> Path:
        return self.machine.logs / f"{self.name}.{extension}"

    def output(self) -> str:
        return self.file("log").read_text(errors="replace")

    def within(self, seconds: float) -> float:
        """Shortens a wait to what is left of the whole run."""
        left = self.machine.deadline - time.monotonic()
        require(left > 0, "the run's time is up; try this row with --only")
        return min(seconds, left)

    def start(self, flags: list[str], command: list[str], env: dict[str, str]) -> None:
        self.within(0)
        own = {"NCCL_RAS_ADDR": f"127.0.0.1:{self.ras_port}", "TORCH_FR_DUMP_TEMP_FILE": str(self.file("trace"))}
        argv = [self.machine.binary, "--grace=2", *flags, "--", *command]
        with self.file("log").open("w") as log:
            job = subprocess.Popen(argv, env=os.environ | own | env, cwd=self.machine.logs, stdout=log, stderr=log)
        self.processes.append(job)

    def start_beside(self, command: list[str]) -> None:
        self.processes.append(subprocess.Popen(command, stderr=subprocess.DEVNULL))

    def await_training(self) -> None:
        end = time.monotonic() + self.within(SECONDS_TO_BEGIN)
        while self.job.poll() is None and "begun" not in self.output() and time.monotonic() < end:
            time.sleep(0.1)
        require("begun" in self.output(), "it did not start to train")

    def await_end(self, seconds: float) -> str:
        try:
            self.job.wait(self.within(seconds))
        except subprocess.TimeoutExpired:
            raise Failed("it never ended") from None
        return self.output()

    def ask(self, argv: list[str]) -> bytes:
        """Runs rankshim beside the job, and keeps its answer."""
        limit = self.within(60)
        done = subprocess.run(argv, executable=self.machine.binary, capture_output=True, timeout=limit, check=False)
        self.file("json").write_bytes(done.stdout)
        require(done.returncode == 0, f"{argv[0]} failed: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout

    def keep_ras_answer(self) -> None:
        """Keeps what NCCL itself says, for a maintainer to compare with the verdict."""
        try:
            with socket.create_connection(("127.0.0.1", self.ras_port), self.within(10)) as ras:
                answers = ras.makefile("rb")
                for line in (b"CLIENT PROTOCOL 2\n", b"SET FORMAT json\n", b"VERBOSE STATUS\n"):
                    ras.sendall(line)
                    answer = answers.readline()
                self.file("ras").write_bytes(answer + answers.read())
        except OSError as error:
            self.ras_trouble = f" (RAS gave this script no answer: {error})"

    def stop(self) -> None:
        """Ends whatever still runs. A supervisor that is killed takes its workers with it."""
        for process in self.processes:
            process.terminate()
            try:
                process.wait(5)
            except subprocess.TimeoutExpired:
                process.kill()
