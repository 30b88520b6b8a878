"""The rows of the table: which case of trainer.py each runs, and what rankshim must say of it."""

from __future__ import annotations

import json
import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .job import SECONDS_TO_BEGIN, Run, free_port, require

TRAINER = str(Path(__file__).resolve().parent / "trainer.py")
STUCK = r"rank \d on \S+ is at trainer.py:\d+ in load_batch, and the others wait for it"
NOBODY = r"has hung .*no rank can be singled out"
HARDWARE = NOBODY + r"(.*\n)+.*a GPU or the network"
# What 2,000 ranks ask of rank 0's store.
POLL = """
import sys, time, torch.distributed as dist
store = dist.TCPStore("127.0.0.1", int(sys.argv[1]), wait_for_workers=False)
while True:
    for _ in range(100):
        store.check(["exception_dump"])
    time.sleep(0.04)
"""
TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node=3"]
# By default, a watchdog that has fired waits a minute for the flight records.
QUICK_ABORT = {"TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": "250"}
SLOW_ABORT = {"TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": "15000"}


@dataclass
class Row:
    name: str
    test: Callable[[Run], str | None]  # it may return a figure to show
    gpus: int = 1
    alone: bool = False  # it reads a GPU's load, which other jobs would change


@dataclass
class Scenario:
    case: str
    verdict: str = ""  # a pattern; with none, the job must succeed
    ranks: int = 3  # that rankshim starts
    gpus: int = 1  # with one, the ranks share it
    ras: bool = False
    hang_timeout: float | None = 1  # in units of --timeout
    seconds: float = 2  # of a healthy phase or of the watchdog's timeout, in the same units
    polled: bool = False
    launcher: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)

    def __call__(self, run: Run) -> None:
        timeout, port = run.machine.timeout, free_port()
        flags = [] if self.launcher else [f"--nproc-per-node={self.ranks}"]
        if self.polled:
            flags.append(f"--master-port={port}")
        if self.hang_timeout:
            flags.append(f"--hang-timeout={self.hang_timeout * timeout}")
        env = {"CUDA_VISIBLE_DEVICES": ",".join(run.machine.gpus[: self.gpus]), "NCCL_RAS_ENABLE": str(int(self.ras))}
        command = [sys.executable, *self.launcher, TRAINER, self.case, str(self.seconds * timeout)]
        run.start(flags, command, env | self.env)
        if self.polled:
            run.start_beside([sys.executable, "-c", POLL, str(port)])
        run.await_training()
        if self.ras and self.verdict:
            time.sleep(2)
            run.keep_ras_answer()
        output = run.await_end(40 + 3 * timeout)
        if not self.verdict:
            require(run.job.returncode == 0 and "has hung" not in output, "a healthy job was not left alone")
            return
        said = output[output.find("\nrankshim: ", output.index("begun")) + 1 :]
        right = run.job.returncode != 0 and re.search(self.verdict, said, re.MULTILINE)
        require(right, "the verdict is wrong" + run.ras_trouble)


def flight_records(run: Run) -> None:
    """The watchdog fires before --hang-timeout, and its records must not pass for progress."""
    Scenario("watchdog", STUCK, hang_timeout=2, seconds=1.6, env=SLOW_ABORT)(run)
    records = list(run.machine.logs.glob(run.file("trace").name + "*"))
    require(records, "PyTorch wrote no flight record")
    require(run.job.returncode == 124, "the watchdog ended the job before --hang-timeout did")
    if "destroy_process_group" in run.output():
        return  # the new NCCL backend frees the waiters as it writes the records, so they did move on
    since_written = time.time() - max(record.stat().st_mtime for record in records)
    require(since_written < 2 * run.machine.timeout, "the hang was timed from the flight records")


def rank_devices(run: Run, *flags: str) -> list[tuple[str, str, str]]:
    """Returns each rank's GPU, LOCAL_RANK and number of visible GPUs."""
    run.start(["--nproc-per-node=gpu", *flags], [sys.executable, TRAINER, "devices", "0"], {})
    found = re.findall(r"device (\S+) local=(\d+) of=(\d+)", run.await_end(SECONDS_TO_BEGIN))
    require(run.job.returncode == 0 and len(found) == len(run.machine.gpus), "there is not one rank for each GPU")
    require(len({uuid for uuid, _, _ in found}) == len(found), "two ranks have one GPU")
    return found


def nvml_states(run: Run, uuids: set[str]) -> list[dict[str, Any]]:
    answer = json.loads(run.ask(["rankshim-gpu-probe", "state"]).splitlines()[-1])
    states = [device for device in answer["Devices"] or [] if device["UUID"] in uuids]
    require(len(states) == len(uuids), "NVML does not list the GPUs that PyTorch has")
    return states


def devices(run: Run) -> None:
    uuids = {uuid for uuid, _, _ in rank_devices(run)}
    require(not any(state["Fault"] for state in nvml_states(run, uuids)), "NVML says that a GPU is unfit")


def virtual_local_rank(run: Run) -> None:
    seen = {(local_rank, visible) for _, local_rank, visible in rank_devices(run, "--virtual-local-rank")}
    require(seen == {("0", "1")}, "a rank does not see just one GPU, with LOCAL_RANK=0")


def start_stuck_pair(run: Run, *flags: str) -> None:
    """Rank 1 launches nothing, so the one GPU's load is that of rank 0's wait."""
    command = [sys.executable, TRAINER, "stuck", "0"]
    run.start(["--nproc-per-node=2", *flags], command, {"CUDA_VISIBLE_DEVICES": run.machine.gpus[0]})
    run.await_training()
    time.sleep(3)  # NVML averages over as much as a second


def waiters_load(run: Run) -> str:
    start_stuck_pair(run)
    (state,) = nvml_states(run, set(re.findall(r"begun on (GPU-[\w-]{36})", run.output())))
    load = f"{state['Busy']}% busy, with {state['Traffic']}% memory traffic"
    require(state["Busy"] >= 50 and state["Traffic"] < 5, f"a waiter's GPU is {load}, which passes for work")
    return f"({load})"


def status(run: Run) -> None:
    start_stuck_pair(run, f"--log-dir={run.file('runs')}")
    run_id = (run.file("runs") / ".latest").resolve().name
    report = json.loads(run.ask(["rankshim", "--status", "--json", run_id]))
    require(report["suspects"] == [1], "rank 1 is not named")
    require(report["ranks"][0].get("gpu_percent", 0) >= 50, "a waiter's GPU is not busy")
    if run.machine.nccl >= (2, 29):
        require("rank 1 has not entered" in str(report.get("nccl")), "NCCL's counts are missing")
    else:
        require("nccl" not in report, "an NCCL that asking may crash was asked")
    require(run.job.poll() is None, "the job did not survive being looked at")


def on_own_gpus(name: str, case: str, verdict: str = "", ranks: int = 2, gpus: int = 0, ras: bool = False) -> Row:
    """Only when a rank has a GPU to itself does the GPU's load tell what that rank does."""
    scenario = Scenario(case, verdict, ranks, gpus or ranks, ras)
    return Row(name, scenario, scenario.gpus, alone=True)


ECC = r"rank 1 on \S+ was killed by SIGABRT(.*\n)+.*uncorrectable ECC"
MEMORY = r"^rankshim: rank 1 (.*\n)+.*out of memory"
LAGS = r"rank 2 has not entered AllReduce \d+, which ranks 0-1 have"
SKIPPED = r"ranks 1-2 have not entered AllReduce \d+, which rank 0"
WRONG = r"has hung .*: rank 2 on (.*\n)+.*rank 2 has called Broadcast where ranks 0-1 have called AllReduce"
ROWS = [
    Row("start: devices, and NVML's health", devices),
    Row("start: --virtual-local-rank", virtual_local_rank),
    Row("the watchdog aborts the waiters", Scenario("watchdog", STUCK, hang_timeout=None, env=QUICK_ABORT)),
    Row("flight records are written", flight_records),
    Row("only rank 0 logs", Scenario("logger", STUCK)),
    Row("two ranks", Scenario("stuck", STUCK, ranks=2)),
    Row("the waiters are in backward", Scenario("backward", STUCK)),
    Row("the stuck rank's proxy spins", Scenario("proxy", STUCK)),
    Row("the same, in a deadlock", Scenario("deadlock", r"rank 2 on \S+ is at trainer.py:\d+ in deadlock")),
    Row("the store is polled", Scenario("stuck", STUCK, polled=True)),
    Row("below: mp.spawn starts the ranks", Scenario("spawn", STUCK, ranks=1)),
    Row("below: torchrun starts the ranks", Scenario("stuck", r"\(RANK=2\) of " + STUCK, launcher=TORCHRUN)),
    Row("a link dies", Scenario("link", NOBODY)),
    Row("an ECC error", Scenario("ecc", ECC, ranks=2)),
    Row("out of memory", Scenario("memory", MEMORY, ranks=2, hang_timeout=None, env=QUICK_ABORT)),
    Row("RAS: one rank lags", Scenario("stuck", LAGS, ras=True)),
    Row("RAS: most ranks skip", Scenario("skipped", SKIPPED, ras=True)),
    Row("RAS: equal counts", Scenario("link", HARDWARE, ras=True)),
    Row("RAS: one rank calls Broadcast", Scenario("broadcast", WRONG, ras=True)),
    Row("healthy: an evaluation", Scenario("evaluation", ras=True)),
    Row("healthy: a computation", Scenario("computation", ras=True)),
    Row("healthy: a compilation", Scenario("compilation", ras=True)),
    Row("healthy: a checkpoint", Scenario("checkpoint", ras=True)),
    Row("NVML: a waiter's load", waiters_load, alone=True),
    Row("--status", status, alone=True),
    Row("set-up: stuck before DDP", Scenario("ddp", STUCK, ranks=2, ras=True), alone=True),
    Row("set-up: stuck before FSDP", Scenario("fsdp", STUCK, ranks=2, ras=True), alone=True),
    on_own_gpus("NVML: a kernel never ends", "link", NOBODY, ranks=1),
    on_own_gpus("NVML, healthy: long kernels", "kernels", ranks=1),
    on_own_gpus("NVML: all wait, on two lines", "lines", NOBODY),
    on_own_gpus("NVML: the hosts run ahead", "ahead", HARDWARE, ranks=3, ras=True),
    on_own_gpus("NVML: the trainer picks its GPUs", "picks", HARDWARE, gpus=3, ras=True),
    on_own_gpus("NVML, healthy: a computation", "computation"),
]
