"""Compares the counters that `gpuscope kernels` and ncu collected for one program.

Most values must be within a fixed tolerance of ncu's. Values of L2 and DRAM depend on how a profiler replays, so they
are compared with the range that ncu itself gives in its replay modes. docs/benchmarks.md states the rule.
"""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from rig import Launch, Rig, run

# The titles of the ncu sections that gpuscope does not have.
OTHER_SECTIONS = ("PM Sampling", "NVLink", "NUMA")
DURATION = "gpu__time_duration.sum"
DRAM_THROUGHPUT = "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed"
DRAM_WRITES = "dram__bytes_write.sum"
L2_REQUESTS = "lts__t_requests.sum"
# Each `gpu__compute_memory` metric is the highest throughput among L1, L2 and DRAM.
L2_THROUGHPUTS = [
    f"{name}_throughput.avg.pct_of_peak_sustained_elapsed"
    for name in ("lts_", "gpu__compute_memory", "gpu__compute_memory_access", "gpu__compute_memory_request")
]
L2_REQUESTS_FROM_L1 = [f"lts__t_requests_srcunit_tex{kind}.sum" for kind in ("", "_op_read", "_op_write")]

COUNT = re.compile(r"\w*(inst_executed|t_requests)\w*\.sum")
THROUGHPUT = re.compile(r"\w*throughput\.avg\.pct_of_peak_sustained_\w+")
LAUNCH_STATISTIC = re.compile(r"launch__\w+|sm__maximum_warps_\w+")
MIN_DURATION_NS = 20_000
# These two limits keep an erratic run of ncu from widening the allowed range without bound.
MAX_L2_SPREAD = 0.05
MAX_NCU_WRITES = 4e6


@dataclass(frozen=True)
class NcuModes:
    """What ncu measures for the same program in each of its replay modes."""

    # Each run is a list of launches.
    runs: Sequence[Sequence[Launch]] = ()
    # The bytes that ncu counts as DRAM writes of a kernel that writes nothing.
    own_writes: float = 0
    # By how many a count of L2 requests may differ, however small it is.
    l2_noise: float = 0

    def values(self, index: int, metric: str) -> list[float]:
        """The values of a metric for the launch at `index`, from the runs that have it."""
        found = (number(launches[index].get(metric, "")) for launches in self.runs)
        return [value for value in found if value is not None]

    def l2_spread(self) -> float:
        """The largest relative difference between the runs in the L2 requests of a long kernel."""
        first_run = self.runs[0] if self.runs else []
        counts = (self.values(index, L2_REQUESTS) for index, launch in enumerate(first_run) if is_long(launch))
        return max((1 - min(values) / max(values) for values in counts if any(values)), default=0)


@dataclass(frozen=True)
class Difference:
    """A value of gpuscope's that is outside its allowed range."""

    index: int
    kernel: str
    metric: str
    ours: str
    theirs: str
    allowed: tuple[float, float] | None

    def __str__(self) -> str:
        allowed = f" (allowed: {self.allowed[0]:,.2f} to {self.allowed[1]:,.2f})" if self.allowed else ""
        return f"launch {self.index}, {self.kernel}: {self.metric} is {self.ours}, and {self.theirs} in ncu{allowed}"


def number(text: str) -> float | None:
    try:
        return float(text.replace(",", ""))
    except ValueError:
        return None


def is_long(launch: Launch) -> bool:
    return (number(launch.get(DURATION, "")) or 0) > MIN_DURATION_NS


def is_l2_count(metric: str) -> bool:
    return metric.startswith("lts__t_requests")


def tolerance(metric: str, theirs: Launch) -> float | None:
    """The relative tolerance of a metric, or `None` if its value in this launch is too noisy to compare."""
    if COUNT.fullmatch(metric):
        # In a short kernel, the L2 requests that do not come from L1 are mostly overhead of the launch.
        is_overhead = is_l2_count(metric) and "srcunit_tex" not in metric and not is_long(theirs)
        return None if is_overhead else 0.01
    is_high_throughput = THROUGHPUT.fullmatch(metric) and (number(theirs[metric]) or 0) > 10
    if is_long(theirs) and (metric == DURATION or is_high_throughput):
        return 0.05
    return 0 if LAUNCH_STATISTIC.fullmatch(metric) else None


def percent_of_dram_peak(size: float, launch: Launch) -> float:
    """The DRAM throughput that moving `size` bytes during this launch amounts to."""
    clock_khz, bus_bits, duration_ns = (
        float(launch[name].replace(",", ""))
        for name in ("device__attribute_memory_clock_rate", "device__attribute_global_memory_bus_width", DURATION)
    )
    # DRAM transfers data twice in each clock cycle.
    peak_bytes_per_second = 2 * clock_khz * 1e3 * bus_bits / 8
    return 100 * size / (peak_bytes_per_second * duration_ns / 1e9)


def allowed_range(index: int, metric: str, theirs: Launch, modes: NcuModes) -> tuple[float, float] | None:
    """The lowest and highest value that gpuscope may give, or `None` if ncu's value is not a number to compare."""
    value, margin = number(theirs[metric]), tolerance(metric, theirs)
    if value is None or margin is None:
        return None
    values = [value]
    if metric == DRAM_THROUGHPUT or (metric in L2_THROUGHPUTS and theirs[metric] == theirs.get(DRAM_THROUGHPUT)):
        # ncu's own writes reach DRAM only as far as the kernel evicts them from L2, so both values are possible.
        without_own_writes = value - percent_of_dram_peak(min(modes.own_writes, MAX_NCU_WRITES), theirs)
        values += [without_own_writes, *modes.values(index, metric)]
    elif metric in L2_THROUGHPUTS or is_l2_count(metric):
        values += modes.values(index, metric)
        margin += min(modes.l2_spread(), MAX_L2_SPREAD)
    noise = modes.l2_noise if is_l2_count(metric) and value else 0
    low, high = min(values), max(values)
    return low - max(margin * abs(low), noise), high + max(margin * abs(high), noise)


def compare(
    our_launches: Sequence[Launch], their_launches: Sequence[Launch], modes: NcuModes
) -> tuple[int, list[Difference]]:
    """Returns the number of values that were compared, and those that are outside their allowed range."""
    compared, found = 0, []
    for index, (ours, theirs) in enumerate(zip(our_launches, their_launches, strict=True)):
        for metric in sorted(ours.keys() & theirs.keys()):
            if tolerance(metric, theirs) is None:
                continue
            compared += 1
            value, allowed = number(ours[metric]), allowed_range(index, metric, theirs, modes)
            is_allowed = value is not None and allowed is not None and allowed[0] <= value <= allowed[1]
            if ours[metric] != theirs[metric] and not is_allowed:
                found.append(Difference(index, theirs["Kernel Name"], metric, ours[metric], theirs[metric], allowed))
    return compared, found


def differences(rig: Rig, name: str, modes: NcuModes | None = None) -> tuple[int, list[Difference]]:
    """Compares the reports NAME.gsrep and NAME.ncu-rep. Without `modes`, only the fixed tolerances apply."""
    return compare(rig.launches(f"{name}.gsrep"), rig.launches(f"{name}.ncu-rep"), modes or NcuModes())


@functools.cache
def measure_ncu_modes(rig: Rig) -> NcuModes:
    """Runs ncu on kernels.cu under kernel replay and application replay, and on a kernel that writes nothing."""
    # These metrics take several passes, so kernel replay restores memory between them.
    metrics = [DURATION, DRAM_THROUGHPUT, *L2_THROUGHPUTS, L2_REQUESTS, *L2_REQUESTS_FROM_L1]
    runs = []
    for mode in ("kernel", "application"):
        flags = ["--replay-mode", mode, "--metrics", ",".join(metrics)]
        run(rig.their_counters(f"{mode}_replay", *flags) + rig.workload("kernels.cu"))
        runs.append(rig.launches(f"{mode}_replay.ncu-rep"))
    run(
        rig.their_counters("no_writes", "--set", "basic", "--metrics", DRAM_WRITES) + rig.workload("replay.cu", "reads")
    )
    return NcuModes(runs, float(rig.launches("no_writes.ncu-rep")[0][DRAM_WRITES].replace(",", "")))


def missing_metrics(rig: Rig, name: str) -> set[str]:
    """The metrics that, for some launch, have a value on ncu's details page and none on gpuscope's."""

    def with_values(report: str) -> set[tuple[str, str]]:
        rows = rig.page(report, "--print-metric-name", "name")
        rows = [row for row in rows if not row["Section Name"].startswith(OTHER_SECTIONS)]
        return {(row["ID"], row["Metric Name"]) for row in rows if row["Metric Value"] not in ("", "n/a", "no data")}

    return {metric for _, metric in with_values(f"{name}.ncu-rep") - with_values(f"{name}.gsrep")}
