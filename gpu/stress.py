"""Under strain and at bad endings, a program behaves as without us, and the report is whole or says what is missing."""

import importlib.util
from collections.abc import Callable

from rig import DECODE_WINDOW, Rig, expect, printed, run
from timelines import KERNELS

LAUNCHES = 10_000
# That is about a byte for each kernel.
MOST_GROWTH_MB = 32


def timed_kernels(rig: Rig, name: str = "") -> int:
    sql = f"SELECT count(*) FROM {KERNELS} WHERE end > start AND value LIKE '%{name}%'"
    return int(run([rig.gpuscope, "query", "-f", "csv", sql, rig.folder / "stress.gsrep"]).stdout.split()[-1])


def recorded(rig: Rig, flags: list[str], command: list[str]) -> tuple[int, bool]:
    """The kernels with valid times, and whether the report claims to be whole."""
    bare, traced = run(command, expect=None), run(rig.ours("stress", *flags) + command, expect=None)
    expect(f"the end of {command[1:]}", (traced.returncode, traced.stdout), (bare.returncode, bare.stdout))
    return timed_kernels(rig), "nothing lost" in traced.stderr


def many_launchers(rig: Rig) -> str:
    for mode, launchers in [("threads", 16), ("processes", 8), ("fork", 2), ("_exit", 1)]:
        expect(mode, recorded(rig, [], rig.workload("stress.cu", mode)), (launchers * LAUNCHES, True))
    return "16 threads, 8 processes, fork after CUDA has started, and _exit"


def bad_endings(rig: Rig) -> str:
    kept = {mode: recorded(rig, [], rig.workload("stress.cu", mode)) for mode in ("abort", "assert")}
    silent = [mode for mode, (kernels, is_whole) in kept.items() if is_whole and kernels < LAUNCHES]
    expect("endings that lose kernels without a word", silent, [])
    return f"kernels kept, and whether that is all: {kept}"


def graph_flood(rig: Rig) -> str:
    """The GPU's memory in use is that of all its programs, so no other may run."""
    done = run(rig.ours("stress") + rig.workload("features.cu", "graphs", "30000"))
    expect("the kernels that ran, as the program counts them", int(printed(done.stdout, "nodes_run")), 30_000_000)
    kernels, is_whole = timed_kernels(rig), "nothing lost" in done.stderr
    expect(f"whether {kernels:,} of 30 million kernels are called all", is_whole, kernels == 30_000_000)
    growth = {
        place: int(printed(done.stdout, f"late_{place}_mb")) - int(printed(done.stdout, f"early_{place}_mb"))
        for place in ("host", "gpu")
    }
    expect(f"whether memory is flat, growing by {growth} MiB", max(growth.values()) <= MOST_GROWTH_MB, True)
    return f"{kernels:,} graph kernels; after the first tenth, memory grew by {growth} MiB"


def torch_profiler_inside(rig: Rig) -> str:
    for arguments in ([], ["first"]):
        command = rig.workload("profiler_inside.py", *arguments)
        bare, traced = run(command), run(rig.ours("stress") + command)
        expect("what torch.profiler saw", traced.stdout, bare.stdout)
        expect("whether it saw kernels, at the right times", "Xor" in bare.stdout and "False" not in bare.stdout, True)
        expect("our kernels", timed_kernels(rig, "Xor"), int(printed(bare.stdout, "xor_launches")))
        expect("our messages", ("uses CUPTI too" in traced.stderr, "nothing lost" in traced.stderr), (True, True))
    return "it sees the same as without us, and we have all kernels"


def frameworks(rig: Rig) -> str:
    present = [name for name in ("jax", "cupy") if importlib.util.find_spec(name)]
    expect("whether JAX or CuPy is installed", bool(present), True)
    for name in present:
        kernels, is_whole = recorded(rig, DECODE_WINDOW, rig.workload("frameworks.py", name))
        expect(f"whether {kernels} kernels of {name} are all", is_whole and kernels > 25, True)
    return " and ".join(present)


CHECKS: list[Callable[[Rig], str]] = [many_launchers, bad_endings, graph_flood, torch_profiler_inside, frameworks]
