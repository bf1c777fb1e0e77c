#!/usr/bin/env python3
"""Time `gpuscope analyze` on a trace of a million kernels and on one of ten million, and check the targets.

Each is read as an nsys export, as a .gsrep file, and as a .gsrep file without its NVTX ranges, whose steps must come
from the repetition of the kernels alone. A still longer trace, made by the example `repeat` of the crate `format`, is
checked for its memory alone. Times are the median of the runs, and memory is the largest resident set.
"""

import argparse
import json
import os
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

from stats import check, convert


@dataclass(frozen=True)
class Result:
    """The cost of one analysis, and the number of steady steps that it found."""

    seconds: float
    megabytes: float
    steps: int


def run_once(gpuscope: str, trace: Path) -> Result:
    with tempfile.TemporaryFile() as output:
        began = time.perf_counter()
        process = subprocess.Popen([gpuscope, "analyze", "-f", "json", trace], stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if status != 0:
            sys.exit(f"failed: analyze {trace}")
        output.seek(0)
        steady = json.load(output)["steady"]
    return Result(seconds, usage.ru_maxrss * 1024 / 1e6, steady["steps"]["count"] if steady else 0)


def measure(gpuscope: str, trace: Path, runs: int) -> Result:
    results = [run_once(gpuscope, trace) for _ in range(runs)]
    return Result(statistics.median(r.seconds for r in results), max(r.megabytes for r in results), results[0].steps)


def measure_forms(gpuscope: str, export: Path, runs: int) -> dict[str, Result]:
    with tempfile.TemporaryDirectory() as folder:
        bare = shutil.copyfile(export, Path(folder, "bare.sqlite"))
        with closing(sqlite3.connect(bare)) as database:
            database.execute("DROP TABLE IF EXISTS NVTX_EVENTS")
        forms = {
            "SQLite": export,
            ".gsrep": convert([gpuscope], export, Path(folder, "trace.gsrep")),
            ".gsrep, no ranges": convert([gpuscope], bare, Path(folder, "bare.gsrep")),
        }
        return {form: measure(gpuscope, trace, runs) for form, trace in forms.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("gpuscope", help="a release build")
    parser.add_argument(
        "trace", type=Path, help="an nsys SQLite export with about a million kernels in annotated steps"
    )
    parser.add_argument("large", type=Path, nargs="?", help="a trace ten times as long")
    parser.add_argument("--longest", type=Path, help="a .gsrep file with a hundred million kernels")
    parser.add_argument("--runs", type=int, default=3, help="runs of each analysis (default: 3)")
    args = parser.parse_args()
    sizes = [measure_forms(args.gpuscope, export, args.runs) for export in (args.trace, args.large) if export]

    print(f"| Input | {' | '.join(['1M kernels', '10M kernels'][: len(sizes)])} |\n|---|{'---:|' * len(sizes)}")
    for form in sizes[0]:
        cells = (f"{r.seconds:.2f} s, {r.megabytes:.0f} MB, {r.steps} steps" for r in (size[form] for size in sizes))
        print(f"| {form} | {' | '.join(cells)} |")
    print()

    small = sizes[0]
    met = [check(f"{form}: seconds", result.seconds, high=1) for form, result in small.items()]
    found, stated = small[".gsrep, no ranges"].steps, small[".gsrep"].steps
    met.append(check("error in the number of steps without ranges", abs(found / max(stated, 1) - 1), high=0.02))
    for large in sizes[1:]:
        for form, result in large.items():
            met.append(check(f"{form}: growth of time", result.seconds / small[form].seconds, high=13))
            met.append(check(f"{form}: growth of memory", result.megabytes / small[form].megabytes, high=11))
    if args.longest:
        longest = run_once(args.gpuscope, args.longest)
        print(f"100M kernels: {longest.seconds:.1f} s, {longest.megabytes:.0f} MB, {longest.steps} steps")
        met.append(check("100M kernels: MB", longest.megabytes, high=3000))
    if not args.large:
        print("SKIPPED growth of time and memory, because no large trace was given")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
