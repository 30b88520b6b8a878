#!/usr/bin/env python3
"""Fits y = 3x by gradient descent. It takes no arguments, and reads every setting from the module cfg."""

import cfg


def main() -> None:
    batches = cfg.SAMPLES // cfg.BATCH_SIZE
    weight = 0.0
    for _ in range(batches):
        gradient = 2 * (weight - 3)
        if cfg.OPTIONS["clip"]:
            gradient = max(-1, min(gradient, 1))
        weight -= cfg.LR * gradient
    print(f"device={cfg.DEVICE} batches={batches} weight={weight:.6f}")


if __name__ == "__main__":
    main()
