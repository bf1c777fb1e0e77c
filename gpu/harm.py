"""Checks that a program runs under gpuscope as it does without: across capture windows, with peers, and with ranks."""

import os
import re
import sqlite3
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from counters import BLOCKS, FEW_PASSES, names
from rig import Rig, expect, run
from timelines import KERNELS, RANGES, expect_launch_calls, one

PASSES = "profiler__replayer_passes"
# How often windows.cu uses a set of objects in each of its windows.
USES = (3, 5)
# The window of --delay and --duration, in seconds from the launch. It has room for the start of CUDA.
DELAY, DURATION = 12, 8


def drive_windows(command: list[str], at_edge: Callable[[str], None]) -> None:
    """Runs windows.cu, and lets it go on from each edge of a window once `at_edge` has returned."""
    limited = ["timeout", "-s", "KILL", "120", *command]
    with subprocess.Popen(
        limited, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, bufsize=1
    ) as program:
        assert program.stdin and program.stdout
        lines = []
        for line in program.stdout:
            lines.append(line.strip())
            if lines[-1] in ("open", "close"):
                at_edge(lines[-1])
                print(file=program.stdin)
    expect(f"the output of {command}", (lines, program.returncode), (["open", "close"] * 2 + ["ok"], 0))


def expect_uses(db: sqlite3.Connection, what: str, mode: str, uses: int) -> None:
    kernels = dict(db.execute(f"SELECT value, count(*) FROM {KERNELS} WHERE end > start GROUP BY 1"))
    in_graphs = {"_Z8in_graphPi": 6 * uses} if mode == "node" else {}
    expect(f"{what}: kernels", kernels, {"_Z6directPi": uses, **in_graphs})
    if mode == "graph":
        graphs = one(db, "SELECT count(*) FROM CUPTI_ACTIVITY_KIND_GRAPH_TRACE WHERE end > start")
        expect(f"{what}: graph launches", graphs, (3 * uses,))
    expect_launch_calls(db)
    for column, table in [("streamId", "STREAM"), ("contextId", "CONTEXT_INFO")]:
        unknown = (
            f"SELECT count(*) FROM {KERNELS} WHERE {column} NOT IN (SELECT {column} FROM TARGET_INFO_CUDA_{table})"
        )
        expect(f"{what}: kernels with an unknown {column}", one(db, unknown), (0,))


def check_window(rig: Rig, opener: str, mode: str) -> None:
    name, program = f"window_{opener}_{mode}", rig.workload("windows.cu")
    trace, session = ["--cuda-graph-trace", mode], ["--session", f"{name}-{os.getpid()}"]
    edges: list[str] = []
    start = time.monotonic()

    def follow_clock(edge: str) -> None:
        edges.append(edge)
        if len(edges) <= 2:
            time.sleep(max(0, start + DELAY + 1 + (edge == "close") * DURATION - time.monotonic()))

    def send_command(edge: str) -> None:
        edges.append(edge)
        output = ["-f", "true", "-o", str(rig.folder / f"{name}{edges.count('open')}")]
        run([rig.gpuscope, "start", *session, *output] if edge == "open" else [rig.gpuscope, "stop", *session])

    if opener == "start":
        drive_windows([rig.gpuscope, "launch", *session, *trace, *program], send_command)
        reports = {f"{name}{number}": uses for number, uses in enumerate(USES, 1)}
    elif opener == "delay":
        flags = ["--delay", str(DELAY), "--duration", str(DURATION), "--kill", "none"]
        drive_windows(rig.ours(name, *trace, *flags) + program, follow_clock)
        reports = {name: USES[0]}
    else:
        flags = ["-c", opener, "--capture-range-end", "repeat", *(["-p", "window"] if opener == "nvtx" else [])]
        drive_windows(rig.ours(name, *trace, *flags) + program, edges.append)
        reports = {name: sum(USES)}
    for report, uses in reports.items():
        expect_uses(rig.open(f"{report}.gsrep"), report, mode, uses)


def windows_and_graphs(rig: Rig) -> str:
    rig.workload("windows.cu")
    openers, modes = ["cudaProfilerApi", "nvtx", "delay", "start"], ["node", "graph"]
    with ThreadPoolExecutor(len(openers)) as pool:
        for check in [pool.submit(check_window, rig, opener, mode) for opener in openers for mode in modes]:
            check.result()
    flags = ["-c", "cudaProfilerApi", "--capture-range-end", "stop", "--cuda-graph-trace", "graph"]
    output = run(rig.ours("graph_window", *flags) + rig.workload("graph_window.py")).stdout
    graphs = one(rig.open("graph_window.gsrep"), "SELECT count(*) FROM CUPTI_ACTIVITY_KIND_GRAPH_TRACE")
    expect("graph launches in the window of graph_window.py", graphs, (180,))
    return f"4 ways to open a window, in both graph modes; µs a replay of graph_window.py: {' '.join(output.split())}"


def replay_hazards(rig: Rig) -> str:
    once = 0
    for mode, count in [("host", 13), ("ipc", 3), ("graph", 4)]:
        done = run(rig.our_counters("hazards", *FEW_PASSES) + rig.workload("hazards.cu", mode))
        expect(f"{mode}: output, and the warning", (done.stdout, "ran just once" in done.stderr), ("ok\n", True))
        launches = rig.launches("hazards.gsrep")
        expect(f"{mode}: launches", len([name for name in names(launches) if name != "once_pageable"]), count)
        for name, launch in zip(names(launches), launches, strict=True):
            expect(
                f"{name}: one pass, and blocks",
                (launch[PASSES] == "1", launch[BLOCKS]),
                (name.startswith("once_"), "1"),
            )
            once += name.startswith("once_")
    return f"{once} launches on the memory of others ran once, and no write was lost; the others were replayed"


def waiting_kernels(rig: Rig) -> str:
    done = run(rig.our_counters("waits", *FEW_PASSES) + rig.workload("hazards.cu", "wait"))
    expect("output, and the warning", (done.stdout, "may be waiting for it" in done.stderr), ("ok\n", True))
    expect("launches", names(rig.launches("waits.gsrep")), ["replayed"] * 2)
    explain = rig.explain("waits")
    done = run(explain + rig.workload("hazards.cu", "loop"))
    expect("the output under explain", done.stdout.splitlines()[0], "ok")
    return "a kernel that waits for the host or a later launch hangs neither kernels nor explain"


def rank_outputs(rig: Rig, tool: list[str], steps: str) -> list[str]:
    output = run(["timeout", "-s", "KILL", "90", *tool, *rig.workload("two_ranks.py", steps)]).stdout
    # The two ranks print at the same moment.
    results = sorted(re.findall(r"rank \d output [\d.]+", output))
    expect("ranks that printed", len(results), 2)
    return results


def two_ranks(rig: Rig) -> str:
    bare = rank_outputs(rig, [], "10")
    expect("the output under profile", rank_outputs(rig, rig.ours("ranks"), "10"), bare)
    rank_outputs(rig, rig.theirs("ranks"), "10")
    sql = f"SELECT coalesce(text, value), eventType FROM {RANGES} WHERE eventType IN (34, 59, 60)"
    ours, theirs = (rig.open(f"ranks.{extension}") for extension in ("gsrep", "nsys-rep"))
    ranges = Counter(ours.execute(sql))
    expect("NVTX ranges beside nsys's", ranges, Counter(theirs.execute(sql)))
    set_up = f"FROM {RANGES} WHERE coalesce(text, value) LIKE 'ncclCommInit%'"
    seconds = [one(db, f"SELECT max(end - start) {set_up}")[0] / 1e9 for db in (ours, theirs)]
    expect(f"whether NCCL's set-up takes about as long in both: {seconds} s", seconds[0] < seconds[1] + 1, True)

    counters = rig.our_counters("rank_kernels", *FEW_PASSES, "-s", "40", "-c", "120")
    expect("the output under kernels", rank_outputs(rig, counters, "10"), bare)
    launches = rig.launches("rank_kernels.gsrep")
    expect("launches with their own counts", sum(each[BLOCKS] == each["launch__grid_size"] for each in launches), 120)
    replayed = sum(launch[PASSES] != "1" for launch in launches)
    return (
        f"{ranges.total()} NVTX ranges are nsys's; NCCL's set-up takes {seconds[0]:.2f} s ({seconds[1]:.2f} s there); "
        f"the output is unchanged under profile and kernels ({replayed} of 120 launches replayed)"
    )


CHECKS: list[Callable[[Rig], str]] = [windows_and_graphs, replay_hazards, waiting_kernels, two_ranks]
