"""Checks of the account of GPU memory, against PyTorch's own counts, the true sizes of tensors, and NVML."""

import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from findings import line_of, marked_line
from rig import Rig, expect, has_no_loss, printed, run

# The object `memory` in the JSON of `analyze`.
Memory = dict[str, Any]

MIB, GIB = 1 << 20, 1 << 30
MIN_NAMED_SHARE = 0.95
# The four layers of two_ranks.py.
RANK_PARAMETER_BYTES = 4 * (512 * 512 + 512) * 4
ALLOCATORS = {"native": "", "expandable": "expandable_segments:True", "async": "backend:cudaMallocAsync"}
# This holds all but 42 GiB of the GPU while it runs its arguments, so that a leak fills any GPU equally soon.
BALLAST = """
import cupy, subprocess, sys
ballast = cupy.cuda.Memory(cupy.cuda.runtime.memGetInfo()[0] - (42 << 30))
sys.exit(subprocess.call(sys.argv[1:]))
"""


def memory_of(rig: Rig, file: str) -> Memory:
    return dict(rig.diagnosis(file, "--each")["memory"])


def recorded(rig: Rig, commands: dict[str, list[str]]) -> dict[str, tuple[Memory, str]]:
    """Records some programs side by side, and returns the memory and the output of each."""

    def record(name: str) -> tuple[Memory, str]:
        output = run([*rig.ours(name, "--memory"), *commands[name]], expect=None)
        return memory_of(rig, f"{name}.gsrep"), output.stdout

    with ThreadPoolExecutor(len(commands)) as pool:
        return dict(zip(commands, pool.map(record, commands), strict=True))


def part(memory: Memory, name: str, key: str = "bytes") -> int:
    return int(next((own[key] for own in memory["peak"]["parts"] if own["part"] == name), 0))


def rules(memory: Memory) -> list[str]:
    return [finding["rule"] for finding in memory["findings"]]


def expect_peaks(name: str, memory: Memory, output: str) -> None:
    for key, label in [("peak_bytes", "allocated"), ("peak_reserved_bytes", "reserved")]:
        expect(f"the {label} peak of {name}", memory[key], int(printed(output, label)))


def expect_leak(name: str, memory: Memory, workload: str, bytes_per_step: int, mark: str = "leak") -> None:
    growth = [(line["bytes_per_step"], line_of(line)) for line in memory["growth"]]
    expect(f"the growth of {name}", growth, [(bytes_per_step, marked_line(workload, f"# guilty: {mark}"))])


def named_share(rig: Rig, name: str, memory: Memory) -> float:
    """The share of the most that NVML ever counted for the process that the parts at the peak give a name."""
    samples = rig.open(f"{name}.gsrep").execute(
        "SELECT max(used) FROM GPUSCOPE_MEMORY_SAMPLE WHERE pid = ?", [memory["pid"]]
    )
    share = float((memory["peak_in_use_bytes"] - part(memory, "unexplained")) / samples.fetchone()[0])
    expect(f"whether the named share of {name}, {share:.3f}, is in range", MIN_NAMED_SHARE <= share <= 1.01, True)
    return share


def memory_planted(rig: Rig) -> str:
    output = run(rig.explain("mem") + rig.workload("mem.py")).stdout
    (rig.folder / "mem.txt").write_text(output)
    memory = memory_of(rig, "mem.gsrep")
    expect_peaks("mem.py", memory, output)
    expect_leak("mem.py", memory, "mem.py", 256 * MIB)
    expect("the findings", rules(memory), ["memory-growth", "memory-temporary"])
    temporary, table = (marked_line("mem.py", f"# guilty: {mark}") for mark in ("temporary", "table"))
    holders = [(holder["bytes"], line_of(holder)) for holder in memory["peak"]["holders"][:2]]
    expect("the largest holders", holders, [(20 * GIB, temporary), (4 * GIB, table)])
    return f"the leak, the table and the temporary are named; the peak of {memory['peak_bytes']:,} B is PyTorch's"


def memory_exhausted(rig: Rig) -> str:
    done = run([sys.executable, "-c", BALLAST, *rig.explain("oom"), *rig.workload("mem.py", "oom")], expect=1)
    (rig.folder / "oom.txt").write_text(done.stdout + done.stderr)
    expect("whether PyTorch raised its error", "torch.OutOfMemoryError: CUDA out of memory" in done.stderr, True)
    expect("whether the report is whole", has_no_loss(done.stderr), True)
    expect("whether the diagnosis leads with it", done.stdout.startswith("Out of memory on GPU"), True)
    memory = memory_of(rig, "oom.gsrep")
    failure = memory["out_of_memory"]
    asked = f"Tried to allocate {failure['requested_bytes'] / MIB:.2f} MiB"
    expect(f"whether PyTorch says '{asked}'", asked in done.stderr, True)
    expect("the line of the largest holder", line_of(failure["holders"][0]), marked_line("mem.py", "# guilty: leak"))
    expect_leak("mem.py oom", memory, "mem.py", 256 * MIB)
    return f"the leak holds {failure['holders'][0]['bytes'] / GIB:.1f} GiB when a request fails"


def memory_parts(rig: Rig) -> str:
    results = recorded(rig, {"clean": rig.workload("memory_cases.py", "clean"), "ranks": rig.workload("two_ranks.py")})
    (clean, output), (ranks, _) = results.values()
    expect_peaks("clean", clean, output)
    expect("the findings of clean", rules(clean), [])
    sizes = [part(clean, "parameters"), part(clean, "gradients", "max_bytes"), part(clean, "optimizer_state")]
    truth = [int(printed(output, label)) for label in ("parameters", "parameters", "optimizer_state")]
    expect("the parameters, gradients and optimizer state of clean", sizes, truth)
    shares = [named_share(rig, "clean", clean)]
    expect("the number of other ranks", len(ranks["others"]), 1)
    for rank in [ranks, *ranks["others"]]:
        sizes = [part(rank, "parameters"), part(rank, "gradients", "max_bytes"), part(rank, "optimizer_state")]
        expect("the same of a rank", sizes, [RANK_PARAMETER_BYTES, RANK_PARAMETER_BYTES, 0])
        expect("whether NCCL has a part", any(own["name"] == "NCCL" for own in rank["peak"]["parts"]), True)
        shares.append(named_share(rig, "ranks", rank))
    return "tensors have their true sizes; named shares of clean and each rank: " + ", ".join(
        f"{it:.1%}" for it in shares
    )


def memory_allocators(rig: Rig) -> str:
    def case(name: str, *arguments: str) -> list[str]:
        return rig.workload("memory_cases.py", name, *arguments)

    commands = {
        name: ["env", f"PYTORCH_CUDA_ALLOC_CONF={config}", *case("leak")] for name, config in ALLOCATORS.items()
    }
    commands |= {name: case(name) for name in ("graph", "fragments", "cupy")}
    commands["history"] = case("leak", str(rig.folder))
    commands["jax"] = ["env", "XLA_PYTHON_CLIENT_PREALLOCATE=false", *case("jax")]
    commands["plain"] = rig.workload("leak.cu", "oom")
    results = recorded(rig, commands)
    memory = {name: own for name, (own, _) in results.items()}
    for name in [*ALLOCATORS, "graph", "fragments", "history"]:
        expect_peaks(name, *results[name])
    for name in ALLOCATORS:
        expect_leak(name, memory[name], "memory_cases.py", 8 * MIB)
        expect(
            f"the parameters of {name}", part(memory[name], "parameters"), int(printed(results[name][1], "parameters"))
        )
    expect_leak("the program's own snapshot", memory_of(rig, "leak.pickle"), "memory_cases.py", 8 * MIB)
    expect("the peak in its own trace", memory_of(rig, "leak.json")["peak_bytes"], memory["history"]["peak_bytes"])
    expect("whether the graph has a pool", part(memory["graph"], "graph_pools") > 0, True)
    expect("the findings of fragments", rules(memory["fragments"]), ["memory-fragmentation"])
    expect_leak("CuPy", memory["cupy"], "memory_cases.py", 8 * MIB, "cupy")
    expect("the library of JAX's memory", "xla" in memory["jax"]["peak"]["holders"][0]["library"], True)
    plain = [(line["bytes_per_step"], line["function"]) for line in memory["plain"]["growth"]]
    expect("the growth of leak.cu", plain, [(16 * MIB, "keep_result")])
    expect("its failed request", memory["plain"]["out_of_memory"]["requested_bytes"], 1 << 42)
    return "three allocators and a graph have PyTorch's peaks; CuPy, JAX and CUDA have their callers"


def memory_retries(rig: Rig) -> str:
    memory, output = recorded(rig, {"retries": rig.workload("memory_cases.py", "retries")})["retries"]
    expect("the findings", rules(memory), ["memory-retries"])
    count = f"full {printed(output, 'retries')} times"
    expect(f"whether the finding says '{count}'", count in memory["findings"][0]["message"], True)
    return str(memory["findings"][0]["message"])


CHECKS = [memory_planted, memory_exhausted, memory_parts, memory_allocators, memory_retries]
