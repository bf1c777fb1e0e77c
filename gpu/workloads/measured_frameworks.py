"""Uses `gpuscope.measure` with each framework, and checks its results against what is known of the kernels.

Usage: python measured_frameworks.py CASE...
Each case prints one line. The exit code is the number of cases that failed.
"""

import inspect
import sys
import traceback
from collections.abc import Callable
from typing import Any

import gpuscope
import torch
import triton
import triton.language as tl
from torch.profiler import profile, schedule

INSTRUCTIONS = "smsp__inst_executed.sum"
WARPS = "sm__warps_launched.sum"
READ = "dram__bytes_read.sum"
FLOATS = 1 << 20
x = torch.ones(FLOATS, device="cuda")
y = torch.empty_like(x)


@triton.jit
def double(source: tl.tensor, target: tl.tensor, block: tl.constexpr) -> None:
    at = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(target + at, 2 * tl.load(source + at))  # guilty


def value(launch: gpuscope.Launch, metric: str) -> Any:
    return launch.metrics[metric].value


def warps(kernel: gpuscope.GpuWork) -> int:
    assert kernel.grid and kernel.block
    return kernel.grid[0] * kernel.grid[1] * kernel.grid[2] * -(-kernel.block[0] * kernel.block[1] // 32)


def caches() -> object:
    """A cold call reads its 4 MiB from DRAM, and a warm one from L2. Each call runs exactly once."""
    made = []

    def add() -> None:
        made.append(y.add_(1))

    y.zero_()
    cold, warm = (gpuscope.measure(add, cache=cache, metrics=[READ, INSTRUCTIONS]) for cache in ("cold", "warm"))
    read = [value(each.kernels[0].launch, READ) for each in (cold, warm)]
    assert 0.98 < read[0] / y.nbytes < 1.1 and read[1] < 0.2 * y.nbytes, read
    assert y[0].item() == len(made)
    return read, cold.time.median_ns, warm.time.median_ns


def training_step() -> object:
    """The backward pass launches from another thread, and copies and memsets come between the kernels."""
    layer = torch.nn.Linear(512, 512, device="cuda")
    batch = torch.randn(256, 512, device="cuda")

    def step() -> None:
        y.copy_(x)
        layer(batch).relu().sum().backward()

    measurement = gpuscope.measure(step, setup=layer.zero_grad, set="basic", metrics=WARPS)
    assert not measurement.warnings and measurement.work[0].bytes == x.nbytes, measurement.warnings
    found = [(value(kernel.launch, WARPS), warps(kernel)) for kernel in measurement.kernels]
    assert len(found) > 5 and all(counted == launched for counted, launched in found), found
    return [work.name[:16] for work in measurement.work]


def streams() -> object:
    """Kernels of two streams still overlap after counters have been collected, and their common time counts once."""
    pair = [torch.cuda.Stream(), torch.cuda.Stream()]

    def spin_on_both() -> None:
        for stream in pair:
            with torch.cuda.stream(stream):
                torch.cuda._sleep(2_000_000)

    measurement = gpuscope.measure(spin_on_both)
    parts = [kernel.time.median_ns for kernel in measurement.kernels]
    assert len(parts) == 2 and max(parts) < measurement.time.median_ns < 0.6 * sum(parts), measurement
    return measurement.time.median_ns, parts


def both() -> None:
    torch.mul(x, 2, out=y).sin_()


def graph_of_both() -> Any:
    both()
    captured = torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        both()
    return captured


def graph_source() -> object:
    """A graph has no source lines, and keeps its counters when they are asked for."""
    measurement = gpuscope.measure(graph_of_both().replay, set="full")
    assert measurement.call_launch and len(measurement.warnings) == 1, measurement.warnings
    return measurement.warnings


def graph() -> object:
    """The graph is instantiated before CUPTI is attached, if this case comes first."""
    captured = graph_of_both()
    replayed = gpuscope.measure(captured.replay, set="basic", metrics=INSTRUCTIONS)
    eager = gpuscope.measure(both, metrics=INSTRUCTIONS)
    assert [kernel.mangled_name for kernel in replayed.kernels] == [kernel.mangled_name for kernel in eager.kernels]
    assert replayed.call_launch, replayed.warnings
    whole = value(replayed.call_launch, INSTRUCTIONS)
    parts = sum(value(kernel.launch, INSTRUCTIONS) for kernel in eager.kernels)
    assert 0.99 < whole / parts < 1.01, (whole, parts)
    return whole, parts, replayed.time.median_ns, eager.time.median_ns


def autotune() -> object:
    """The autotuner runs inside the first call of `measure`, and must find that tiny blocks are slow."""
    configs = [triton.Config({"block": block}) for block in (32, 1024)]
    tuned = triton.autotune(configs, key=[], do_bench=gpuscope.do_bench)(double)
    [kernel] = gpuscope.measure(lambda: tuned[lambda meta: (FLOATS // meta["block"],)](x, y)).kernels
    assert kernel.grid == (FLOATS // 1024, 1, 1) and y[-1].item() == 2, tuned.configs_timings
    variants = {
        "torch": lambda part: torch.mul(part, 2),
        "triton": lambda part: double[(len(part) // 32,)](part, y, 32),
    }
    comparison = gpuscope.compare(variants, [1 << 12, FLOATS], lambda size: x[:size], bytes=lambda size: 8 * size)
    assert comparison["triton", FLOATS].speedup < 0.5, comparison
    return list(tuned.configs_timings.values()), comparison


def lines_of(fn: Callable[[], object], **arguments: Any) -> tuple[gpuscope.Launch, dict[int, int], int]:
    """Returns the launch, the instructions that each line executed, and the number of PC samples.

    A warning must say so exactly when there are no samples.
    """
    measurement = gpuscope.measure(fn, source=True, **arguments)
    [kernel] = measurement.kernels
    executed: dict[int, int] = {}
    for each in kernel.launch.instructions:
        if each.line:
            executed[each.line.line] = executed.get(each.line.line, 0) + (each.executed or 0)
    assert sum(executed.values()) > 0, measurement.warnings
    samples = sum(each.samples or 0 for each in kernel.launch.instructions)
    warns_of_samples = any("PC samples" in warning for warning in measurement.warnings)
    assert warns_of_samples == (samples == 0), (samples, measurement.warnings)
    return kernel.launch, executed, samples


def triton_source() -> object:
    """Each variant has its lines and counts. One whose first launch asks for them has samples, then and later."""
    lines, first = inspect.getsourcelines(double.fn)
    samples = []
    for block, is_timed_first in [(64, True), (128, False), (128, False), (256, True)]:

        def launch(block: int = block) -> None:
            double[(FLOATS // block,)](x, y, block)

        if is_timed_first:
            gpuscope.measure(launch)
        found, executed, sampled = lines_of(launch, metrics=INSTRUCTIONS)
        assert executed[first + len(lines) - 1] > 0 and "# guilty" in "".join(found.source_files.values()), executed
        totals = value(found, "inst_executed"), value(found, INSTRUCTIONS)
        assert 0.98 < totals[0] / totals[1] < 1.02, totals
        samples.append(sampled)
    assert all(samples[1:3]), samples
    return samples


def numba_findings() -> object:
    import sharpen

    launch, _, samples = lines_of(
        lambda: sharpen.sharpen[(128, 512), (32, 8)](sharpen.image, sharpen.out), set="advice"
    )
    finding = launch.findings[0]
    assert finding["rule"] == "uncoalesced-global" and finding["source"]["file"].endswith("sharpen.py"), finding
    return finding["source"], samples, launch.sections["Occupancy"].values["Achieved Occupancy"]


def beside_torch_profiler() -> object:
    """Both tools must agree on a kernel's time, whichever ran before. `measure` is refused while the other records."""

    def spin() -> None:
        torch.cuda._sleep(200_000)

    def theirs() -> float:
        with profile() as profiler:
            for _ in range(9):
                spin()
            torch.cuda.synchronize()
        times = sorted(event.time_range.elapsed_us() for event in profiler.events() if event.device_type.name == "CUDA")
        assert len(times) == 9, times
        return float(times[4] * 1e3)

    def ours(**arguments: Any) -> float:
        measurement = gpuscope.measure(spin, cache="warm", **arguments)
        assert not measurement.warnings, measurement.warnings
        return measurement.time.median_ns

    times = [ours(), theirs(), ours(), ours(set="basic"), theirs(), ours()]
    assert max(times) < 1.02 * min(times), times
    refusals = []
    with profile(schedule=schedule(wait=0, warmup=1, active=1, repeat=1)) as profiler:
        for _ in range(2):
            try:
                refusals.append(str(ours()))
            except gpuscope.MeasureError:
                refusals.append("refused")
            spin()
            torch.cuda.synchronize()
            profiler.step()
    assert refusals == ["refused"] * 2 and any("spin" in event.name for event in profiler.events()), (times, refusals)
    return times


def main() -> int:
    failed = 0
    for case in sys.argv[1:]:
        try:
            print(f"{case}: {globals()[case]()}", flush=True)
        except Exception:
            traceback.print_exc(file=sys.stdout)
            failed += 1
    return failed


if __name__ == "__main__":
    sys.exit(main())
