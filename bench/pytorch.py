#!/usr/bin/env python3
"""Time loading PyTorch traces and breaking down their kernel and idle time, beside Holistic Trace Analysis.

This Python needs gpuscope and HolisticTraceAnalysis. Each tool runs in a fresh process, and its imports are not timed.
"""

import argparse
import gzip
import importlib
import json
import multiprocessing
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from stats import check

# The seconds taken, and totals in microseconds.
Result = tuple[float, dict[str, float]]
TOLERANCE_PERCENT = 0.5


def run_gpuscope(file: Path) -> Result:
    gpuscope = importlib.import_module("gpuscope")
    began = time.perf_counter()
    report = gpuscope.open(file)
    kernels, analysis = report.stats("cuda_gpu_kern_sum"), report.analyze()
    seconds = time.perf_counter() - began
    [gpu] = analysis["gpus"]
    totals = {
        "span": gpu["work_span_ns"],
        "idle": gpu["work_span_ns"] - gpu["busy_ns"],
        "compute": analysis["run"]["time"]["compute_ns"],
        "kernels": sum(row["Total Time (ns)"] for row in kernels.to_pylist()),
    }
    return seconds, {name: nanoseconds / 1e3 for name, nanoseconds in totals.items()}


def run_hta(file: Path) -> Result:
    """Runs HTA through its parser and filters, because the totals of its `TraceAnalysis` do not match the file.

    `TraceAnalysis` drops the last step and GPU work whose launch is missing. It also counts a CPU operator that has a
    stream as a kernel.
    """
    # By default HTA rounds each time to a microsecond.
    os.environ["HTA_DISABLE_NS_ROUNDING"] = "1"
    modules = ("pandas", "hta.common.trace", "hta.common.trace_filter", "hta.analyzers.breakdown_analysis")
    pandas, parser, filters, analyzers = map(importlib.import_module, modules)
    began = time.perf_counter()
    trace = parser.Trace(trace_dir=str(file.parent))
    trace.parse_traces()
    [(rank, events)] = trace.traces.items()
    # HTA sums in floats, which lose precision on timestamps since 1970.
    events["ts"] -= events["ts"].min()
    trace.traces[rank] = pandas.concat([filters.GPUKernelFilter()(events), filters.CPUOperatorFilter()(events)])
    analysis = analyzers.BreakdownAnalysis
    _, kernels = analysis.get_gpu_kernel_breakdown(trace, visualize=False, include_memory_kernels=True)
    [times] = analysis.get_temporal_breakdown(trace, visualize=False).to_dict("records")
    analysis.get_idle_time_breakdown(trace, consecutive_kernel_delay=30, rank=rank, visualize=False)
    seconds = time.perf_counter() - began
    totals = {"span": times["kernel_time(us)"], "idle": times["idle_time(us)"], "compute": times["compute_time(us)"]}
    return seconds, totals | {"kernels": kernels[kernels["kernel_type"] != "MEMORY"]["sum (us)"].sum()}


def measure(tool: Callable[[Path], Result], file: Path, runs: int) -> Result:
    results = []
    for _ in range(runs):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            results.append(fresh.submit(tool, file).result())
    return statistics.median(seconds for seconds, _ in results), results[0][1]


def load(file: Path) -> dict[str, Any]:
    with gzip.open(file, "rt") if file.suffix == ".gz" else file.open() as text:
        return dict(json.load(text))


def difference_percent(totals: dict[str, float], wanted: dict[str, float]) -> float:
    """The largest difference between two sets of totals, in percent."""
    return 100 * max(abs(totals[name] - total) / max(total, 1) for name, total in wanted.items())


def scale(source: Path, target: Path, megabytes: int) -> None:
    """Writes a trace of the given size by repeating the events, with later times and new ids."""
    header = load(source)
    events = header.pop("traceEvents")
    timed = [event for event in events if event["ph"] != "M" and event.get("cat") != "Trace"]
    period = int(max(event["ts"] + event.get("dur", 0) for event in timed) - min(event["ts"] for event in timed)) + 1000
    ids = [
        event["args"][key] for event in timed for key in ("correlation", "External id") if key in event.get("args", {})
    ]
    stride = max(ids) - min(filter(None, ids)) + 1
    with target.open("w") as out:
        out.write(f'{json.dumps(header)[:-1]}, "traceEvents": {json.dumps(events)[:-1]}')
        while out.tell() < megabytes * 1e6:
            for event in timed:
                event["ts"] += period
                for holder in (event, event.get("args", {})):
                    holder.update(
                        {key: holder[key] + stride for key in ("id", "correlation", "External id") if key in holder}
                    )
            out.write(f", {json.dumps(timed)[1:-1]}")
        out.write("]}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("traces", type=Path, nargs="+", help="the last is also scaled up")
    parser.add_argument("--megabytes", type=int, default=500)
    args = parser.parse_args()
    met = []
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(tempfile.mkdtemp(dir=scratch)) for _ in range(len(args.traces) + 1)]
        files = [Path(shutil.copy(trace, folder)) for trace, folder in zip(args.traces, folders, strict=False)]
        files.append(folders[-1] / "scaled.json")
        scale(args.traces[-1], files[-1], args.megabytes)
        for file in files:
            runs = 3 if file == files[-1] else 9
            seconds, totals = measure(run_gpuscope, file, runs)
            peer_seconds, wanted = measure(run_hta, file, runs // 3)
            print(f"{file.name}: {seconds:.4f} s and {peer_seconds:.2f} s; {totals} and {wanted}")
            plain = {"kernels": sum(each["dur"] for each in load(file)["traceEvents"] if each.get("cat") == "kernel")}
            met += [
                check("times faster", peer_seconds / seconds, low=10),
                check("% between totals", difference_percent(totals, wanted), high=TOLERANCE_PERCENT),
                check(
                    "% from the file's own sum of kernels", difference_percent(totals, plain), high=TOLERANCE_PERCENT
                ),
            ]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
