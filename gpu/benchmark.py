#!/usr/bin/env python3
"""Measure what profiling costs, beside nsys and ncu in one run. docs/benchmarks.md has the method.

Needs nvcc, nsys, ncu, this Python with PyTorch and transformers, and 50 GB of GPU memory.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import replace

from beside_ncu import DRAM_THROUGHPUT, DURATION, L2_REQUESTS, differences, measure_ncu_modes, missing_metrics
from graphics import frames
from in_process import measure
from memory_cost import memory_holders
from monitoring import OVERHEAD_CASES, monitor_overhead
from operator_cost import operators
from replay_cost import consecutive
from rig import DECODE_WINDOW, REPEATABLE, Rig, add_arguments, expect, printed, run
from turns import RunningWorkload, RunResult, added_times, check_limit, interleaved

TOOLS = ["bare", "gpuscope", "nsys"]


def check_report_limits(name: str, ours: RunResult, nsys: RunResult) -> list[bool]:
    for tool, result in [("gpuscope", ours), ("nsys", nsys)]:
        print(f"  {tool:9}ready after {result.ready_s:.2f} s, file of {result.file_bytes:,} B")
    return [
        check_limit(f"{name}: seconds from the program's exit to the report", ours.ready_s, 0.5),
        check_limit(f"{name}: file size, relative to nsys's", ours.file_bytes / nsys.file_bytes, 1 / 3),
    ]


def overhead_per_token(copies: dict[str, RunningWorkload], rounds: int) -> dict[str, float]:
    """Returns the milliseconds that each tool adds to a token."""
    for copy in copies.values():
        copy.await_line("ready")
    return added_times({tool: copy.decode_tokens for tool, copy in copies.items()}, rounds, "ms a token")


def decode(rig: Rig, args: argparse.Namespace) -> list[bool]:
    copies = {tool: RunningWorkload(rig, tool, rig.workload("decode_on_demand.py")) for tool in TOOLS}
    added = overhead_per_token(copies, args.decode_rounds)
    met = check_limit("decode: time added to a token, relative to nsys's", added["gpuscope"] / added["nsys"], 1 / 3)
    _, ours, nsys = (copy.finish() for copy in copies.values())
    return [met, *check_report_limits("decode", ours, nsys)]


def options(rig: Rig, args: argparse.Namespace) -> list[bool]:
    """Prints the cost of a session with recording off, and of launch backtraces. These have no limit."""
    tools = ["bare", "off", "gpuscope", "python", "native"]
    copies = {tool: RunningWorkload(rig, tool, rig.workload("decode_on_demand.py", "8")) for tool in tools}
    overhead_per_token(copies, args.decode_rounds)
    for copy in copies.values():
        copy.finish()
    return []


def storm(rig: Rig, args: argparse.Namespace) -> list[bool]:
    results: dict[str, list[RunResult]] = {tool: [] for tool in TOOLS}
    for tool in interleaved(TOOLS, args.storm_rounds):
        results[tool].append(RunningWorkload(rig, tool, rig.workload("launch_storm.cu", "500000")).finish())
    launch_ns, wall_s = {}, {}
    for tool, runs in results.items():
        each = [float(printed(one.output, "ns_per_launch")) for one in runs]
        launch_ns[tool] = statistics.median(each)
        wall_s[tool] = statistics.median(one.wall_s for one in runs)
        print(f"  {tool:9}{launch_ns[tool]:.0f} ns a launch, of {each}; {wall_s[tool]:.1f} s in all")
    return [
        check_limit("storm: time of a launch, relative to nsys's", launch_ns["gpuscope"] / launch_ns["nsys"], 1.05),
        check_limit("storm: wall time, relative to nsys's", wall_s["gpuscope"] / wall_s["nsys"], 1 / 3),
        *check_report_limits("storm", results["gpuscope"][-1], results["nsys"][-1]),
    ]


def memory(rig: Rig, _args: argparse.Namespace) -> list[bool]:
    """A program's own peak does not depend on how long it runs, so a short run of it is the baseline."""
    results = []
    for short, long, kernels in [
        (["launch_storm.cu", "10000"], ["launch_storm.cu", "200000"], "0.2 million launches"),
        (["launch_storm.cu", "10000"], ["launch_storm.cu", "2000000"], "2 million launches"),
        (["features.cu", "graphs", "100"], ["features.cu", "graphs", "1000"], "1 million graph kernels"),
        (["features.cu", "graphs", "100"], ["features.cu", "graphs", "10000"], "10 million graph kernels"),
    ]:
        bare = RunningWorkload(rig, "bare", rig.workload(*short)).finish()
        ours = RunningWorkload(rig, "gpuscope", rig.workload(*long)).finish()
        results.append(check_limit(f"memory: MB added to the program by {kernels}", ours.peak_mb - bare.peak_mb, 100))
    return results


def counters_match_ncu(rig: Rig, name: str, label: str) -> bool:
    """Compares both tools' reports called `name`, and prints each value that is outside its allowed range."""
    measured = measure_ncu_modes(rig)
    modes = replace(measured, runs=[*measured.runs, rig.launches(f"{name}.ncu-rep")])
    print(
        f"  ncu's runs differ by up to {modes.l2_spread():.1%} in L2 requests;"
        f" it counts {modes.own_writes / 1e6:.2f} MB of DRAM writes for a kernel that writes nothing"
    )
    compared, outside = differences(rig, name, modes)
    for difference in outside:
        print(f"  {difference}")
    return check_limit(f"{label}: values outside their allowed range, of {compared}", len(outside), 0) and compared > 0


def kernels(rig: Rig, _args: argparse.Namespace) -> list[bool]:
    """Compares the time and the values of the sets `basic` and `full` with ncu's."""
    results = []
    tools = {"gpuscope": rig.our_counters, "ncu": rig.their_counters}
    for name, limit, rounds in [("basic", 0.65, 3), ("full", 0.5, 1)]:
        times: dict[str, list[float]] = {tool: [] for tool in tools}
        for tool in interleaved(list(tools), rounds):
            command = tools[tool](name, "--set", name) + rig.workload("kernels.cu")
            start = time.monotonic()
            run(command)
            times[tool].append(time.monotonic() - start)
        our_seconds, ncu_seconds = map(statistics.median, times.values())
        missing = missing_metrics(rig, name)
        print(f"  gpuscope {our_seconds:.1f} s, ncu {ncu_seconds:.1f} s", *sorted(missing), sep="\n  ")
        results += [
            check_limit(f"--set {name}: wall time, relative to ncu's", our_seconds / ncu_seconds, limit),
            counters_match_ncu(rig, name, f"--set {name}"),
            check_limit(f"--set {name}: metrics on ncu's details page that gpuscope lacks", len(missing), 0),
        ]
    return results


def one_pass(rig: Rig, _args: argparse.Namespace) -> list[bool]:
    """Compares values from a single pass, where neither tool restores memory. A restore affects L2 despite a flush."""
    metrics = f"{DURATION},{L2_REQUESTS},{DRAM_THROUGHPUT}"
    for tool in (rig.our_counters, rig.their_counters):
        run(tool("one", "--metrics", metrics) + rig.workload("kernels.cu"))
    return [counters_match_ncu(rig, "one", "one pass")]


def explain(rig: Rig, _args: argparse.Namespace) -> list[bool]:
    wall_s = []
    checksums = []
    for tool in (
        [],
        rig.explain("bench", *DECODE_WINDOW),
        rig.their_counters("bench", "--filter-mode", "per-launch-config", "-c", "1", "--profile-from-start", "off"),
    ):
        start = time.monotonic()
        checksums.append(printed(run(REPEATABLE + tool + rig.workload("decode.py")).stdout, "output"))
        wall_s.append(time.monotonic() - start)
    bare, ours, ncu = wall_s
    print(f"  bare {bare:.1f} s, gpuscope {ours:.1f} s, ncu {ncu:.1f} s; checksums {checksums}")
    expect("the checksum", checksums[1], checksums[0])
    return [check_limit("explain: time added, relative to ncu's", (ours - bare) / (ncu - bare), 0.1)]


def main() -> int:
    parts: dict[str, Callable[[Rig, argparse.Namespace], list[bool]]] = {
        part.__name__: part
        for part in (
            decode,
            options,
            storm,
            memory,
            kernels,
            consecutive,
            one_pass,
            explain,
            operators,
            measure,
            memory_holders,
            monitor_overhead,
            frames,
        )
    }
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser)
    parser.add_argument("--decode-rounds", type=int, default=60)
    parser.add_argument("--monitor-cases", nargs="+", choices=OVERHEAD_CASES, default=list(OVERHEAD_CASES))
    parser.add_argument("--operator-runs", type=int, default=1, help="whole runs under each tool")
    parser.add_argument("--sets", nargs="+", default=["basic", "full"], help="those of `consecutive`")
    parser.add_argument("--storm-rounds", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    rig = Rig(args)
    print(run(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]).stdout.strip())
    print(run([rig.nsys, "--version"]).stdout.strip())
    results = [met for name in args.only for met in parts[name](rig, args)]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
