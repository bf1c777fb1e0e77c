"""Checks of GPU metrics, rotation and `explain`."""

import contextlib
import json
from collections.abc import Callable
from typing import Any

from beside_ncu import DURATION, number, tolerance
from rig import DECODE_WINDOW, REPEATABLE, Launch, Rig, expect, printed, run

PHASES = ["memory", "compute", "launch", "transfer"]
MEANS = """
SELECT coalesce(text, value), metricName, mean FROM (
  SELECT n.text, n.textId, metricName, avg(m.value) AS mean
  FROM NVTX_EVENTS n JOIN GPU_METRICS m ON m.timestamp BETWEEN n.start AND n."end"
  JOIN TARGET_INFO_GPU_METRICS USING (typeId, metricId) GROUP BY 1, 2, 3
) LEFT JOIN StringIds ON id = textId
"""
COMPARED = ("SMs Active", "Tensor Active", "DRAM Read", "DRAM Write", "PCIe RX", "PCIe TX")


def diagnosis(rig: Rig, report: str) -> dict[str, Any]:
    return dict(json.loads(run([rig.gpuscope, "analyze", "-f", "json", rig.folder / report]).stdout))


def phase_verdicts(rig: Rig) -> str:
    """Each range of phases.cu has the name of its verdict."""
    means = []
    for tool, report in [(rig.ours, "phases.gsrep"), (rig.theirs, "phases.nsys-rep")]:
        run(tool("phases", "--gpu-metrics-devices", "all") + rig.workload("phases.cu"))
        with contextlib.closing(rig.open(report)) as export:
            means.append({(phase, name): mean for phase, name, mean in export.execute(MEANS)})
        verdicts = [(phase["name"], phase["bound"]) for phase in diagnosis(rig, f"{report}.sqlite")["phases"]]
        expect(f"the verdicts from {report}", verdicts, [(name, name) for name in PHASES])
    ours, theirs = means
    errors = {key: abs(ours[key] - mean) for key, mean in theirs.items() if key[1].startswith(COMPARED)}
    expect("the means compared", len(errors), len(PHASES) * len(COMPARED))
    tensor = max(mean for (_, name), mean in theirs.items() if name.startswith("Tensor Active"))
    expect(f"whether {tensor:.0f}% of the tensor cores is enough to compare", tensor > 10, True)
    expect("the means over 5 points from nsys's", {key: points for key, points in errors.items() if points > 5}, {})
    return f"four phases get their verdicts from both tools; means within {max(errors.values()):.1f} points"


def rotation(rig: Rig) -> str:
    """Compares rotation with kernel replay on `stream` and `multiply`, which do the same work in every launch."""
    results: list[dict[str, Launch]] = []
    flags = ["--set", "basic", "--cache-control", "all", "-k", "regex:stream|multiply"]
    for mode in (["--replay-mode", "rotate"], ["--filter-mode", "per-launch-config", "-c", "1"]):
        run(rig.our_counters("steady", *flags, *mode) + rig.workload("phases.cu"))
        results.append({launch["Kernel Name"]: launch for launch in rig.launches("steady.gsrep")})
    rotated, replayed = results
    expect("the rotated kernels", (len(rotated), sorted(rotated)), (2, sorted(replayed)))
    errors = {
        (name, metric): abs((number(rotated[name][metric]) or 0) / wanted - 1)
        for name, launch in replayed.items()
        for metric in launch
        if tolerance(metric, launch) and (wanted := number(launch[metric]))
    }
    expect("whether durations were compared", all((name, DURATION) in errors for name in replayed), True)
    expect("the values over 5% from replay's", {key: share for key, share in errors.items() if share > 0.05}, {})
    return f"{len(errors)} rotated values within {max(errors.values()):.1%} of replay's"


def explained(rig: Rig, flags: list[str], workload: list[str]) -> list[dict[str, Any]]:
    """Runs `explain`, checks the program's checksum, and returns the kernels that got counters."""
    explain = [rig.gpuscope, "explain", "-f", "true", "-o", str(rig.folder / "explained"), *flags]
    bare, output = (run(REPEATABLE + tool + workload).stdout for tool in ([], explain))
    expect("the checksum", printed(output, "output"), printed(bare, "output"))
    measured = [kernel for kernel in diagnosis(rig, "explained.gsrep")["kernels"] if kernel["counters"]]
    share = sum(kernel["share"] for kernel in measured)
    expect(f"whether {share:.0%} of the kernels' time is most of it", share > 0.8, True)
    return measured


def explain_decode(rig: Rig) -> str:
    measured = explained(rig, DECODE_WINDOW, rig.workload("decode.py"))
    shapes = [(kernel["name"], kernel["grid"]) for kernel in measured if "splitK" in kernel["name"]]
    expect(f"whether one of {shapes} has two groups", any(shapes.count(shape) == 2 for shape in shapes), True)
    variants = [explained(rig, [], rig.workload("decode_variants.py", name)) for name in ("full-memory", "graph")]
    return f"{len(measured)} groups measured; {len(variants[0])} with full memory, {len(variants[1])} in a graph"


CHECKS: list[Callable[[Rig], str]] = [phase_verdicts, rotation, explain_decode]
