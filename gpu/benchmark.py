#!/usr/bin/env python3
"""Measure what profiling costs, beside nsys and ncu in one run. docs/benchmarks.md has the method.

Needs nvcc, nsys, ncu, this Python with PyTorch and transformers, and 45 GB of GPU memory.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from beside_ncu import DURATION, differences, left_out, measure_again
from rig import DECODE_WINDOW, REPEATABLE, Rig, add_arguments, expect, printed, run

TOOLS = ["bare", "gpuscope", "nsys"]
REPORTS = {"gpuscope": "bench.gsrep", "nsys": "bench.nsys-rep"}
# Runs inside the profiler, so that the program's own end and peak memory can be told from the profiler's.
WATCHER = """
import resource, subprocess, sys, time
code = subprocess.call(sys.argv[1:])
print("ended_at", time.monotonic(), "peak_kb", resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code)
"""


@dataclass
class Result:
    output: str
    wall_s: float
    ready_s: float
    peak_mb: float
    file_bytes: int


class Running:
    """A workload under one of the tools."""

    def __init__(self, rig: Rig, tool: str, command: list[str]) -> None:
        self.rig, self.tool, self.start = rig, tool, time.monotonic()
        prefix = {
            "bare": [],
            "gpuscope": rig.ours("bench"),
            "nsys": rig.theirs("bench"),
            "off": [rig.gpuscope, "launch", "--session", f"bench-{os.getpid()}"],
            "python": rig.ours("python", "--python-backtrace=cuda"),
            "native": rig.ours("native", "--cudabacktrace=kernel"),
        }[tool]
        self.process = subprocess.Popen(
            [*prefix, sys.executable, "-S", "-c", WATCHER, *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def await_line(self, label: str) -> str:
        lines = []
        for line in self.process.stdout or []:
            if line.startswith(label):
                return line
            lines.append(line)
        raise RuntimeError(f"{self.tool} ended early:\n{''.join(lines)}")

    def take_turn(self) -> float:
        print(file=self.process.stdin, flush=True)
        return float(printed(self.await_line("turn_ms"), "turn_ms"))

    def finish(self) -> Result:
        output, _ = self.process.communicate()
        end = time.monotonic()
        if self.process.returncode or (self.tool == "gpuscope" and "nothing lost" not in output):
            raise RuntimeError(f"{self.tool} failed:\n{output[-2000:]}")
        return Result(
            output=output,
            wall_s=end - self.start,
            ready_s=end - float(printed(output, "ended_at")),
            peak_mb=int(printed(output, "peak_kb")) * 1024 / 1e6,
            file_bytes=(self.rig.folder / REPORTS[self.tool]).stat().st_size if self.tool in REPORTS else 0,
        )


def in_turns(tools: Sequence[str], rounds: int) -> Iterator[str]:
    """Each round has every tool once, and starts with another one."""
    for first in range(rounds):
        yield from (tools[(first + place) % len(tools)] for place in range(len(tools)))


def goal(what: str, value: float, limit: float) -> bool:
    print(f"{'ok    ' if value <= limit else 'MISSED'}  {what}: {value:.3f} (at most {limit:.3g})", flush=True)
    return value <= limit


def report_goals(name: str, ours: Result, nsys: Result) -> list[bool]:
    for tool, result in [("gpuscope", ours), ("nsys", nsys)]:
        print(f"  {tool:9}ready after {result.ready_s:.2f} s, file of {result.file_bytes:,} B")
    return [
        goal(f"{name}: seconds from the program's exit to the report", ours.ready_s, 0.5),
        goal(f"{name}: file size, over nsys's", ours.file_bytes / nsys.file_bytes, 1 / 3),
    ]


def added_to_a_token(copies: dict[str, Running], rounds: int) -> dict[str, float]:
    """A machine's speed drifts within seconds, so all copies stay loaded and decode a few tokens in turn."""
    for copy in copies.values():
        copy.await_line("ready")
    times: dict[str, list[float]] = {tool: [] for tool in copies}
    for tool in in_turns(list(copies), rounds):
        times[tool].append(copies[tool].take_turn())
    added = {}
    for tool in copies:
        differences = [own - bare for own, bare in zip(times[tool], times["bare"], strict=True)]
        low, added[tool], high = statistics.quantiles(differences)
        print(
            f"  {tool:9}{statistics.median(times[tool]):.2f} ms a token,"
            f" {added[tool]:.2f} added (quartiles {low:.2f} and {high:.2f})"
        )
    return added


def decode(rig: Rig, args: argparse.Namespace) -> list[bool]:
    copies = {tool: Running(rig, tool, rig.workload("decode_on_demand.py")) for tool in TOOLS}
    added = added_to_a_token(copies, args.decode_rounds)
    met = goal("decode: time added to a token, over nsys's", added["gpuscope"] / added["nsys"], 0.6)
    _, ours, nsys = (copy.finish() for copy in copies.values())
    return [met, *report_goals("decode", ours, nsys)]


def options(rig: Rig, args: argparse.Namespace) -> list[bool]:
    """What recording costs while it is off, and with the stacks of launches. These have no goal."""
    tools = ["bare", "off", "gpuscope", "python", "native"]
    copies = {tool: Running(rig, tool, rig.workload("decode_on_demand.py", "8")) for tool in tools}
    added_to_a_token(copies, args.decode_rounds)
    for copy in copies.values():
        copy.finish()
    return []


def storm(rig: Rig, args: argparse.Namespace) -> list[bool]:
    results: dict[str, list[Result]] = {tool: [] for tool in TOOLS}
    for tool in in_turns(TOOLS, args.storm_rounds):
        results[tool].append(Running(rig, tool, rig.workload("launch_storm.cu", "500000")).finish())
    launch_ns, wall_s = {}, {}
    for tool, runs in results.items():
        each = [float(printed(one.output, "ns_per_launch")) for one in runs]
        launch_ns[tool], wall_s[tool] = statistics.median(each), statistics.median(one.wall_s for one in runs)
        print(f"  {tool:9}{launch_ns[tool]:.0f} ns a launch, of {each}; {wall_s[tool]:.1f} s in all")
    return [
        goal("storm: time of a launch, over nsys's", launch_ns["gpuscope"] / launch_ns["nsys"], 1.05),
        goal("storm: wall time, over nsys's", wall_s["gpuscope"] / wall_s["nsys"], 1 / 3),
        *report_goals("storm", results["gpuscope"][-1], results["nsys"][-1]),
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
        bare = Running(rig, "bare", rig.workload(*short)).finish()
        ours = Running(rig, "gpuscope", rig.workload(*long)).finish()
        results.append(goal(f"memory: MB added to the program by {kernels}", ours.peak_mb - bare.peak_mb, 100))
    return results


def kernels(rig: Rig, _args: argparse.Namespace) -> list[bool]:
    results, all_apart = [], []
    tools = {"gpuscope": rig.our_counters, "ncu": rig.their_counters}
    for name, limit, rounds in [("basic", 0.65, 3), ("full", 0.5, 1)]:
        times: dict[str, list[float]] = {tool: [] for tool in tools}
        for tool in in_turns(list(tools), rounds):
            command, start = tools[tool](name, "--set", name) + rig.workload("kernels.cu"), time.monotonic()
            run(command)
            times[tool].append(time.monotonic() - start)
        wall_s = [statistics.median(own) for own in times.values()]
        (compared, apart), missing = differences(rig, name), left_out(rig, name)
        print(f"  gpuscope {wall_s[0]:.1f} s, ncu {wall_s[1]:.1f} s", *sorted(missing), sep="\n  ")
        all_apart += apart
        results += [
            goal(f"--set {name}: wall time, over ncu's", wall_s[0] / wall_s[1], limit),
            goal(f"--set {name}: values too far from ncu's, of {compared}", len(apart), 0),
            goal(f"--set {name}: metrics on ncu's details page that we lack", len(missing), 0),
        ]
    measure_again(rig, rig.workload("kernels.cu"), all_apart)
    unsteady = sum(difference.does_ncu_differ_from_itself() for difference in all_apart)
    print(
        "",
        *all_apart,
        f"In {unsteady} of these {len(all_apart)}, ncu is beyond the tolerance of its own first value",
        sep="\n  ",
    )
    return results


def one_pass(rig: Rig, _args: argparse.Namespace) -> list[bool]:
    """In one pass neither tool saves or restores memory, which leaves its mark on L2 even after a flush."""
    metrics = f"{DURATION},lts__t_requests.sum,gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed"
    for tool in (rig.our_counters, rig.their_counters):
        run(tool("one", "--metrics", metrics) + rig.workload("kernels.cu"))
    compared, apart = differences(rig, "one")
    print("", *apart, sep="\n  ")
    return [goal(f"one pass: values too far from ncu's, of {compared}", len(apart), 0)]


def explain(rig: Rig, _args: argparse.Namespace) -> list[bool]:
    wall_s, checksums = [], []
    for tool in (
        [],
        [rig.gpuscope, "explain", "-f", "true", "-o", str(rig.folder / "bench"), *DECODE_WINDOW],
        rig.their_counters("bench", "--filter-mode", "per-launch-config", "-c", "1", "--profile-from-start", "off"),
    ):
        start = time.monotonic()
        checksums.append(printed(run(REPEATABLE + tool + rig.workload("decode.py")).stdout, "output"))
        wall_s.append(time.monotonic() - start)
    bare, ours, ncu = wall_s
    print(f"  bare {bare:.1f} s, gpuscope {ours:.1f} s, ncu {ncu:.1f} s; checksums {checksums}")
    expect("the checksum", checksums[1], checksums[0])
    return [goal("explain: time added, over ncu's", (ours - bare) / (ncu - bare), 0.1)]


def main() -> int:
    parts: dict[str, Callable[[Rig, argparse.Namespace], list[bool]]] = {
        part.__name__: part for part in (decode, options, storm, memory, kernels, one_pass, explain)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser)
    parser.add_argument("--decode-rounds", type=int, default=60)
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
