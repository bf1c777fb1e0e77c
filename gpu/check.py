#!/usr/bin/env python3
"""Check gpuscope on a real GPU, against known truth and against nsys and ncu.

Needs 62 GiB of GPU memory, and the tools and packages that CONTRIBUTING.md lists. It leaves the GPU's clocks alone.
"""

import argparse
import sqlite3
import subprocess
import sys
import time

import advice
import counters
import explaining
import findings
import graphics
import harm
import in_process
import jobs
import memory
import monitor_endings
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
    + monitor_endings.CHECKS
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
        start = time.monotonic()
        try:
            verdict, result = "ok", check(rig)
        except (Mismatch, RuntimeError, ValueError, KeyError, sqlite3.Error, subprocess.TimeoutExpired) as error:
            verdict, result = "FAILED", str(error)
            failed += 1
        print(f"{verdict:8}{check.__name__} ({time.monotonic() - start:.0f} s): {result}", flush=True)
    print(f"{len(chosen) - failed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
