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
    # By default it rounds each time to a microsecond.
    os.environ["HTA_DISABLE_NS_ROUNDING"] = "1"
    analysis = importlib.import_module("hta.trace_analysis")
    began = time.perf_counter()
    # By default it drops the last step, and gpuscope drops nothing.
    trace = analysis.TraceAnalysis(trace_dir=str(file.parent), include_last_profiler_step=True)
    _, kernels = trace.get_gpu_kernel_breakdown(visualize=False)
    [times] = trace.get_temporal_breakdown(visualize=False).to_dict("records")
    trace.get_idle_time_breakdown(ranks=[times["rank"]], visualize=False)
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


def undisputed(source: Path, target: Path) -> Path:
    """A copy without the events that the peer misreads.

    It takes a CPU operator that names a stream for a kernel, and leaves out GPU work whose launch is not in the trace.
    """
    trace = load(source)
    calls = [event for event in trace["traceEvents"] if event.get("cat") in ("cuda_runtime", "cuda_driver")]
    launched = {event["args"]["correlation"] for event in calls}

    def is_misread(event: dict[str, Any]) -> bool:
        if event.get("cat") == "cpu_op":
            return "stream" in event.get("args", {})
        return (
            event.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset") and event["args"]["correlation"] not in launched
        )

    kept = [event for event in trace["traceEvents"] if not is_misread(event)]
    print(f"  The peer misreads {len(trace['traceEvents']) - len(kept)} events, so both read it again without those.")
    target.write_text(json.dumps(trace | {"traceEvents": kept}))
    return target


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
            if apart(wanted, plain) > TOLERANCE:
                print(f"  The peer's sum of kernels is not the file's: {plain}")
                copy = undisputed(file, Path(tempfile.mkdtemp(dir=scratch)) / "undisputed.json")
                met.append(check("% from the file's sum", apart(totals, plain), high=TOLERANCE))
                (_, totals), (_, wanted) = measure(ours, copy, 1), measure(theirs, copy, 1)
            met += [
                check("times faster", peer_seconds / seconds, low=10),
                check("% between totals", apart(totals, wanted), high=TOLERANCE),
            ]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
