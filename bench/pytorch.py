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
TOLERANCE = 0.5


def ours(file: Path) -> Result:
    gpuscope = importlib.import_module("gpuscope")
    began = time.perf_counter()
    report = gpuscope.open(file)
    kernels, analysis = report.stats("cuda_gpu_kern_sum"), report.analyze()
    seconds = time.perf_counter() - began
    [gpu] = analysis["gpus"]
    totals = {
        "span": gpu["span_ns"],
        "idle": gpu["span_ns"] - gpu["busy_ns"],
        "compute": analysis["run"]["time"]["compute_ns"],
        "kernels": sum(row["Total Time (ns)"] for row in kernels.to_pylist()),
    }
    return seconds, {name: nanoseconds / 1e3 for name, nanoseconds in totals.items()}


def theirs(file: Path) -> Result:
    """Through the peer's parser and filters, as its `TraceAnalysis` does not count what is in the file.

    That drops the last step and GPU work whose launch is missing, and takes a CPU operator with a stream for a kernel.
    """
    # By default it rounds each time to a microsecond.
    os.environ["HTA_DISABLE_NS_ROUNDING"] = "1"
    modules = ("pandas", "hta.common.trace", "hta.common.trace_filter", "hta.analyzers.breakdown_analysis")
    pandas, parser, filters, analyzers = map(importlib.import_module, modules)
    began = time.perf_counter()
    trace = parser.Trace(trace_dir=str(file.parent))
    trace.parse_traces()
    [(rank, events)] = trace.traces.items()
    # It sums in floats, which times since 1970 would blur.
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


def apart(totals: dict[str, float], wanted: dict[str, float]) -> float:
    """In per cent."""
    return 100 * max(abs(totals[name] - total) / max(total, 1) for name, total in wanted.items())


def scale(source: Path, target: Path, megabytes: int) -> None:
    """Repeats the events, each time later and with new ids."""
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
            (seconds, totals), (peer_seconds, wanted) = measure(ours, file, runs), measure(theirs, file, runs // 3)
            print(f"{file.name}: {seconds:.4f} s and {peer_seconds:.2f} s; {totals} and {wanted}")
            plain = {"kernels": sum(own["dur"] for own in load(file)["traceEvents"] if own.get("cat") == "kernel")}
            met += [
                check("times faster", peer_seconds / seconds, low=10),
                check("% between totals", apart(totals, wanted), high=TOLERANCE),
                check("% from the file's own sum of kernels", apart(totals, plain), high=TOLERANCE),
            ]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
