#!/usr/bin/env python3
"""Time `gpuscope stats` beside `nsys stats`, and check the targets for speed, memory and file size.

Each report is a fresh process that writes CSV to a file. nsys gets a fresh copy of the trace each time, as it adds
indexes to the file that it reads. Times are the median of the runs, and memory is the largest resident set.
"""

import argparse
import os
import shlex
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

REPORTS = [
    "cuda_gpu_kern_sum",
    "cuda_api_sum",
    "cuda_kern_exec_sum",
    "nvtx_kern_sum",
    "nvtx_gpu_proj_sum",
    "cuda_gpu_trace",
]


@dataclass(frozen=True)
class Cost:
    """The time and peak memory of one report, and the number of rows that it printed."""

    seconds: float
    megabytes: float
    rows: int


Costs = dict[str, Cost]


def run_once(tool: list[str], report: str, trace: Path, scratch: Path) -> Cost:
    command = [*tool, "stats", "-q", "-r", report, "-f", "csv", str(trace)]
    with tempfile.TemporaryFile(dir=scratch) as output:
        began = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=output).pid, 0)
        seconds = time.perf_counter() - began
        if status != 0:
            sys.exit(f"failed: {shlex.join(command)}")
        output.seek(0)
        return Cost(seconds, usage.ru_maxrss * 1024 / 1e6, sum(1 for line in output if line.strip()))


def measure(tool: list[str], report: str, trace: Path, scratch: Path, runs: int) -> Cost:
    costs = [run_once(tool, report, trace, scratch) for _ in range(runs)]
    return Cost(statistics.median(c.seconds for c in costs), max(c.megabytes for c in costs), costs[0].rows)


def convert(gpuscope: list[str], export: Path, target: Path) -> Path:
    subprocess.run([*gpuscope, "export", "-t", "gsrep", "-o", target, export], check=True, capture_output=True)
    return target


def kernel_count(export: Path) -> int:
    with closing(sqlite3.connect(f"{export.resolve().as_uri()}?mode=ro", uri=True)) as database:
        return int(database.execute("SELECT count(*) FROM CUPTI_ACTIVITY_KIND_KERNEL").fetchone()[0])


def total(costs: Costs) -> Cost:
    return Cost(sum(c.seconds for c in costs.values()), max(c.megabytes for c in costs.values()), 0)


def print_costs(results: dict[str, Costs]) -> None:
    print(f"| Report | {' | '.join(results)} |\n|---|{'---:|' * len(results)}")
    rows = {report: [costs[report] for costs in results.values()] for report in REPORTS}
    for name, costs in {**rows, "all six": [total(costs) for costs in results.values()]}.items():
        print(f"| {name} | {' | '.join(f'{c.seconds:.2f} s, {c.megabytes:.0f} MB' for c in costs)} |")


def check(what: str, value: float, low: float = 0, high: float = float("inf")) -> bool:
    met = low <= value <= high
    print(f"{'ok  ' if met else 'MISS'} {what}: {value:.2f} ({f'at least {low}' if low else f'at most {high}'})")
    return met


def check_targets(results: dict[str, Costs], bytes_per_kernel: float) -> bool:
    nsys = total(results["nsys"])
    met = [check("bytes per kernel in .gsrep", bytes_per_kernel, high=15)]
    for source, speedup in ((".gsrep", 40), ("SQLite", 15)):
        ours = total(results[source])
        unequal = sum(results[source][report].rows != results["nsys"][report].rows for report in REPORTS)
        met += [
            check(f"{source}: reports with a row count other than nsys's", unequal, high=0),
            check(f"{source}: times faster than nsys", nsys.seconds / ours.seconds, low=speedup),
            check(f"{source}: share of nsys's peak memory", ours.megabytes / nsys.megabytes, high=0.5),
        ]
        if large := results.get(f"{source}, large"):
            met += [
                check(f"{source}: growth of time", total(large).seconds / ours.seconds, high=15),
                check(f"{source}: growth of memory", total(large).megabytes / ours.megabytes, high=10),
                check(f"{source}: MB of cuda_gpu_kern_sum, large", large["cuda_gpu_kern_sum"].megabytes, high=500),
            ]
        else:
            print(f"SKIPPED {source}: growth of time and memory, because no large trace was given")
    return all(met)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("gpuscope", help="a release build")
    parser.add_argument("nsys", type=shlex.split, help="the command that runs nsys; it may have several words")
    parser.add_argument("trace", type=Path, help="an nsys SQLite export with about a million kernels")
    parser.add_argument("large", type=Path, nargs="?", help="a trace ten times as long, which only gpuscope reads")
    parser.add_argument("--runs", type=int, default=3, help="runs of each gpuscope report; nsys runs once (default: 3)")
    args = parser.parse_args()
    gpuscope = [args.gpuscope]

    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        traces = {".gsrep": convert(gpuscope, args.trace, scratch / "trace.gsrep"), "SQLite": args.trace}
        if args.large:
            traces[".gsrep, large"] = convert(gpuscope, args.large, scratch / "large.gsrep")
            traces["SQLite, large"] = args.large
        results: dict[str, Costs] = {name: {} for name in ["nsys", *traces]}
        for report in REPORTS:
            copy = shutil.copyfile(args.trace, scratch / "copy.sqlite")
            results["nsys"][report] = run_once(args.nsys, report, copy, scratch)
            for name, trace in traces.items():
                results[name][report] = measure(gpuscope, report, trace, scratch, args.runs)
        bytes_per_kernel = traces[".gsrep"].stat().st_size / kernel_count(args.trace)

    print_costs(results)
    print()
    return 0 if check_targets(results, bytes_per_kernel) else 1


if __name__ == "__main__":
    sys.exit(main())
