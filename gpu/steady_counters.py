"""Checks that `explain` with no flag measures the steady loops of real programs, quickly and without changing them."""

import ast
import contextlib
import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from beside_ncu import number
from operators import side_by_side, table
from rig import Rig, expect, run

MIN_SHARE = 0.9
MAX_ADDED_SECONDS = 5
SMALL_TILES = "height=32, width=32, depth=32, num_warps=4, num_stages=2"
GPT_MODES = ("eager", "default", "reduce-overhead")


def counted_share(kernels: list[dict[str, Any]]) -> float:
    """The share of the steady GPU time that has counters."""
    return float(sum(kernel["steady_share"] for kernel in kernels if kernel["counters"]))


@dataclass
class ExplainedRun:
    """A workload's run under `explain`, beside one with no profiler."""

    name: str
    bare: str
    output: str
    added_seconds: float
    kernels: list[dict[str, Any]]

    @property
    def share(self) -> float:
        return counted_share(self.kernels)

    def __str__(self) -> str:
        return f"{self.name}: counters for {self.share:.1%}, {self.added_seconds:.1f} s more"


def timed(command: list[str]) -> tuple[str, float]:
    start = time.monotonic()
    done = run(command)
    return done.stdout + done.stderr, time.monotonic() - start


def beside_bare(rig: Rig, name: str, workload: list[str]) -> ExplainedRun:
    bare, bare_seconds = timed(workload)
    output, seconds = timed(rig.explain(name) + workload)
    (rig.folder / f"{name}.txt").write_text(bare + output)
    kernels = rig.diagnosis(f"{name}.gsrep")["kernels"]
    explained_run = ExplainedRun(name, bare, output, seconds - bare_seconds, kernels)
    print(explained_run, file=sys.stderr)
    return explained_run


def judge(rig: Rig, runs: list[ExplainedRun]) -> str:
    figures = "; ".join(map(str, runs))
    for own in runs:
        with contextlib.closing(rig.open(f"{own.name}.gsrep")) as export:
            (first_pause,) = export.execute("SELECT min(start) FROM GPUSCOPE_PAUSE").fetchone()
        rows = table(rig, "step_sum", own.name)
        tuning = [int(row["Start (ns)"]) for row in rows if row["Kind"] in ("autotuning", "compilation")]
        late = [start for start in tuning if start > first_pause]
        expect(f"the autotuning and compilation of {own.name} after its first pause", late, [])
    expect(f"whether the shares in {figures} are enough", all(own.share >= MIN_SHARE for own in runs), True)
    is_quick = all(own.added_seconds <= MAX_ADDED_SECONDS for own in runs)
    expect(f"whether the times in {figures} are short enough", is_quick, True)
    return figures


def printed_value(output: str, key: str) -> float:
    return float(re.findall(rf"\b{key}=([\d.]+)", output)[0])


def steady_gpt(rig: Rig) -> str:
    """Both runs of a compiled mode find Inductor's cache filled. Atomics make the last loss vary a little."""
    side_by_side(lambda mode: run(rig.workload("gpt.py", "4", mode, "none")), GPT_MODES[1:])
    runs = [beside_bare(rig, f"steady-{mode}", rig.workload("gpt.py", "50", mode, "none")) for mode in GPT_MODES]
    for own in runs:
        losses = [printed_value(output, "lossN") for output in (own.bare, own.output)]
        expect(f"whether the losses {losses} of {own.name} agree", abs(losses[0] / losses[1] - 1) < 1e-3, True)
    return judge(rig, runs)


def steady_jax(rig: Rig) -> str:
    """XLA's autotuner complains if it is held up, and its near ties change the last digits of the loss."""
    own = beside_bare(rig, "steady-jax", rig.workload("jx.py", "100", "jit"))
    losses = [printed_value(output, "loss") for output in (own.bare, own.output)]
    expect(f"whether the losses {losses} agree", abs(losses[0] / losses[1] - 1) < 1e-3, True)
    complaints = [output.count("Delay kernel timed out") for output in (own.bare, own.output)]
    expect("the complaints of the autotuner", complaints[1], complaints[0])
    calls = {row["Name"] for row in table(rig, "cuda_api_sum", own.name)}
    expect("gpuscope's own calls among the program's", calls & {"cuGraphClone"}, set())
    return judge(rig, [own])


def autotuned_ms(output: str) -> dict[str, float]:
    """The times that Triton's autotuner has found in `tri.py`, by names such as `128x256s3`."""
    return dict(ast.literal_eval(re.findall(r"RESULT winner.*(\{.*\})", output)[0]))


def steady_triton(rig: Rig) -> str:
    """The best two configurations are a near tie, so the winner need only be as fast as the bare run's."""
    run(rig.workload("tri.py"))
    own = beside_bare(rig, "steady-triton", rig.workload("tri.py", "loop"))
    bare, ours = autotuned_ms(own.bare), autotuned_ms(own.output)
    expect(f"whether {ours} are the times {bare}", all(abs(ours[key] / bare[key] - 1) < 0.1 for key in bare), True)
    winner = min(ours, key=ours.__getitem__)
    expect(f"whether {winner} is among the best of {bare}", bare[winner] <= 1.03 * min(bare.values()), True)
    sums = [re.findall(r"RESULT sums.*", text)[0] for text in (own.bare, own.output)]
    expect("the sums", sums[1], sums[0])

    (shown,) = re.findall(r"winner BM: (\d+), BN: (\d+), BK: (\d+), num_warps: (\d+).*?num_stages: (\d+)", own.output)
    wanted = "BM={}, BN={}, BK={}, num_warps={}, num_stages={}".format(*shown)
    launches = [launch for launch in rig.launches("steady-triton.gsrep") if launch["Kernel Name"] == "matmul"]
    expect("the measured configurations", [launch["launch__triton_configuration"] for launch in launches], [wanted])
    return judge(rig, [own])


def steady_replay(rig: Rig) -> str:
    """`kernels --steady` takes no launch of the autotuner, and Triton's advice has the launch's own values."""
    run(rig.our_counters("steady-replay", "--steady", "-c", "5") + rig.workload("tri.py", "loop"))
    launches = {launch["Kernel Name"]: launch for launch in rig.launches("steady-replay.gsrep")}
    expect("the number of different kernels", len(launches), 5)
    configuration = launches["matmul"]["launch__triton_configuration"]
    expect(f"whether {configuration} has the winner's tiles", configuration.startswith("BM=128, BN=256"), True)

    command = rig.explain("small-tiles")
    run(command + rig.workload("owners.py", "loop"))
    document = rig.diagnosis("small-tiles.gsrep")
    (small,) = (kernel for kernel in document["kernels"] if (kernel["name"], kernel["grid"][0]) == ("matmul", 128))
    fix = " ".join(finding["fix"] for finding in small["findings"][:1])
    expect(f"whether {fix!r} has the launch's values", SMALL_TILES in fix, True)
    return f"the steady matmul has {configuration}; small tiles are told: {fix}"


def until_measured(rig: Rig) -> str:
    """The loop would run for days."""
    _, seconds = timed(rig.explain("endless", "--until-measured") + rig.workload("gpt.py", "1000000", "eager", "none"))
    share = counted_share(rig.diagnosis("endless.gsrep")["kernels"])
    expect(f"whether counters for {share:.1%} are enough", share >= MIN_SHARE, True)
    return f"ended by itself after {seconds:.0f} s, with counters for {share:.1%}"


def rerun_of_an_autotuner(rig: Rig) -> str:
    """With no loop, `--rerun` replays the winner's launch. Three configurations have its launch shape."""
    done = run(rig.explain("rerun", "--rerun") + rig.workload("tri.py"))
    expect("the runs of the program", done.stdout.count("RESULT winner"), 2)
    wanted_ms, launches = autotuned_ms(done.stdout), rig.launches("rerun.gsrep")
    ratios = {}
    for kernel in rig.diagnosis("rerun.gsrep")["kernels"]:
        if kernel["name"] == "matmul" and kernel["counters"]:
            launch = launches[kernel["counters"]["launch"]]
            values = dict(pair.split("=") for pair in launch["launch__triton_configuration"].split(", "))
            name = "{BM}x{BN}s{num_stages}".format_map(values)
            shared_bytes = number(launch["launch__shared_mem_per_block_dynamic"])
            expect(f"the shared memory of {name}", shared_bytes, kernel["dynamic_shared_memory"])
            ratios[name] = round(kernel["duration_ns"] / 1e6 / wanted_ms[name], 2)
    expect("the configurations with counters", list(ratios), [min(wanted_ms, key=wanted_ms.__getitem__)])
    expect(f"whether the times {ratios} are the autotuner's", all(abs(own - 1) < 0.1 for own in ratios.values()), True)
    return f"only the winner has its counters; its duration over the autotuner's is {ratios}"


CHECKS: list[Callable[[Rig], str]] = [
    steady_gpt,
    steady_jax,
    steady_triton,
    steady_replay,
    until_measured,
    rerun_of_an_autotuner,
]
