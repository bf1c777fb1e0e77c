"""Checks under heavy load and crashes: the program is unaffected, and the report is complete or states its loss."""

import contextlib
import importlib.util
from collections.abc import Callable

from monitoring import monitor
from rig import DECODE_WINDOW, Rig, expect, has_no_loss, printed, run
from timelines import KERNELS

LAUNCHES = 10_000
# This is about one byte for each kernel of `graph_flood`.
MAX_GROWTH_MB = 32


def timed_kernels(rig: Rig, name: str = "") -> int:
    sql = f"SELECT count(*) FROM {KERNELS} WHERE end > start AND value LIKE '%{name}%'"
    return int(run([rig.gpuscope, "query", "-f", "csv", sql, rig.folder / "stress.gsrep"]).stdout.split()[-1])


def recorded(rig: Rig, flags: list[str], command: list[str]) -> tuple[int, bool]:
    """Returns the number of kernels with valid times, and whether the report claims to be complete."""
    bare, traced = run(command, expect=None), run(rig.ours("stress", *flags) + command, expect=None)
    expect(
        f"the exit code and output of {command[1:]}", (traced.returncode, traced.stdout), (bare.returncode, bare.stdout)
    )
    return timed_kernels(rig), has_no_loss(traced.stderr)


def many_launchers(rig: Rig) -> str:
    for mode, launchers in [("threads", 16), ("processes", 8), ("fork", 2), ("_exit", 1)]:
        expect(mode, recorded(rig, [], rig.workload("stress.cu", mode)), (launchers * LAUNCHES, True))
    return "16 threads, 8 processes, fork after CUDA has started, and _exit"


def bad_endings(rig: Rig) -> str:
    kept = {mode: recorded(rig, [], rig.workload("stress.cu", mode)) for mode in ("abort", "assert")}
    silent = [mode for mode, (kernels, is_complete) in kept.items() if is_complete and kernels < LAUNCHES]
    expect("crashes that lose kernels without reporting it", silent, [])
    return f"kernels kept, and whether the report claims to be complete: {kept}"


def graph_flood(rig: Rig) -> str:
    """GPU memory use is measured for the whole device, so no other program may use the GPU."""
    done = run(rig.ours("stress") + rig.workload("features.cu", "graphs", "30000"))
    expect("the kernels that ran, as the program counts them", int(printed(done.stdout, "nodes_run")), 30_000_000)
    kernels = timed_kernels(rig)
    is_complete = has_no_loss(done.stderr)
    expect(f"the claim of no loss, with {kernels:,} of 30 million kernels", is_complete, kernels == 30_000_000)
    growth = {
        side: int(printed(done.stdout, f"late_{side}_mb")) - int(printed(done.stdout, f"early_{side}_mb"))
        for side in ("host", "gpu")
    }
    expect(f"whether memory is flat, growing by {growth} MiB", max(growth.values()) <= MAX_GROWTH_MB, True)
    return f"{kernels:,} graph kernels; after the first tenth, memory grew by {growth} MiB"


def launches_after_a_graph(rig: Rig) -> str:
    """CUPTI 13.0 to 13.3 leak 32 bytes at each such launch. What they keep for the graph's nodes must stay as it is."""
    program = rig.workload("graph_then_launches.cu")
    tools = [
        [rig.gpuscope, "launch"],
        monitor(rig, "launches")[0],
        rig.our_counters("nodes", "-k", "node"),
        rig.explain("nodes"),
    ]
    growth = {tool[1]: float(printed(run(tool + program).stdout, "bytes_per_launch")) for tool in tools}
    expect(f"whether {growth} bytes for each launch are none", max(growth.values()) < 1, True)
    columns = "dynamicSharedMemory, sharedMemoryExecuted, registersPerThread, localMemoryTotal, cacheConfig"
    nodes = []
    for tool, report in [(rig.ours, "nodes.gsrep"), (rig.theirs, "nodes.nsys-rep")]:
        run(tool("nodes") + program)
        with contextlib.closing(rig.open(report)) as export:
            sql = f"SELECT {columns} FROM {KERNELS} WHERE value LIKE '%node%' ORDER BY start"
            nodes.append(export.execute(sql).fetchall())
    expect("the graphs' kernels", nodes[0], nodes[1])
    expect(f"whether {nodes[0]} have several sizes of shared memory", len({node[1] for node in nodes[0]}) > 1, True)
    return f"the heap grows by {growth} bytes a launch; {len(nodes[0])} kernels of graphs are as in nsys"


def torch_profiler_inside(rig: Rig) -> str:
    for arguments in ([], ["first"]):
        command = rig.workload("profiler_inside.py", *arguments)
        bare, traced = run(command), run(rig.ours("stress") + command)
        expect("what torch.profiler saw", traced.stdout, bare.stdout)
        expect("whether it saw kernels, at the right times", "Xor" in bare.stdout and "False" not in bare.stdout, True)
        expect("our kernels", timed_kernels(rig, "Xor"), int(printed(bare.stdout, "xor_launches")))
        expect("our messages", ("uses CUPTI too" in traced.stderr, has_no_loss(traced.stderr)), (True, True))
        monitored = run(monitor(rig, "inside")[0] + command)
        expect("what torch.profiler saw under monitor", monitored.stdout, bare.stdout)
    return "torch.profiler sees the same events as without gpuscope, and the report has all kernels"


def frameworks(rig: Rig) -> str:
    names = ("jax", "cupy")
    present = [name for name in names if importlib.util.find_spec(name)]
    expect("whether JAX or CuPy is installed", bool(present), True)
    for name in present:
        kernels, is_complete = recorded(rig, DECODE_WINDOW, rig.workload("frameworks.py", name))
        expect(f"whether the {kernels} kernels of {name} are complete", is_complete and kernels > 25, True)
    return "; ".join(name if name in present else f"SKIPPED {name}, which is not installed" for name in names)


CHECKS: list[Callable[[Rig], str]] = [
    many_launchers,
    bad_endings,
    graph_flood,
    launches_after_a_graph,
    torch_profiler_inside,
    frameworks,
]
