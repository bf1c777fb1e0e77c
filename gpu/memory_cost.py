"""The benchmark of what `profile --memory` adds to a step, and of how much of that stays in the simulated step."""

import argparse
import statistics

from operators import side_by_side, table
from rig import Rig
from turns import RunningWorkload, check_limit, interleaved

GPU_BOUND_ROUNDS = 8
MAX_GPU_BOUND_RATIO = 1.02
# In the second case most blocks are large enough to get a stack.
LAUNCH_BOUND_CASES = ("graphs", "large_blocks")
LAUNCH_BOUND_ROUNDS = 20
STEPS_IN_TURN = 5
# Copies of one program differ by as much as memory costs, so a launch-bound step has several under each tool.
COPIES = 4
MAX_SIMULATED_ERROR = 0.02

# The running copies of one case, by the names of their reports.
Copies = dict[str, RunningWorkload]
# The milliseconds of a step of each copy, in each round.
Times = dict[str, list[float]]


def start(rig: Rig, case: str, tools: list[str]) -> Copies:
    workload = rig.workload("operator_cases.py", "on-demand", case)
    names = {f"{case}-{tool}-{index}": tool for index, tool in enumerate(tools)}
    return {name: RunningWorkload(rig, tool, workload, name) for name, tool in names.items()}


def take_turns(copies: Copies, rounds: int) -> Times:
    times: Times = {name: [] for name in copies}
    for name in interleaved(list(copies), rounds):
        times[name].append(copies[name].decode_tokens())
    return times


def simulated_turns(rig: Rig, name: str) -> list[float]:
    """The simulated step of each turn of a copy. A turn's first step holds the wait for it, and is left out."""
    last = max(int(row["Step"]) for row in table(rig, "step_sum", name) if row["Step"])
    ends = range(last - (LAUNCH_BOUND_ROUNDS - 1) * STEPS_IN_TURN, last + 1, STEPS_IN_TURN)
    turns = (rig.diagnosis(f"{name}.gsrep", "--filter-steps", f"{end - STEPS_IN_TURN + 2}-{end}") for end in ends)
    return [turn["steady"]["estimate"]["untraced_ns"] / 1e6 for turn in turns]


def cost_of_memory(label: str, times: Times, baseline: str) -> float:
    """Returns the median, over the rounds, of the step under `--memory` relative to that under another tool."""

    def by_round(tool: str) -> list[float]:
        copies = (own for name, own in times.items() if f"-{tool}-" in name)
        return [statistics.mean(steps) for steps in zip(*copies, strict=True)]

    ours, theirs = by_round("memory"), by_round(baseline)
    low, ratio, high = statistics.quantiles(own / other for own, other in zip(ours, theirs, strict=True))
    print(
        f"  {label}: {baseline} {statistics.median(theirs):.2f} ms, memory {statistics.median(ours):.2f} ms,"
        f" ratio {ratio:.3f} (quartiles {low:.3f} and {high:.3f})",
        flush=True,
    )
    return ratio


def memory_holders(rig: Rig, _args: argparse.Namespace) -> list[bool]:
    cases = {case: start(rig, case, ["pytorch", "memory"] * COPIES) for case in LAUNCH_BOUND_CASES}
    gpu_bound = start(rig, "clean", ["bare", "memory"])
    everything = {name: copy for copies in [gpu_bound, *cases.values()] for name, copy in copies.items()}
    for copy in everything.values():
        copy.await_line("ready")
    ratio = cost_of_memory("clean", take_turns(gpu_bound, GPU_BOUND_ROUNDS), "bare")
    met = [check_limit("a GPU-bound step with --memory, relative to bare", ratio, MAX_GPU_BOUND_RATIO)]
    for case, copies in cases.items():
        cost_of_memory(f"{case} as traced", take_turns(copies, LAUNCH_BOUND_ROUNDS), "pytorch")
    side_by_side(lambda name: everything[name].finish(), everything)
    for case, copies in cases.items():
        simulated = side_by_side(lambda name: simulated_turns(rig, name), copies)
        error = abs(cost_of_memory(f"{case} as simulated", simulated, "pytorch") - 1)
        met.append(check_limit(f"{case}: change of the simulated step by --memory", error, MAX_SIMULATED_ERROR))
    return met
