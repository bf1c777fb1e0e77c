"""Checks of GPU metrics, rotation and `explain`."""

import contextlib
from collections.abc import Callable
from typing import Any

from beside_ncu import DURATION, number, tolerance
from operators import side_by_side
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


def phase_verdicts(rig: Rig) -> str:
    """Each range of phases.cu has the name of its verdict."""
    means = []
    for tool, report in [(rig.ours, "phases.gsrep"), (rig.theirs, "phases.nsys-rep")]:
        run(tool("phases", "--gpu-metrics-devices", "all") + rig.workload("phases.cu"))
        with contextlib.closing(rig.open(report)) as export:
            means.append({(phase, name): mean for phase, name, mean in export.execute(MEANS)})
        verdicts = [(phase["name"], phase["bound"]) for phase in rig.diagnosis(f"{report}.sqlite")["phases"]]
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


def checksum(tool: list[str], workload: list[str]) -> str:
    return printed(run(REPEATABLE + tool + workload).stdout, "output")


def measured_kernels(rig: Rig, name: str) -> list[dict[str, Any]]:
    """The kernels of a report that have counters. They must take most of the time."""
    measured = [kernel for kernel in rig.diagnosis(f"{name}.gsrep")["kernels"] if kernel["counters"]]
    share = sum(kernel["share"] for kernel in measured)
    expect(f"whether {share:.0%} of the kernels' time in {name} is most of it", share > 0.8, True)
    return measured


def explain_decode(rig: Rig) -> str:
    """`explain` leaves the checksum of each variant unchanged. `full-memory` needs the GPU to itself."""
    workloads = {name: rig.workload("decode_variants.py", name) for name in ("graph", "full-memory")}
    workloads["plain"] = rig.workload("decode.py")
    bare = side_by_side(lambda name: checksum([], workloads[name]), ["plain", "graph"])
    bare["full-memory"] = checksum([], workloads["full-memory"])
    for name, wanted in bare.items():
        explain = rig.explain(f"decode-{name}", *(DECODE_WINDOW if name == "plain" else []))
        expect(f"the checksum of {name}", checksum(explain, workloads[name]), wanted)
    plain, graph, full = (measured_kernels(rig, f"decode-{name}") for name in bare)
    shapes = [(kernel["name"], kernel["grid"]) for kernel in plain if "splitK" in kernel["name"]]
    expect(f"whether one of {shapes} has two groups", any(shapes.count(shape) == 2 for shape in shapes), True)
    return f"{len(plain)} groups measured; {len(full)} with full memory, {len(graph)} in a graph"


CHECKS: list[Callable[[Rig], str]] = [phase_verdicts, rotation, explain_decode]
