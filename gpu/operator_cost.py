"""The benchmark of what `profile --pytorch` adds to plain `profile`, beside torch.profiler with shapes and stacks."""

import argparse
import statistics

from rig import Rig
from turns import RunningWorkload, check_limit, interleaved

TOOLS = ["gpuscope", "pytorch"]
# torch.profiler takes seconds to process each turn, and its cost is far above the noise.
PEER_ROUNDS = 2
ROUNDS = {"decode": 25, "graphs": 40}


def step_ratios(copies: dict[str, RunningWorkload], rounds: int) -> dict[str, float]:
    """The median ratio of each tool's step to that under plain `profile` in the same round."""
    times: dict[str, list[float]] = {tool: [] for tool in copies}
    for tool in [*interleaved(list(copies), PEER_ROUNDS), *interleaved(TOOLS, rounds - PEER_ROUNDS)]:
        times[tool].append(copies[tool].decode_tokens())
    ratios = {}
    for tool, own in times.items():
        ratios[tool] = statistics.median(step / plain for step, plain in zip(own, times["gpuscope"], strict=False))
        print(f"  {tool:15}{statistics.median(own):.2f} ms a step, {ratios[tool]:.3f} times that under `profile`")
    return ratios


def operators(rig: Rig, args: argparse.Namespace) -> list[bool]:
    results = []
    for case, rounds in ROUNDS.items():
        command = rig.workload("operator_cases.py", "on-demand", case)
        copies = {tool: RunningWorkload(rig, tool, command) for tool in TOOLS}
        copies["torch.profiler"] = RunningWorkload(rig, "torch.profiler", [*command, "yes"])
        for copy in copies.values():
            copy.await_line("ready")
        ratio = step_ratios(copies, rounds)["pytorch"]
        for copy in copies.values():
            copy.finish()
        results.append(check_limit(f"{case}: a timed step with --pytorch, relative to plain", ratio, 1.03))
    for command in (rig.workload("decode.py"), rig.workload("models.py", "graphs", "slow", "2")):
        wall_s: dict[str, list[float]] = {tool: [] for tool in TOOLS}
        for tool in interleaved(TOOLS, args.operator_runs):
            wall_s[tool].append(RunningWorkload(rig, tool, command).finish().wall_s)
        plain, described = (statistics.median(wall_s[tool]) for tool in TOOLS)
        name = command[1].rsplit("/", 1)[-1]
        results.append(check_limit(f"{name}: seconds added to {plain:.1f} s", described - plain, 2))
    return results
