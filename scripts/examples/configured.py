#!/usr/bin/env python3
"""Fits y = 3x by gradient descent. Like many research trainers, it takes a config file and nothing else."""

import json
import sys
from pathlib import Path


def save(path: Path, step: int, weight: float) -> None:
    draft = path.with_suffix(".tmp")  # so that no half-written file has a checkpoint's name
    draft.write_text(json.dumps({"step": step, "weight": weight}))
    draft.rename(path)


def main() -> None:
    config = json.loads(Path(sys.argv[1]).read_text())
    out = Path(config["out"])
    out.mkdir(parents=True, exist_ok=True)
    state = json.loads(Path(config["resume"]).read_text()) if config["resume"] else {"step": 0, "weight": 0.0}
    print(f"training from step {state['step']} with lr={config['lr']}")

    weight, first = state["weight"], int(state["step"]) + 1
    for step in range(first, config["steps"] + 1):
        weight -= config["lr"] * 2 * (weight - 3)
        if abs(weight) > 1e6:
            sys.exit("the loss has diverged")
        if step % 10 == 0:
            save(out / f"step{step}.json", step, weight)
    print(f"weight={weight:.6f}")


if __name__ == "__main__":
    main()
