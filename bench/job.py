#!/usr/bin/env python3
"""Time `gpuscope analyze` on generated jobs of 64, 256 and 1,024 ranks, and check that it names the straggler."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from stats import check

GENERATOR = Path(__file__).with_name("generate_job.py")
ROUNDS = 3
SIZES = [64, 256, 1024]


def analyze(gpuscope: str, folder: str) -> tuple[float, float, str]:
    """Runs `gpuscope analyze`, and returns its seconds, its peak megabytes and its output."""
    with tempfile.TemporaryFile("w+") as output:
        began = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen([gpuscope, "analyze", "-f", "json", folder], stdout=output).pid, 0)
        seconds = time.perf_counter() - began
        if status != 0:
            sys.exit("gpuscope failed")
        output.seek(0)
        return seconds, usage.ru_maxrss * 1024 / 1e6, output.read()


def straggler_of(ranks: int) -> int:
    return ranks * 2 // 3


def generate(folder: str, ranks: int, args: argparse.Namespace) -> list[dict[str, int]]:
    """Writes the traces of a job, and returns each rank's true clock offset and times."""
    flags = {"ranks": ranks, "straggler": straggler_of(ranks), "steps": args.steps, "kernels": args.kernels}
    command = [sys.executable, str(GENERATOR), folder, *(f"--{name}={value}" for name, value in flags.items())]
    return list(json.loads(subprocess.check_output(command)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpuscope", help="a release build")
    parser.add_argument("--steps", default="200")
    parser.add_argument("--kernels", default="50", help="the number of kernels in each step")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folders = {ranks: tempfile.mkdtemp(dir=scratch) for ranks in SIZES}
        truths = {ranks: generate(folder, ranks, args) for ranks, folder in folders.items()}
        sizes = {ranks: sum(file.stat().st_size for file in Path(path).iterdir()) for ranks, path in folders.items()}
        # A machine's speed drifts, so sizes are interleaved. A small job is repeated to last as long as the largest.
        all_runs: dict[int, list[tuple[float, float, str]]] = {ranks: [] for ranks in SIZES}
        for ranks in [*SIZES] * ROUNDS:
            all_runs[ranks] += [analyze(args.gpuscope, folders[ranks]) for _ in range(max(SIZES) // ranks)]

    results = []
    wrong = 0
    print("| Ranks | Traces | Time | Peak memory | Reported clock error | Largest true clock error |")
    print("|" + "---:|" * 6)
    for ranks, runs in all_runs.items():
        gigabytes = sizes[ranks] / 1e9
        seconds = statistics.mean(run[0] for run in runs)
        megabytes = max(run[1] for run in runs)
        job = json.loads(runs[0][2])["job"]
        wrong += [found["rank"] for found in job["stragglers"]] != [straggler_of(ranks)]
        pairs = zip(job["ranks"], truths[ranks], strict=True)
        error = max(abs(found["clock_offset_ns"] - true["clock_offset_ns"]) for found, true in pairs)
        clocks = f"{job['clock_error_ns'] / 1e3:.1f} µs | {error / 1e3:.1f} µs"
        print(f"| {ranks:,} | {gigabytes:.2f} GB | {seconds:.2f} s | {megabytes:.0f} MB | {clocks} |", flush=True)
        results.append((seconds / ranks, megabytes))
    met = [
        check("jobs whose straggler is not the one named", wrong, high=0),
        check(
            "time per rank of the largest job, relative to the smallest",
            results[-1][0] / results[0][0],
            high=1.25,
        ),
        check("MB of the largest job", results[-1][1], high=2000),
    ]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
