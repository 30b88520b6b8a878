"""Hangs and healthy runs on JAX. See trouble.py."""

import itertools
import os
import time

import jax
import jax.numpy as jnp
from jax.experimental import multihost_utils
from trouble import FAULTY, RANK, WORLD_SIZE, parse, say, silent_pipe, waiting

args = parse(["never_joins", "read", "training", "compilation"])


def unrolled(x: jax.Array) -> jax.Array:
    for i in range(1500):
        x = jnp.sin(x @ x) + i
    return x


if args.case == "never_joins":
    say("begun")
    if FAULTY:
        time.sleep(1_000_000)  # at: never_joins

with waiting(args.spin):
    jax.distributed.initialize(f"{os.environ['MASTER_ADDR']}:{os.environ['MASTER_PORT']}", WORLD_SIZE, RANK)

for step in itertools.count():
    with waiting(args.spin):
        multihost_utils.process_allgather(jnp.ones(4))
    if step == 1:
        say("begun")
    if FAULTY and step == 2 and args.case == "read":
        os.read(silent_pipe(), 1)  # at: read
    if FAULTY and step == 2 and args.case == "compilation":
        for size in itertools.count(2):
            jax.jit(unrolled)(jnp.ones((size, size)))
