"""Compares what `gpuscope kernels` and ncu have collected of one program."""

import re
from dataclasses import dataclass

from rig import Launch, Rig, run

# ncu's titles of the sections that gpuscope has not.
OTHER_SECTIONS = ("PM Sampling", "NVLink", "NUMA")
DURATION = "gpu__time_duration.sum"
COUNT = re.compile(r"\w*(inst_executed|t_requests)\w*\.sum")
THROUGHPUT = re.compile(r"\w*throughput\.avg\.pct_of_peak_sustained_\w+")
LAUNCH_FACT = re.compile(r"launch__\w+|sm__maximum_warps_\w+")
# Warps race for lines, so misses in L1, and traffic between the halves of L2, differ between runs of either tool.
VARYING = re.compile(rf"lts__t_requests\w*\.sum|{THROUGHPUT.pattern}|{DURATION}")
REPEATS = 2


@dataclass
class Difference:
    launch: int
    kernel: str
    metric: str
    allowed: float
    # One value from each run.
    ours: list[str]
    theirs: list[str]

    def does_ncu_differ_from_itself(self) -> bool:
        return not all(is_near(later, self.theirs[0], self.allowed) for later in self.theirs[1:])

    def __str__(self) -> str:
        return f"{self.kernel}: {self.metric} is {' '.join(self.ours)}, and {' '.join(self.theirs)} in ncu"


def number(text: str) -> float | None:
    try:
        return float(text.replace(",", ""))
    except ValueError:
        return None


def tolerance(metric: str, theirs: Launch) -> float | None:
    """How far our value may be from ncu's, as a share of that. None for a value that is too noisy to compare."""
    is_long = (number(theirs.get(DURATION, "")) or 0) > 20_000
    if COUNT.fullmatch(metric):
        return 0.01
    if is_long and (metric == DURATION or (THROUGHPUT.fullmatch(metric) and (number(theirs[metric]) or 0) > 10)):
        return 0.05
    return 0 if LAUNCH_FACT.fullmatch(metric) else None


def pairs(rig: Rig, name: str) -> list[tuple[Launch, Launch]]:
    return list(zip(rig.launches(f"{name}.gsrep"), rig.launches(f"{name}.ncu-rep"), strict=True))


def is_near(text: str, reference: str, allowed: float) -> bool:
    got, wanted = number(text), number(reference)
    return text == reference or (got is not None and wanted is not None and abs(got - wanted) <= allowed * abs(wanted))


def differences(rig: Rig, name: str) -> tuple[int, list[Difference]]:
    """How many values were compared, and those that are too far apart."""
    compared, found = 0, []
    for launch, (ours, theirs) in enumerate(pairs(rig, name)):
        for metric in sorted(ours.keys() & theirs.keys()):
            allowed = tolerance(metric, theirs)
            if allowed is None:
                continue
            compared += 1
            if not is_near(ours[metric], theirs[metric], allowed):
                found.append(
                    Difference(launch, theirs["Kernel Name"], metric, allowed, [ours[metric]], [theirs[metric]])
                )
    return compared, found


def measure_again(rig: Rig, command: list[str], found: list[Difference]) -> None:
    """Adds values of both tools to the differences that can vary.

    ncu replays the program for this, which leaves its own writes in L2 before the first launch only.
    """
    varying = [difference for difference in found if VARYING.fullmatch(difference.metric)]
    flags = ["--metrics", ",".join(sorted({difference.metric for difference in varying}))]
    for _ in range(REPEATS if varying else 0):
        run(rig.our_counters("again", *flags) + command)
        run(rig.their_counters("again", *flags, "--replay-mode", "application") + command)
        launches = pairs(rig, "again")
        for difference in varying:
            ours, theirs = launches[difference.launch]
            difference.ours.append(ours[difference.metric])
            difference.theirs.append(theirs[difference.metric])


def left_out(rig: Rig, name: str) -> set[str]:
    """The metrics that have a value on ncu's details page and none on ours, for some launch."""

    def with_values(report: str) -> set[tuple[str, str]]:
        rows = rig.page(report, "--print-metric-name", "name")
        rows = [row for row in rows if not row["Section Name"].startswith(OTHER_SECTIONS)]
        return {(row["ID"], row["Metric Name"]) for row in rows if row["Metric Value"] not in ("", "n/a", "no data")}

    return {metric for _, metric in with_values(f"{name}.ncu-rep") - with_values(f"{name}.gsrep")}
