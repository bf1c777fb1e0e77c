"""Checks of `gpuscope profile`, against known truth and against nsys."""

import csv
import io
import os
import re
import signal
import sqlite3
import statistics
import subprocess
import time
from collections import Counter, defaultdict
from collections.abc import Callable

from rig import DECODE_WINDOW, WORKLOADS, Mismatch, Rig, expect, has_no_loss, run

KERNELS = "CUPTI_ACTIVITY_KIND_KERNEL k JOIN StringIds s ON s.id = k.mangledName"
COPIES = "CUPTI_ACTIVITY_KIND_MEMCPY"
CALLS = "CUPTI_ACTIVITY_KIND_RUNTIME r JOIN StringIds n ON n.id = r.nameId"
RANGES = "NVTX_EVENTS LEFT JOIN StringIds s ON s.id = textId"
PAGE_FAULTS = ["--cuda-um-cpu-page-faults", "true", "--cuda-um-gpu-page-faults", "true"]


def one(db: sqlite3.Connection, sql: str) -> tuple[int, ...]:
    """The first row of a query."""
    return tuple(db.execute(sql).fetchone())


def expect_same_rows(ours: sqlite3.Connection, theirs: sqlite3.Connection, queries: list[str]) -> None:
    differences = []
    for sql in queries:
        got, wanted = Counter(ours.execute(sql)), Counter(theirs.execute(sql))
        if got != wanted or not wanted:
            differences.append(f"\n{sql}\n  only ours: {dict(got - wanted)}\n  only nsys's: {dict(wanted - got)}")
    if differences:
        raise Mismatch("".join(differences))


def expect_launch_calls(db: sqlite3.Connection) -> None:
    sql = f"SELECT count(*) FROM {KERNELS} WHERE correlationId NOT IN (SELECT correlationId FROM {CALLS})"
    expect("kernels without their launch call", one(db, sql), (0,))


def record_both(rig: Rig, name: str, flags: list[str], command: list[str]) -> list[sqlite3.Connection]:
    expect("all recorded", has_no_loss(run(rig.ours(name, *flags) + command).stderr), True)
    run(rig.theirs(name, "--trace-fork-before-exec", "true", *flags) + command)
    return [rig.open(f"{name}.gsrep"), rig.open(f"{name}.nsys-rep")]


def expect_nsys_stats_to_agree(rig: Rig, name: str) -> int:
    """Compares `nsys stats` on the SQLite export with `gpuscope stats`. Returns how many reports had rows."""

    def cells(output: str) -> list[list[str]]:
        # nsys does not escape quotes, so both outputs lose them, and are split at the commas inside them too.
        rows = csv.reader(io.StringIO(output.replace('"', "")))
        return [sorted(row) for row in rows if len(row) > 1]

    listing = run([rig.nsys, "stats", "--help-reports"], expect=None).stdout
    compared = 0
    for report in re.findall(r"^\s+((?:cuda|nvtx)_\w+)", listing, re.MULTILINE):
        flags = ["stats", "-q", "-r", report, "-f", "csv"]
        wanted = cells(run([rig.nsys, *flags, rig.folder / f"{name}.gsrep.sqlite"]).stdout)
        got = cells(run([rig.gpuscope, *flags, "--raw-text", rig.folder / f"{name}.gsrep"]).stdout)
        if len(wanted) > 1:
            expect(f"{report}: rows that differ", [row for row in got if row not in wanted][:2], [])
            expect(f"{report}: rows", len(got), len(wanted))
            compared += 1
    return compared


def doctor(rig: Rig) -> str:
    return "\n" + run([rig.gpuscope, "doctor"]).stdout


def timeline(rig: Rig) -> str:
    ours, theirs = record_both(rig, "timeline", PAGE_FAULTS, rig.workload("timeline.cu"))
    expect("kernels and processes", one(ours, f"SELECT count(*), count(DISTINCT globalPid) FROM {KERNELS}"), (118, 2))
    same_process = "r.globalTid >> 24 = k.globalPid >> 24 AND r.correlationId = k.correlationId"
    expect_same_rows(
        ours,
        theirs,
        [
            f"""SELECT s.value, deviceId, contextId, streamId, gridX, blockX, registersPerThread, staticSharedMemory,
                localMemoryTotal, sharedMemoryExecuted, launchType, cacheConfig, graphNodeId FROM {KERNELS}""",
            f"SELECT s.value, n.value, r.start < k.start FROM {KERNELS} JOIN {CALLS} WHERE {same_process}",
            f"SELECT copyKind, srcKind, dstKind, bytes, streamId FROM {COPIES} WHERE copyKind < 11",
            f"SELECT DISTINCT copyKind, srcKind, dstKind, migrationCause FROM {COPIES} WHERE copyKind >= 11",
            f"SELECT sum(bytes) FROM {COPIES} WHERE copyKind = 11",
            f"""SELECT n.value, contextId, streamId, k.start >= r.start AND k.end <= r.end
                FROM CUPTI_ACTIVITY_KIND_SYNCHRONIZATION k JOIN {CALLS} WHERE {same_process} AND syncType < 4""",
            "SELECT bytes, value, memKind, streamId FROM CUPTI_ACTIVITY_KIND_MEMSET",
            f"SELECT n.value FROM {CALLS} WHERE n.value LIKE 'cuda%'",
            f"SELECT coalesce(text, value), eventType, domainId, globalTid = endGlobalTid FROM {RANGES}",
            "SELECT graphNodeId, originalGraphNodeId FROM CUDA_GRAPH_NODE_EVENTS",
            "SELECT DISTINCT value FROM CUDA_UM_CPU_PAGE_FAULT_EVENTS JOIN StringIds ON id = CpuInstruction",
            "SELECT DISTINCT deviceId, numberOfPageFaults > 0 FROM CUDA_UM_GPU_PAGE_FAULT_EVENTS",
            """SELECT id, name, busLocation, uuid, l2CacheSize, totalMemory, memoryBandwidth, clockRate, smCount,
               maxShmemPerBlockOptin, maxWarpsPerSm, maxBlocksPerSm, computeMajor FROM TARGET_INFO_GPU""",
        ],
    )
    return f"118 kernels in 2 processes; nsys stats agrees on {expect_nsys_stats_to_agree(rig, 'timeline')} reports"


def whole_graphs(rig: Rig) -> str:
    run(rig.ours("graphs", "--cuda-graph-trace", "graph") + rig.workload("timeline.cu"))
    db = rig.open("graphs.gsrep")
    expect("kernels outside graphs", one(db, f"SELECT count(*) FROM {KERNELS}"), (58,))
    expect("graph launches", one(db, "SELECT count(*) FROM CUPTI_ACTIVITY_KIND_GRAPH_TRACE WHERE end > start"), (20,))
    return "20 graph launches and 58 other kernels"


def features(rig: Rig) -> str:
    flags = ["--cuda-memory-usage", "true", "--cuda-event-trace", "true"]
    ours, theirs = record_both(rig, "features", flags, rig.workload("features.cu", "all"))
    expect_same_rows(
        ours,
        theirs,
        [
            f"SELECT value, contextId, greenContextId > 0, dynamicSharedMemory FROM {KERNELS}",
            "SELECT contextId, parentContextId, isGreenContext FROM TARGET_INFO_CUDA_CONTEXT_INFO",
            # nsys 2025.3 gives stream synchronizations the type of event synchronizations.
            "SELECT min(syncType, 2), deviceId, contextId FROM CUPTI_ACTIVITY_KIND_SYNCHRONIZATION WHERE syncType < 4",
            "SELECT streamId, eventId FROM CUPTI_ACTIVITY_KIND_CUDA_EVENT",
            """SELECT bytes, memKind, memoryOperationType FROM CUDA_GPU_MEMORY_USAGE_EVENTS
               WHERE bytes IN (12345, 23456)""",
            "SELECT text, eventType, category, color, doubleValue, int32Value FROM NVTX_EVENTS",
        ],
    )
    run(rig.ours("waits") + rig.workload("features.cu", "all"))
    waits = "SELECT syncType, contextId, streamId, min(eventId, 1000) = 1000 FROM CUPTI_ACTIVITY_KIND_SYNCHRONIZATION"
    expect(
        "synchronizations timed by gpuscope, against CUPTI's records",
        *(Counter(db.execute(waits)) for db in (rig.open("waits.gsrep"), ours)),
    )
    clusters = ours.execute(f"SELECT clusterX, clusterY, clusterZ FROM {KERNELS} WHERE value LIKE '%clustered%'")
    expect("clusters", set(clusters) - {(2, 1, 1)}, set())
    return "green context, cluster, events, allocations and NVTX payloads"


def all_apis(rig: Rig) -> str:
    run(rig.ours("all", "--cuda-trace-all-apis", "true") + rig.workload("features.cu", "all"))
    names = {name for (name,) in rig.open("all.gsrep").execute(f"SELECT n.value FROM {CALLS}")}
    expect("queries traced", any(name.startswith("cudaGetDeviceProperties") for name in names), True)
    return f"{len(names)} functions"


def range_ends_in_flight(rig: Rig) -> str:
    run(rig.ours("flight", "-c", "cudaProfilerApi") + rig.workload("features.cu", "in-flight"))
    db = rig.open("flight.gsrep")
    expect_launch_calls(db)
    count, shortest = one(db, f"SELECT count(*), min(end - start) FROM {KERNELS}")
    expect("kernels of 30 ms", (count, round(shortest / 1e6)), (10, 30))
    return "all 10 queued kernels have their times"


def program_killed(rig: Rig) -> str:
    run(rig.ours("killed") + rig.workload("launch_storm.cu", "100000", "kill"), expect=-signal.SIGKILL)
    expect("kernels", one(rig.open("killed.gsrep"), f"SELECT count(*) FROM {KERNELS} WHERE end > start"), (100_000,))
    return "100,000 kernels"


def recorder_killed(rig: Rig) -> str:
    losses = []
    for kernel_ms in ("0", "2", "20", "100"):
        command = rig.ours("group") + rig.workload("features.cu", "steady", kernel_ms)
        finished: list[float] = []
        with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as recorder:
            for line in recorder.stdout or []:
                finished.append(float(line))
                if finished[-1] - finished[0] > 2.9:
                    break
            killed = time.monotonic()
            os.killpg(recorder.pid, signal.SIGKILL)
        (kept,) = one(rig.open("group.gsrep"), f"SELECT count(*) FROM {KERNELS} WHERE end > start")
        losses.append(round(killed - finished[min(kept, len(finished) - 1)], 2))
    expect(f"seconds lost {losses} are at most 1", max(losses) <= 1, True)
    return f"seconds lost with a continuously busy GPU, for kernels of 0, 2, 20 and 100 ms: {losses}"


def workers(rig: Rig) -> str:
    expect("all recorded", has_no_loss(run(rig.ours("workers") + rig.workload("workers.py", "all")).stderr), True)
    sql = f"SELECT text, count(*) FROM NVTX_EVENTS JOIN {KERNELS} WHERE globalTid >> 24 = globalPid >> 24 GROUP BY 1"
    expect("kernels", dict(rig.open("workers.gsrep").execute(sql)), {"fork": 25, "spawn": 25, "shell": 25})
    return "fork, spawn and shell"


def decode(rig: Rig) -> str:
    command = rig.workload("decode.py", "16")
    run(rig.ours("decode", *DECODE_WINDOW) + command)
    run(rig.theirs("decode", *DECODE_WINDOW) + command)

    def durations(report: str) -> dict[str, list[int]]:
        db, by_name = rig.open(report), defaultdict(list)
        expect_launch_calls(db)
        for name, duration in db.execute(f"SELECT value, end - start FROM {KERNELS}"):
            by_name[name].append(duration)
        return by_name

    ours, theirs = durations("decode.gsrep"), durations("decode.nsys-rep")
    expect("counts", {name: len(times) for name, times in ours.items()}, {n: len(t) for n, t in theirs.items()})
    long = {name: median for name, times in theirs.items() if (median := statistics.median(times)) > 10_000}
    errors = {name: abs(statistics.median(ours[name]) / median - 1) for name, median in long.items()}
    expect("medians off by over 3%", {name: error for name, error in errors.items() if error > 0.03}, {})
    launches = sum(map(len, ours.values()))
    return f"{launches} launches of {len(ours)} kernels; {len(long)} medians within {max(errors.values()):.1%}"


def on_demand(rig: Rig) -> str:
    session = ["--session", f"check-{os.getpid()}"]
    command = [rig.gpuscope, "launch", *session, *rig.workload("decode_on_demand.py", "4")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as server:
        assert server.stdin and server.stdout
        requests, answers = server.stdin, server.stdout

        def decode_tokens() -> None:
            print(file=requests)
            expect("an answer", any(line.startswith("token_ms") for line in answers), True)

        for window in ("first", "second"):
            decode_tokens()
            run([rig.gpuscope, "start", *session, "-f", "true", "-o", rig.folder / window])
            decode_tokens()
            expect("all recorded", has_no_loss(run([rig.gpuscope, "stop", *session]).stderr), True)
    first, second = rig.open("first.gsrep"), rig.open("second.gsrep")
    streams = "SELECT streamId FROM TARGET_INFO_CUDA_STREAM"
    for db in (first, second):
        expect_launch_calls(db)
        expect(
            "kernels on unknown streams",
            one(db, f"SELECT count(*) FROM {KERNELS} WHERE streamId NOT IN ({streams})"),
            (0,),
        )
    expect_same_rows(first, second, [f"SELECT value FROM {KERNELS}", "SELECT name FROM TARGET_INFO_GPU"])
    return f"two windows of {one(first, f'SELECT count(*) FROM {KERNELS}')[0]} kernels each"


def python_lines(rig: Rig) -> str:
    run(rig.ours("lines", "--python-backtrace=cuda", "--cudabacktrace=kernel") + rig.workload("origins.py"))
    report = run([rig.gpuscope, "stats", "-f", "csv", "-r", "cuda_kern_origin_sum", rig.folder / "lines.gsrep"]).stdout
    source = (WORKLOADS / "origins.py").read_text().splitlines()
    for kernel in ("sin_kernel", "cos_kernel"):
        [line] = [number for number, text in enumerate(source, 1) if text.endswith(kernel)]
        origins = {row["Place"] for row in csv.DictReader(io.StringIO(report)) if kernel in row["Name"]}
        expect(f"the origin of {kernel}", origins, {f"{WORKLOADS / 'origins.py'}:{line}"})
    return "two PyTorch kernels have their lines"


CHECKS: list[Callable[[Rig], str]] = [
    doctor,
    timeline,
    whole_graphs,
    features,
    all_apis,
    range_ends_in_flight,
    program_killed,
    recorder_killed,
    workers,
    decode,
    on_demand,
    python_lines,
]
