"""The test harness of the GPU checks and the benchmark: it builds workloads, runs profilers and reads their reports."""

import argparse
import csv
import io
import json
import logging
import shlex
import sqlite3
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

LOG = logging.getLogger(__name__)
WORKLOADS = Path(__file__).resolve().with_name("workloads")
# The cheapest nsys settings that still give the tables of gpuscope's defaults.
NSYS_FLAGS = ["-t", "cuda,nvtx", "-s", "none", "--cpuctxsw", "none", "--cuda-graph-trace", "node"]
DECODE_WINDOW = ["-c", "cudaProfilerApi", "--capture-range-end", "stop"]
# With cuDNN's attention, decode.py prints a different checksum in each run, even with no profiler.
REPEATABLE = ["env", "TORCH_CUDNN_SDPA_DEPRIORITIZED=1"]

# One row of the raw page: the values of a kernel launch, by metric or column name.
Launch = dict[str, str]


class Mismatch(Exception):
    """A check found a value other than the expected one."""


def expect(what: str, got: object, wanted: object) -> None:
    if got != wanted:
        raise Mismatch(f"{what}: got {got}, expected {wanted}")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--gpuscope", default="gpuscope")
    parser.add_argument("--nsys", default="nsys")
    parser.add_argument("--ncu", default="ncu")
    parser.add_argument("--folder", type=Path, default=Path("target/gpu"), help="where programs and reports go")
    parser.add_argument("--verbose", action="store_true", help="print each command, its time and its messages")


def run(command: Sequence[str | Path], expect: int | None = 0) -> subprocess.CompletedProcess[str]:
    LOG.info("$ %s", shlex.join(map(str, command)))
    start = time.monotonic()
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=600, check=False)
    LOG.info("%s(%.1f s)", done.stderr[-4000:], time.monotonic() - start)
    if expect is not None and done.returncode != expect:
        raise RuntimeError(f"{command} exited with {done.returncode}:\n{done.stdout[-1000:]}{done.stderr[-2000:]}")
    return done


def printed(output: str, label: str) -> str:
    """The word that a workload printed after a label."""
    words = output.split()
    return words[words.index(label) + 1]


def has_no_loss(messages: str) -> bool:
    """Whether gpuscope's summary reports no loss. It says "no known loss" where perf events are forbidden."""
    return "nothing lost" in messages or "no known loss" in messages


class Rig:
    """The paths of gpuscope, nsys and ncu, and the folder for compiled workloads and reports."""

    def __init__(self, args: argparse.Namespace) -> None:
        logging.basicConfig(format="%(message)s", level=logging.INFO if args.verbose else logging.WARNING)
        self.gpuscope: str = args.gpuscope
        self.nsys: str = args.nsys
        self.ncu: str = args.ncu
        self.folder: Path = args.folder.resolve()
        self.folder.mkdir(parents=True, exist_ok=True)

    def workload(self, name: str, *arguments: str) -> list[str]:
        """The command that runs a workload, which is compiled first if it is out of date."""
        source = WORKLOADS / name
        if source.suffix == ".py":
            return [sys.executable, str(source), *arguments]
        program = self.folder / source.stem
        if not program.exists() or program.stat().st_mtime < source.stat().st_mtime:
            run(["nvcc", "-O3", "-lineinfo", "-arch=native", source, "-o", program, "-lcuda"])
        return [str(program), *arguments]

    def ours(self, name: str, *flags: str) -> list[str]:
        """The command prefix that records a timeline with gpuscope."""
        return [self.gpuscope, "profile", "-f", "true", "-o", str(self.folder / name), *flags]

    def theirs(self, name: str, *flags: str) -> list[str]:
        """The command prefix that records a timeline with nsys."""
        return [self.nsys, "profile", "-f", "true", "-o", str(self.folder / name), *NSYS_FLAGS, *flags]

    def explain(self, name: str, *flags: str) -> list[str]:
        """The command prefix that runs `gpuscope explain`."""
        return [self.gpuscope, "explain", "-f", "true", "-o", str(self.folder / name), *flags]

    def diagnosis(self, report: str, *flags: str) -> dict[str, Any]:
        """The JSON of `gpuscope analyze`."""
        return dict(json.loads(run([self.gpuscope, "analyze", *flags, "-f", "json", self.folder / report]).stdout))

    def open(self, report: str) -> sqlite3.Connection:
        """Opens a report of either tool through that tool's own SQLite export."""
        tool = self.gpuscope if report.endswith(".gsrep") else self.nsys
        export = self.folder / f"{report}.sqlite"
        run([tool, "export", "-t", "sqlite", "-f", "true", "-o", export, self.folder / report])
        return sqlite3.connect(export)

    def our_counters(self, name: str, *flags: str) -> list[str]:
        """The command prefix that collects counters with gpuscope."""
        return [self.gpuscope, "kernels", "-f", "-o", str(self.folder / name), *flags]

    def their_counters(self, name: str, *flags: str) -> list[str]:
        """The command prefix that collects counters with ncu."""
        return [self.ncu, "--clock-control", "none", "-f", "-o", str(self.folder / name), *flags]

    def page(self, report: str, *flags: str) -> list[dict[str, str]]:
        """A page of a report of either tool, as that tool prints it."""
        tool = [self.gpuscope, "kernels"] if report.endswith(".gsrep") else [self.ncu]
        text = run([*tool, "-i", self.folder / report, "--csv", "--print-units", "base", *flags]).stdout
        return list(csv.DictReader(io.StringIO(text), restval=""))

    def launches(self, report: str) -> list[Launch]:
        # The first row has the units.
        return self.page(report, "--page", "raw")[1:]
