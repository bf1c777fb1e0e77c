"""The time that `gpuscope kernels` and ncu add for consecutive launches of an eager PyTorch step."""

import argparse
import statistics
import time

from beside_ncu import DURATION, L2_REQUESTS_FROM_L1, NcuModes, compare, number
from rig import REPEATABLE, Rig, expect, printed, run
from turns import check_limit

LAUNCHES = 100
MAX_RATIO = 1 / 6
# Some of these kernels make a few hundred requests to L2, which differ from ncu's by dozens in both directions.
L2_NOISE = 64


def timed_run(rig: Rig, tool: list[str]) -> tuple[float, str]:
    """Returns the wall time of the whole command, and the hash of the program's results."""
    start = time.monotonic()
    output = run(REPEATABLE + tool + rig.workload("eager_step.py")).stdout
    return time.monotonic() - start, printed(output, "output")


def compare_values(rig: Rig, name: str) -> list[bool]:
    ours, theirs = rig.launches(f"{name}.gsrep"), rig.launches(f"{name}.ncu-rep")
    compared, outside = compare(ours, theirs, NcuModes(l2_noise=L2_NOISE))
    for difference in outside:
        print(f"  {difference}")
    ratios = [(number(a[DURATION]) or 0) / (number(b[DURATION]) or 1) for a, b in zip(ours, theirs, strict=True)]
    print(f"  durations are {min(ratios):.3f} to {max(ratios):.3f} of ncu's; median {statistics.median(ratios):.3f}")
    met = [check_limit(f"{name}: values outside their range, of {compared}", len(outside), 0) and compared > 0]
    # Noise cancels in a sum, and a bias does not.
    for metric in (metric for metric in L2_REQUESTS_FROM_L1 if metric in ours[0] and metric in theirs[0]):
        our_sum, their_sum = (sum(number(launch[metric]) or 0 for launch in side) for side in (ours, theirs))
        met.append(check_limit(f"{name}: error of {metric} over all launches", abs(our_sum / their_sum - 1), 0.01))
    return met


def consecutive(rig: Rig, args: argparse.Namespace) -> list[bool]:
    """Compares the time and the values of each set. ncu runs last, as it takes minutes."""
    # The first run may read PyTorch from disk.
    bare_s, result = min(timed_run(rig, []) for _ in range(2))
    added: dict[tuple[str, str], float] = {}
    for tool, command in [("gpuscope", rig.our_counters), ("ncu", rig.their_counters)]:
        for name in args.sets:
            flags = ["--set", name, "--profile-from-start", "off", "-c", str(LAUNCHES)]
            seconds, profiled_result = timed_run(rig, command(f"consecutive_{name}", *flags))
            added[tool, name] = seconds - bare_s
            print(f"  {tool} adds {added[tool, name]:.2f} s to {bare_s:.2f} s for {name}", flush=True)
            expect(f"the result under {tool}", profiled_result, result)
    results = []
    for name in args.sets:
        ratio = added["gpuscope", name] / added["ncu", name]
        results.append(
            check_limit(f"--set {name}, {LAUNCHES} launches: time added, relative to ncu's", ratio, MAX_RATIO)
        )
        results += compare_values(rig, f"consecutive_{name}")
    return results
