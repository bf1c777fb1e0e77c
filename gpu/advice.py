"""Checks of `analyze`: each planted fault is named, with about its real speed-up."""

import csv
import io
from collections.abc import Callable
from typing import Any

from rig import Rig, expect, run

# An entry of `kernels` in the JSON of `analyze`.
Kernel = dict[str, Any]

# For each faulty kernel of kernels.cu: the rule that must rank first, the fixed kernel, and the factor by which the
# estimated speed-up may be off.
PLANTED: dict[str, tuple[str, str | None, float | None]] = {
    "scale_strided": ("uncoalesced-global", "scale_coalesced", 1.5),
    "transpose<0>": ("bank-conflicts", "transpose<1>", 1.5),
    "polynomial<double>": ("fp64", "polynomial<float>", 1.5),
    "branchy<0>": ("divergence", "branchy<5>", 1.5),
    "sum_one_address": ("atomic-contention", "sum_by_warp", None),
    "local_array": ("local-memory", None, None),
    "small_grid": ("small-grid", None, None),
}
MIN_NOTABLE_SPEEDUP = 1.25
COUNT_COLUMNS = ["Executed", "Threads", "Sectors", "Ideal Sectors", "Wavefronts", "Ideal Wavefronts", "Local Sectors"]


def analyzed(rig: Rig, workload: str) -> dict[str, Kernel]:
    name = workload.partition(".")[0] + "_advice"
    run(rig.our_counters(name, "--set", "full", "--import-source", "yes") + rig.workload(workload))
    document = rig.diagnosis(f"{name}.gsrep")
    return {kernel["name"].removeprefix("void ").partition("(")[0]: kernel for kernel in document["kernels"]}


def first_finding(kernel: Kernel) -> tuple[str | None, float]:
    return next(((finding["rule"], finding["speedup"]) for finding in kernel["findings"]), (None, 1.0))


def measured_speedup(faulty: Kernel, repaired: Kernel) -> float:
    return float(faulty["duration_ns"] / repaired["duration_ns"])


def planted_faults(rig: Rig) -> str:
    kernels = analyzed(rig, "kernels.cu")
    figures = []
    for name, (rule, fixed, tolerance) in PLANTED.items():
        found, estimate = first_finding(kernels[name])
        expect(f"the first rule of {name}", found, rule)
        if fixed:
            real = measured_speedup(kernels[name], kernels[fixed])
            remaining_rule, gain = first_finding(kernels[fixed])
            figures.append(f"{name} {estimate:.1f}x for {real:.1f}x")
            expect(f"whether {fixed} still has its fault", remaining_rule == rule and gain > MIN_NOTABLE_SPEEDUP, False)
            is_near = tolerance is None or 1 / tolerance <= estimate / real <= tolerance
            expect(f"whether {figures[-1]} is near", is_near, True)
    rules = [finding["rule"] for finding in kernels["matmul_6x6"]["findings"][:2]]
    expect(f"whether partial-warps is in {rules}", "partial-warps" in rules, True)
    expect(
        "whether vector_add is promised a gain", first_finding(kernels["vector_add"])[1] > MIN_NOTABLE_SPEEDUP, False
    )
    return ", ".join(figures)


def instructions(rig: Rig) -> str:
    """The first launch is skipped, so that one kernel has run before it is measured."""
    flags = ["--section", "SourceCounters", "-s", "1"]
    command = rig.workload("kernels.cu")
    listings = []
    for tool, report in [(rig.our_counters, "source.gsrep"), (rig.their_counters, "source.ncu-rep")]:
        run(tool("source", *flags) + command)
        page = ["--page", "source", "--print-source", "sass", "--csv"]
        rows = csv.DictReader(io.StringIO(run([rig.gpuscope, "kernels", "-i", rig.folder / report, *page]).stdout))
        listings.append({(row["ID"], row["Offset"]): row for row in rows})
    ours, theirs = listings
    counts = {(key, column): float(row[column] or 0) for key, row in theirs.items() for column in COUNT_COLUMNS}
    unequal = [(key, column) for (key, column), count in counts.items() if float(ours[key][column] or 0) != count]
    expect("the first counts that are not ncu's", unequal[:5], [])

    def hottest(listing: dict[tuple[str, str], dict[str, str]], launch: str) -> list[tuple[str, str]]:
        sampled = [key for key in listing if key[0] == launch and int(listing[key]["Samples"] or 0)]
        return sorted(sampled, key=lambda key: -int(listing[key]["Samples"]))[:3]

    launches = sorted({launch for launch, _ in theirs})
    expect("launches", len(launches), 19)
    unmatched = [launch for launch in launches if not set(hottest(ours, launch)) & set(hottest(theirs, launch))]
    expect("launches that share none of their three hottest instructions with ncu's", unmatched, [])
    return f"the counts of {len(theirs)} instructions equal ncu's, and each of 19 launches shares a hot spot with ncu"


def python_line(rig: Rig) -> str:
    (sharpen,) = analyzed(rig, "sharpen.py").values()
    expect("the first rule", first_finding(sharpen)[0], "uncoalesced-global")
    source = sharpen["findings"][0]["source"] or {}
    expect("its source line", (source.get("file"), (source.get("text") or "").split()[:1]), ("sharpen.py", ["around"]))
    return f"sharpen.py:{source['line']} is uncoalesced"


def print_estimates(rig: Rig, workload: str) -> tuple[int, list[str]]:
    """Returns the number of pairs, and the faults that were not named first. A kernel's name starts with its rule."""
    kernels = analyzed(rig, workload)
    faults = sorted(name.removesuffix("<1>") for name in kernels if name.endswith("<1>"))
    print("| Fault | First finding | Predicted | Measured |\n|---|---|---:|---:|")
    missed = []
    for fault in faults:
        rule = fault.partition("__")[0].replace("_", "-")
        faulty = kernels[f"{fault}<1>"]
        found, estimate = first_finding(faulty)
        real = measured_speedup(faulty, kernels[f"{fault}<0>"])
        print(f"| `{fault}` | `{found}` | {estimate:.1f}x | {real:.1f}x |")
        missed += [fault] if found != rule else []
    return len(faults), missed


def other_faults(rig: Rig) -> str:
    expect("pairs, and the faults that were not named first", print_estimates(rig, "faults.cu"), (15, []))
    return "each of 15 faults is named first"


def held_out_faults(rig: Rig) -> str:
    pairs, missed = print_estimates(rig, "held_out_faults.cu")
    known = {"barrier_stall__normalize", "fp64__sigmoid"}
    expect("pairs, and the misses that docs/benchmarks.md lacks", (pairs, set(missed) - known), (10, set()))
    return f"{pairs - len(missed)} of {pairs} faults are named first"


CHECKS: list[Callable[[Rig], str]] = [planted_faults, instructions, python_line, other_faults, held_out_faults]
