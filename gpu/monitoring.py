"""The checks and the benchmark of `gpuscope monitor`."""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from rig import LOG, WORKLOADS, Mismatch, Rig, expect, printed, run
from turns import RunningWorkload, check_limit, interleaved

MAX_HANG_S = 15
UNDISTURBED_S = 300
# The history is full after this long.
FILLED_S = 90
MAX_GROWTH_MB = 16
MAX_RATIO = 1.02
# The seconds of each case, and its copies on each side. The launch-bound cases come first, as tracing kernels makes all
# later launches of a process slower. A copy of the last case takes 12 GB of GPU memory.
OVERHEAD_CASES = {"decode": (30, 4), "graphs-slow": (30, 4), "graphs-fixed": (10, 4), "clean": (12, 2)}
SIDES = ("bare", "monitor")
# The monitor records every launch until it has confirmed a loop, which takes at most 10 s of steps.
CONFIRMING_S = 12


def monitor(rig: Rig, name: str) -> tuple[list[str], Path]:
    """The command prefix that monitors a program, and the empty folder of its dumps."""
    folder = rig.folder / f"monitor-{name}"
    shutil.rmtree(folder, ignore_errors=True)
    return [rig.gpuscope, "monitor", "-o", str(folder)], folder


def guilty_line(workload: str, fault: str) -> str:
    lines = (WORKLOADS / workload).read_text().splitlines()
    return f"{workload}:{next(number for number, line in enumerate(lines, 1) if line.endswith(f'guilty: {fault}'))}"


def slow_steps(rig: Rig, kind: str, causes: list[str]) -> str:
    """Each cause is a pattern that the account of one dump must match."""
    prefix, folder = monitor(rig, kind)
    run(prefix + rig.workload("monitored.py", "planted", kind))
    dumps = rig.diagnosis(folder.name)["monitor"]["dumps"]
    accounts = [" ".join(dump["account"]) for dump in dumps if dump["reason"] == "slow-step"]
    for cause in causes:
        if not any(re.search(cause, account) for account in accounts):
            raise Mismatch(f"no dump has {cause!r}: {accounts}")
    return " | ".join(accounts)


def slow_steps_on_a_busy_gpu(rig: Rig) -> str:
    host = f"A host stall.*{guilty_line('monitored.py', 'host')}"
    return slow_steps(rig, "gpu-bound", [host, "A longer kernel: [^.]*spin_kernel"])


def slow_steps_of_launches(rig: Rig) -> str:
    return slow_steps(rig, "launch-bound", ["A host stall", "The GPU took longer", "A longer kernel: [^.]*spin_kernel"])


def slow_steps_of_a_graph(rig: Rig) -> str:
    return slow_steps(rig, "graph", ["A graph took longer", "A longer kernel: [^.]*index"])


def skipped_collective(rig: Rig) -> str:
    prefix, folder = monitor(rig, "hang")
    command = [*prefix, "--session-new", f"hang-{os.getpid()}", *rig.workload("two_ranks.py", "100", "30")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            stall = float(
                printed(next((line for line in process.stdout or [] if "skipped_at" in line), ""), "skipped_at")
            )
            while not list(folder.glob("*-hang.gsrep")) and time.monotonic() < stall + 2 * MAX_HANG_S:
                time.sleep(0.1)
            seconds = time.monotonic() - stall
        finally:
            run([rig.gpuscope, "shutdown", "--session", f"hang-{os.getpid()}", "--kill", "sigkill"], expect=None)
    LOG.info("%s", run([rig.gpuscope, "analyze", folder]).stdout)
    hang = rig.diagnosis(folder.name)["monitor"]["hang"]
    named = [(own["rank"], f"{Path(own['source']['file']).name}:{own['source']['line']}") for own in hang["suspects"]]
    expect("the suspects", named, [(1, guilty_line("two_ranks.py", "skipped"))])
    for rank in hang["processes"]:
        unfinished = [stream["first_unfinished"] or "" for stream in rank["streams"] if stream["candidates"] == 1]
        expect(f"whether rank {rank['rank']} waits in a collective", any("nccl" in name for name in unfinished), True)
        main = rank["threads"][0]
        expect(
            "whether the main thread has both stacks", (len(main["python"]) > 1, len(main["native"]) > 5), (True, True)
        )
    expect(f"whether {seconds:.1f} s is in time", seconds <= MAX_HANG_S, True)
    return f"after {seconds:.1f} s: {hang['suspects'][0]['message']}"


class Usage(NamedTuple):
    """What a process holds at one moment, and the CPU time that it has used."""

    time_s: float
    memory_mb: float
    cpu_s: float


def usage(pid: int) -> Usage:
    """Memory includes the files that hold the monitor's history."""
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    memory = int(fields[21]) * os.sysconf("SC_PAGE_SIZE")
    for file in Path(f"/proc/{pid}/fd").iterdir():
        try:
            memory += file.stat().st_size if "gpuscope-history" in os.readlink(file) else 0
        except FileNotFoundError:
            continue
    return Usage(time.monotonic(), memory / 1e6, (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK"))


def undisturbed(rig: Rig) -> str:
    prefix, folder = monitor(rig, "undisturbed")
    command = prefix + rig.workload("monitored.py", "undisturbed", str(UNDISTURBED_S))
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        pids = {"program": int(printed(next(iter(process.stdout or [])), "pid")), "gpuscope": process.pid}
        time.sleep(FILLED_S)
        samples = []
        for _ in range((UNDISTURBED_S - FILLED_S) // 10):
            samples.append({name: usage(pid) for name, pid in pids.items()})
            time.sleep(10)
        output = process.communicate()[0]
    kernels, results, is_flat = int(printed(output, "graph_kernels")), [], True
    for name in pids:
        own = [sample[name] for sample in samples]
        halves = own[: len(own) // 2], own[len(own) // 2 :]
        memory = [statistics.median(one.memory_mb for one in half) for half in halves]
        cores = [(half[-1].cpu_s - half[0].cpu_s) / (half[-1].time_s - half[0].time_s) for half in halves]
        results.append(f"{name}: {memory[0]:.0f} then {memory[1]:.0f} MB, {cores[0]:.3f} then {cores[1]:.3f} cores")
        is_flat &= memory[1] - memory[0] <= MAX_GROWTH_MB and cores[1] <= 1.25 * cores[0]
    files = {file.name.split(f"-{process.pid}-")[-1]: file.stat().st_size for file in folder.iterdir()}
    steps = f"{printed(output, 'steps')} steps, {printed(output, 'slow_steps')} slow by the program's clock"
    result = f"{steps}, {kernels:,} graph kernels; {'; '.join(results)}; files {files}"
    expect(f"the files of {result}", list(files), ["summary.gsrep"])
    expect(f"whether all is flat over 100 million kernels, with {result}", is_flat and kernels >= 10**8, True)
    return result


def step_ratio(copies: dict[str, RunningWorkload], case: str, seconds: float, phase: str) -> float:
    """Has the copies take turns for some seconds, and returns the median ratio of a monitored step to a bare one."""
    times: dict[str, list[float]] = {name: [] for name in copies}
    end = time.monotonic() + seconds
    for turn, name in enumerate(interleaved(list(copies), 10**6)):
        if turn % len(copies) == 0 and time.monotonic() > end:
            break
        times[name].append(copies[name].decode_tokens(case))
    bare, ours = (
        [statistics.median(turns) for turns in zip(*(times[name] for name in times if tool in name), strict=True)]
        for tool in SIDES
    )
    ratios: list[float] = [monitored / plain for monitored, plain in zip(ours, bare, strict=True)]
    low, middle, high = statistics.quantiles(ratios)
    print(
        f"  {case}, {phase}: {statistics.median(bare):.3f} ms bare; {len(ratios)} rounds,"
        f" ratio {middle:.3f} (quartiles {low:.3f} and {high:.3f})"
    )
    print("   ", {name: round(statistics.median(own), 3) for name, own in times.items()})
    return middle


def monitor_overhead(rig: Rig, args: argparse.Namespace) -> list[bool]:
    """Copies of a program differ by a few percent, so each side has several. The limit is for a confirmed loop."""
    cases = {case: sizes for case, sizes in OVERHEAD_CASES.items() if case in args.monitor_cases}
    copies = {
        f"{tool} {number}": RunningWorkload(rig, tool, rig.workload("monitored.py", "on-demand"))
        for number in range(max(count for _, count in cases.values()))
        for tool in SIDES
    }
    for copy in copies.values():
        copy.await_line("ready")
    results = []
    for case, (seconds, count) in cases.items():
        for name in list(copies)[count * len(SIDES) :]:
            LOG.info("%s", copies.pop(name).finish().output)
        for copy in copies.values():
            print(case, file=copy.process.stdin, flush=True)
        for copy in copies.values():
            copy.await_line("token_ms")
        step_ratio(copies, case, CONFIRMING_S, "at the start")
        ratio = step_ratio(copies, case, seconds, "once confirmed")
        results.append(check_limit(f"{case}: a step under monitor, relative to bare", ratio, MAX_RATIO))
    for copy in copies.values():
        LOG.info("%s", copy.finish().output)
    return results


CHECKS: list[Callable[[Rig], str]] = [
    slow_steps_on_a_busy_gpu,
    slow_steps_of_launches,
    slow_steps_of_a_graph,
    skipped_collective,
    undisturbed,
]
