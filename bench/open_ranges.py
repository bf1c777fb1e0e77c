#!/usr/bin/env python3
"""Measure the peak memory of gpuscope on a trace that has many NVTX ranges open at a time, as a server's has.

The ranges are added to a copy of an nsys SQLite export, on the thread with the most calls. Each shape of ranges is read
by `stats -r nvtx_kern_sum`, by `export -t html`, and by the viewer, which is asked for every page and report.
"""

import argparse
import os
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

MAX_MEGABYTES = 600
# These are the values of `eventType` in nsys's NVTX_EVENTS.
PUSH_POP = 59
START_END = 60
SHAPES = {
    "one-name": "start/end ranges that overlap, all of one name",
    "own-names": "start/end ranges that overlap, each with a name of its own",
    "nested": "push/pop ranges inside each other, with a name for each level",
}


def ranges(shape: str, first: int, last: int, count: int, depth: int) -> Iterator[tuple[int, int, int, str]]:
    """Yield the start, end, event type and text of about `count` ranges, of which `depth` are open at a time."""
    step = (last - first) // count
    for index in range(count):
        if shape == "nested":
            stack, level = divmod(index, depth)
            start = first + stack * depth * step
            yield start + level * 1000, start + depth * step - level * 1000 - 1, PUSH_POP, f"level {level}"
        else:
            start = first + index * step
            text = "request" if shape == "one-name" else f"request {index}"
            yield start, min(start + depth * step, last), START_END, text


def add_ranges(trace: Path, shape: str, count: int, depth: int) -> None:
    with closing(sqlite3.connect(trace)) as database, database:
        thread, first, last = database.execute(
            "SELECT globalTid, min(start), max(end) FROM CUPTI_ACTIVITY_KIND_RUNTIME"
            " GROUP BY globalTid ORDER BY count(*) DESC"
        ).fetchone()
        database.executemany(
            "INSERT INTO NVTX_EVENTS (start, end, eventType, text, globalTid, domainId) VALUES (?, ?, ?, ?, ?, 0)",
            ((*row, thread) for row in ranges(shape, first, last, count, depth)),
        )


def peak_of_command(command: list[str]) -> float:
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status != 0:
        sys.exit(f"failed: {shlex.join(command)}")
    return usage.ru_maxrss * 1024 / 1e6


def peak_of_viewer(command: list[str]) -> float:
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as viewer:
        try:
            assert viewer.stdout
            address = viewer.stdout.readline().strip()
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

            def page(route: str) -> str:
                with opener.open(address + route) as response:
                    return str(response.read().decode())

            reports = sorted(set(re.findall(r'href="(reports\?report=\w+)"', page("reports"))))
            if not reports:
                sys.exit("the viewer lists no reports")
            for route in ["", "timeline", "timeline/rows", *reports]:
                page(route)
            status = Path(f"/proc/{viewer.pid}/status").read_text()
            return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6
        finally:
            viewer.terminate()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("gpuscope", help="a release build")
    parser.add_argument("trace", type=Path, help="an nsys SQLite export with NVTX events and about a million kernels")
    parser.add_argument("--open", type=int, default=512, help="the ranges that are open at a time (default: 512)")
    parser.add_argument("--ranges", type=int, default=10_240, help="the ranges in all (default: 10240)")
    parser.add_argument("--shape", choices=SHAPES, action="append", help="may be repeated (default: all)")
    args = parser.parse_args()

    peaks = []
    print("| Ranges | nvtx_kern_sum | HTML export | Viewer |\n|---|---:|---:|---:|")
    for shape in args.shape or SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            trace = shutil.copyfile(args.trace, Path(folder, "trace.sqlite"))
            add_ranges(trace, shape, args.ranges, args.open)
            cells = []
            for measure, words in (
                (peak_of_command, ["stats", "-q", "-r", "nvtx_kern_sum", "-f", "csv"]),
                (peak_of_command, ["export", "-t", "html", "-o", f"{folder}/trace.html"]),
                (peak_of_viewer, ["view", "--port", "0"]),
            ):
                began = time.perf_counter()
                peaks.append(measure([args.gpuscope, *words, str(trace)]))
                cells.append(f"{time.perf_counter() - began:.1f} s, {peaks[-1]:.0f} MB")
        print(f"| {SHAPES[shape]} | {' | '.join(cells)} |", flush=True)
    met = max(peaks) <= MAX_MEGABYTES
    print(f"\n{'ok  ' if met else 'MISS'} peak memory: {max(peaks):.0f} MB (at most {MAX_MEGABYTES})")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
