#!/usr/bin/env python3
"""Measure the time that recording the CPU side adds to a program, beside nsys, and the cost of recording being off.

The program times its own work, which excludes the tools' start-up and shutdown. Runs are interleaved, and each figure
is the median of its rounds. A machine's speed drifts by more than either tool adds, so many rounds are needed.
"""

import argparse
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BARE = "No profiler"
SOURCE = Path(__file__).with_name("host.c")
SAMPLED = ["-t", "osrt", "-s", "process-tree", "--cpuctxsw", "process-tree"]
PROFILE = ["profile", "-f", "true", "-o", "report"]


def run_once(tool: list[str], folder: str) -> tuple[float, float]:
    """Returns the seconds of the program's work, and of the whole command."""
    began = time.perf_counter()
    done = subprocess.run([*tool, "./host"], cwd=folder, capture_output=True, text=True, check=True)
    words = done.stdout.split()
    return float(words[words.index("work_s") + 1]), time.perf_counter() - began


def compare(tools: dict[str, list[str]], rounds: int, folder: str) -> dict[str, float]:
    """Prints a table, and returns the seconds that each tool adds."""
    tools = {BARE: [], **tools}
    results: dict[str, list[tuple[float, float]]] = {name: [] for name in tools}
    for first in range(rounds):
        for offset in range(len(tools)):
            name = list(tools)[(first + offset) % len(tools)]
            results[name].append(run_once(tools[name], folder))
    print(f"| {rounds} rounds | Work | Added, and its quartiles | The whole command |\n|---|---:|---:|---:|")
    added = {}
    for name, runs in results.items():
        differences = [run[0] - bare[0] for run, bare in zip(runs, results[BARE], strict=True)]
        low, added[name], high = statistics.quantiles(differences)
        work, whole = (statistics.median(run[part] for run in runs) for part in (0, 1))
        spread = f"{added[name] * 1e3:.0f} ms ({low * 1e3:.0f} to {high * 1e3:.0f})"
        print(f"| {name} | {work:.3f} s | {spread} | {whole:.2f} s |")
    print(flush=True)
    return added


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("gpuscope", type=Path, help="a release build")
    parser.add_argument("nsys", type=shlex.split, help="the command that runs nsys; it may have several words")
    parser.add_argument("--rounds", type=int, default=60, help="the rounds of the comparison with nsys")
    parser.add_argument("--other-rounds", type=int, default=5, help="the rounds of the other configurations")
    args = parser.parse_args()
    gpuscope = str(args.gpuscope.resolve())
    compared = {"gpuscope": [gpuscope, *PROFILE, *SAMPLED], "nsys": [*args.nsys, *PROFILE, *SAMPLED]}
    others = {
        "gpuscope, `-t osrt` alone": [gpuscope, *PROFILE, "-t", "osrt"],
        "gpuscope, `-t syscall` alone": [gpuscope, *PROFILE, "-t", "syscall"],
        "`launch -t osrt`, off": [gpuscope, "launch", "-t", "osrt"],
        "`launch -t osrt` with sampling, off": [gpuscope, "launch", *SAMPLED],
    }
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cc", "-O2", "-pthread", SOURCE, "-o", Path(folder, "host")], check=True)
        added = compare(compared, args.rounds, folder)
        compare(others, args.other_rounds, folder)
    ratio = added["gpuscope"] / added["nsys"]
    print(f"{'ok  ' if ratio <= 1 else 'MISS'} share of the time that nsys adds: {ratio:.2f} (at most 1)")
    return int(ratio > 1)


if __name__ == "__main__":
    sys.exit(main())
