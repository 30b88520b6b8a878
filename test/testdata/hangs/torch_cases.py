"""Hangs, and healthy runs that resemble them, on PyTorch with Gloo. See trouble.py.

Only the case timeout ends by itself. Use three ranks or more.
"""

import ctypes
import datetime
import hashlib
import itertools
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterable

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, Dataset
from trouble import FAULTY, RANK, WORLD_SIZE, SpinLock, libc, parse, say, silent_pipe, waiting


class Samples(Dataset[torch.Tensor]):
    def __init__(self, stuck_at: int = -1, delay: float = 0) -> None:
        self.stuck_at, self.delay = stuck_at, delay

    def __len__(self) -> int:
        return 1_000_000

    def __getitem__(self, index: int) -> torch.Tensor:
        if index == self.stuck_at:
            os.read(silent_pipe(), 1)  # at: loader loader_all loader_most loader_inline timeout
        time.sleep(self.delay)
        return torch.ones(4)


def join() -> None:
    with waiting(args.spin):
        dist.init_process_group("gloo")


def train(batches: Iterable[torch.Tensor], group: dist.ProcessGroup | None = None) -> None:
    model = DistributedDataParallel(torch.nn.Linear(4, 1), process_group=group)
    for step, batch in enumerate(batches):
        loss = model(batch).sum()
        with waiting(args.spin):
            loss.backward()
        if step == 1:
            say("begun")


def barrier() -> None:
    with waiting(args.spin):
        dist.barrier()  # at: skip fewer_batches


def reduce_loss() -> None:
    """On a GPU the collective returns at once, and the main thread spins in a later call."""
    if not args.spin:
        dist.all_reduce(torch.ones(1))
        return
    done = SpinLock()
    dist.all_reduce(torch.ones(1), async_op=True).get_future().then(lambda _: done.release())
    libc.pthread_spin_lock(done.word)


def between_steps(action: Callable[[], object]) -> Callable[[], None]:
    """Returns a case in which the faulty rank does something while the others go on."""

    def case() -> None:
        join()
        reduce_loss()
        say("begun")
        if FAULTY:
            action()
        reduce_loss()

    return case


def loader(stuck: bool, workers: int = 2) -> None:
    join()
    train(DataLoader(Samples(stuck_at=3 if stuck else -1), num_workers=workers))


def timeout() -> None:
    join()
    group = dist.new_group()

    def batches() -> Iterable[torch.Tensor]:
        for step, batch in enumerate(DataLoader(Samples(stuck_at=3 if FAULTY else -1))):
            if step == 3:  # not before, or a slow machine could time out a healthy step
                group.set_timeout(datetime.timedelta(seconds=args.timeout))
            yield batch

    try:
        train(batches(), group)
    except RuntimeError:
        traceback.print_exc()
        os._exit(1)  # Gloo's threads still run, and can abort the process while Python shuts down


def read() -> None:
    os.read(silent_pipe(), 1)  # at: read


def deadlock() -> None:
    first, second, both = threading.Lock(), threading.Lock(), threading.Barrier(2)

    def take(one: threading.Lock, other: threading.Lock) -> None:
        with one:
            both.wait()
            other.acquire()  # at: deadlock deadlock_joined

    threading.Thread(target=take, args=(first, second)).start()
    if args.case == "deadlock":
        take(second, first)
    else:
        thread = threading.Thread(target=take, args=(second, first))
        thread.start()
        thread.join()


def gil() -> None:
    ctypes.PyDLL(None).sleep(1_000_000)  # at: gil


def stop() -> None:
    os.kill(os.getpid(), signal.SIGSTOP)  # at: stopped


def state_d() -> None:
    """posix_spawn waits in state D for its child's exec, and this child first opens a FIFO."""
    with tempfile.TemporaryDirectory() as folder:
        os.mkfifo(f"{folder}/fifo")
        fifo = os.open(f"{folder}/fifo", os.O_PATH)
    action = (os.POSIX_SPAWN_OPEN, 0, f"/proc/self/fd/{fifo}", os.O_RDONLY, 0)
    os.posix_spawn("/bin/true", ["true"], {}, file_actions=[action])  # at: state_d


def never_joins() -> None:
    say("begun")
    if FAULTY and args.case == "exits":
        return
    if FAULTY:
        time.sleep(1_000_000)  # at: never_joins
    join()


def skip() -> None:
    """The two collectives are on different groups, or Gloo would see the mismatch and abort."""
    join()
    group = dist.new_group()
    say("begun")
    if not FAULTY:
        with waiting(args.spin):
            dist.all_reduce(torch.ones(1), group=group)
    barrier()


def fewer_batches() -> None:
    join()
    train([torch.ones(4)] * (3 if FAULTY else 4), dist.new_group())
    barrier()


def pipeline() -> None:
    join()
    say("begun")
    activation = torch.ones(4)
    for step in itertools.count():
        if RANK > 0:
            with waiting(args.spin):
                dist.recv(activation, RANK - 1)
        if FAULTY and step == 2:
            threading.Event().wait()  # at: pipeline
        if RANK < WORLD_SIZE - 1:
            with waiting(args.spin):
                dist.send(activation, RANK + 1)


def upload() -> None:
    os.read(silent_pipe(), 1)  # at: blocks_exit


def blocks_exit() -> None:
    join()
    say("begun")
    if FAULTY:
        threading.Thread(target=upload).start()
    else:
        barrier()


def all_wait() -> None:
    join()
    say("begun")
    with waiting(args.spin):
        dist.recv(torch.ones(1), (RANK + 1) % WORLD_SIZE)


def silent() -> None:
    join()
    say("begun")
    tensor = torch.zeros(100_000)
    for _ in range(10**12):
        dist.all_reduce(tensor)


def slow_loader() -> None:
    join()
    say("begun")
    train(DataLoader(Samples(delay=0.1 if FAULTY else 0), batch_size=100, num_workers=1))


def checkpoint() -> None:
    with tempfile.TemporaryFile() as file:
        while True:
            file.seek(0)
            torch.save(torch.ones(100_000), file)
            time.sleep(0.1)


def evaluation() -> None:
    model, batch = torch.nn.Linear(256, 256), torch.ones(256, 256)
    while True:
        model(batch)


def compilation() -> None:
    """One native call that computes, with neither page faults nor I/O."""
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)


def child() -> None:
    subprocess.run([sys.executable, "-c", "import time\nfor _ in range(10**9): time.sleep(0.05)"], check=True)


CASES: dict[str, Callable[[], None]] = {
    "loader": lambda: loader(FAULTY),
    "loader_inline": lambda: loader(FAULTY, workers=0),
    "loader_all": lambda: loader(True),
    "loader_most": lambda: loader(RANK != 0),
    "read": between_steps(read),
    "deadlock": between_steps(deadlock),
    "deadlock_joined": between_steps(deadlock),
    "gil": between_steps(gil),
    "stopped": between_steps(stop),
    "state_d": between_steps(state_d),
    "never_joins": never_joins,
    "exits": never_joins,
    "skip": skip,
    "fewer_batches": fewer_batches,
    "pipeline": pipeline,
    "blocks_exit": blocks_exit,
    "all_wait": all_wait,
    "timeout": timeout,
    # These are healthy.
    "training": lambda: loader(False),
    "silent": silent,
    "silent_module": join,
    "slow_loader": slow_loader,
    "checkpoint": between_steps(checkpoint),
    "evaluation": between_steps(evaluation),
    "compilation": between_steps(compilation),
    "child": between_steps(child),
}

args = parse(CASES)
CASES[args.case]()

if args.case == "silent_module":
    say("begun")
    weights, steps = torch.zeros(100_000), 0
    while True:
        dist.all_reduce(weights)
        steps += 1
