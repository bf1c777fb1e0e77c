#!/usr/bin/env python3
"""Check `profile`, `kernels`, `analyze` and `explain` on a real GPU, against known truth and against nsys and ncu.

Needs nvcc, nsys, ncu, 62 GiB of GPU memory, and this Python with PyTorch, transformers, Triton and Numba. It leaves
the GPU's clocks alone, and takes several minutes.
"""

import argparse
import sqlite3
import subprocess
import sys

import advice
import counters
import explaining
import findings
import graphics
import harm
import in_process
import jobs
import memory
import monitoring
import operators
import steady_counters
import stress
import timelines
from rig import Mismatch, Rig, add_arguments

CHECKS = (
    timelines.CHECKS
    + counters.CHECKS
    + advice.CHECKS
    + explaining.CHECKS
    + steady_counters.CHECKS
    + findings.CHECKS
    + operators.CHECKS
    + in_process.CHECKS
    + jobs.CHECKS
    + memory.CHECKS
    + monitoring.CHECKS
    + graphics.CHECKS
    + harm.CHECKS
    + stress.CHECKS
)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser)
    names = [check.__name__ for check in CHECKS]
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="CHECK", help=", ".join(names))
    args = parser.parse_args()
    rig = Rig(args)
    failed = 0
    chosen = [check for check in CHECKS if check.__name__ in args.only]
    for check in chosen:
        try:
            print(f"ok      {check.__name__}: {check(rig)}", flush=True)
        except (Mismatch, RuntimeError, ValueError, KeyError, sqlite3.Error, subprocess.TimeoutExpired) as error:
            print(f"FAILED  {check.__name__}: {error}", flush=True)
            failed += 1
    print(f"{len(chosen) - failed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
