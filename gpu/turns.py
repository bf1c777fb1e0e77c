"""Runs copies of a workload in turns, each under another tool, for the benchmarks."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from rig import Rig, has_no_loss, printed

REPORTS = {"gpuscope": "bench.gsrep", "nsys": "bench.nsys-rep"}
# This wrapper runs under the profiler, and prints the program's own exit time and peak memory.
WRAPPER = """
import resource, subprocess, sys, time
code = subprocess.call(sys.argv[1:])
print("ended_at", time.monotonic(), "peak_kb", resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code)
"""


@dataclass
class RunResult:
    """The costs of one finished run. `ready_s` is the time from the program's exit to the profiler's."""

    output: str
    wall_s: float
    ready_s: float
    peak_mb: float
    file_bytes: int


class RunningProgram:
    """A program that takes a turn for each line of its input."""

    def __init__(self, command: list[str]) -> None:
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    def await_line(self, label: str) -> str:
        lines = []
        for line in self.process.stdout or []:
            if line.startswith(label):
                return line
            lines.append(line)
        raise RuntimeError(f"{self.process.args!r} ended early:\n{''.join(lines)}")

    def take_turn(self, label: str, request: str = "") -> float:
        """Returns the number that the program prints after `label`."""
        print(request, file=self.process.stdin, flush=True)
        return float(printed(self.await_line(label), label))


class RunningWorkload(RunningProgram):
    """A workload that is running under one of the tools."""

    def __init__(self, rig: Rig, tool: str, command: list[str], report: str = "") -> None:
        """`report` names the file of `pytorch` or `memory`, where several copies run at once."""
        self.rig = rig
        self.tool = tool
        self.start = time.monotonic()
        prefix = {
            "bare": [],
            "gpuscope": rig.ours("bench"),
            "nsys": rig.theirs("bench"),
            "off": [rig.gpuscope, "launch", "--session", f"bench-{os.getpid()}"],
            "python": rig.ours("python", "--python-backtrace=cuda"),
            "pytorch": rig.ours(report or "pytorch", "--pytorch"),
            "memory": rig.ours(report or "memory", "--memory"),
            "monitor": [rig.gpuscope, "monitor", "-o", str(rig.folder / "monitor-bench")],
            "torch.profiler": [],
            "native": rig.ours("native", "--cudabacktrace=kernel"),
        }[tool]
        super().__init__([*prefix, sys.executable, "-S", "-c", WRAPPER, *command])

    def decode_tokens(self, request: str = "") -> float:
        """Has decode_on_demand.py decode a few tokens, and returns the milliseconds per token."""
        return self.take_turn("token_ms", request)

    def finish(self) -> RunResult:
        output, _ = self.process.communicate()
        end = time.monotonic()
        if self.process.returncode or (self.tool == "gpuscope" and not has_no_loss(output)):
            raise RuntimeError(f"{self.tool} failed:\n{output[-2000:]}")
        return RunResult(
            output=output,
            wall_s=end - self.start,
            ready_s=end - float(printed(output, "ended_at")),
            peak_mb=int(printed(output, "peak_kb")) * 1024 / 1e6,
            file_bytes=(self.rig.folder / REPORTS[self.tool]).stat().st_size if self.tool in REPORTS else 0,
        )


def interleaved(tools: Sequence[str], rounds: int) -> Iterator[str]:
    """Yields every tool once per round, starting each round with the next tool."""
    for first in range(rounds):
        yield from (tools[(first + offset) % len(tools)] for offset in range(len(tools)))


def added_times(turns: dict[str, Callable[[], float]], rounds: int, unit: str) -> dict[str, float]:
    """Prints and returns the time that each tool adds to that of `bare`.

    A machine's speed drifts within seconds, so all copies stay loaded and alternate after a short turn.
    """
    times: dict[str, list[float]] = {tool: [] for tool in turns}
    for tool in interleaved(list(turns), rounds):
        times[tool].append(turns[tool]())
    added = {}
    for tool, own in times.items():
        overheads = [profiled - bare for profiled, bare in zip(own, times["bare"], strict=True)]
        low, added[tool], high = statistics.quantiles(overheads)
        print(
            f"  {tool:9}{statistics.median(own):.2f} {unit},"
            f" {added[tool]:.2f} added (quartiles {low:.2f} and {high:.2f})"
        )
    return added


def check_limit(what: str, value: float, limit: float) -> bool:
    print(f"{'ok    ' if value <= limit else 'MISSED'}  {what}: {value:.3f} (at most {limit:.3g})", flush=True)
    return value <= limit
