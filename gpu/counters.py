"""Checks of `gpuscope kernels`, against known truth and against ncu. The benchmark compares `kernels.cu` with ncu."""

import subprocess
from collections import Counter
from collections.abc import Callable

from beside_ncu import DURATION, differences, number
from rig import REPEATABLE, Launch, Rig, expect, printed, run

BLOCKS = "sm__ctas_launched.sum"
INSTRUCTIONS = "smsp__inst_executed.sum"
SAMPLES = "smsp__pcsamp_sample_count"
ONE_PASS = ["--metrics", f"{BLOCKS},{DURATION}"]
# The cache metrics force several passes.
CACHES = "l1tex__t_requests.sum,l1tex__t_sectors.sum,lts__t_sector_hit_rate.pct"
FEW_PASSES = ["--metrics", f"{BLOCKS},{DURATION},{INSTRUCTIONS},{CACHES}"]
APPLICATION = ["--replay-mode", "application"]


def measure(rig: Rig, name: str, flags: list[str], command: list[str], last_line: str = "ok") -> list[Launch]:
    """Collects counters, and checks the program's last line and that each launch counted the blocks of its own grid."""
    done = run(rig.our_counters(name, *flags) + command)
    expect("the program's last line", done.stdout.splitlines()[-1:], last_line.splitlines())
    expect("warnings", [line for line in done.stderr.splitlines() if "warning" in line], [])
    launches = rig.launches(f"{name}.gsrep")
    for launch in launches:
        if number(launch.get("launch__grid_size", "")):
            expect(f"blocks of {launch['Kernel Name']}", launch[BLOCKS], launch["launch__grid_size"])
    return launches


def names(launches: list[Launch]) -> list[str]:
    return [launch["Kernel Name"].split("(")[0] for launch in launches]


def replay_modes(rig: Rig) -> str:
    command = rig.workload("kernels.cu")
    by_kernel = measure(rig, "by_kernel", FEW_PASSES, command)
    by_application = measure(rig, "by_application", FEW_PASSES + APPLICATION, command)
    expect("launches", len(by_kernel), 20)
    expect("instructions", *([launch[INSTRUCTIONS] for launch in found] for found in (by_application, by_kernel)))
    expect("launches in one pass", names(measure(rig, "one_pass", ONE_PASS, command)), names(by_kernel))
    return f"kernel and application replay agree on 20 launches, in {by_kernel[0]['profiler__replayer_passes']} passes"


def sequences(rig: Rig) -> str:
    """Launches that share passes must count what they count when each is replayed before it runs."""

    def instructions(end: str, *flags: str) -> list[Launch]:
        return measure(rig, "sequence", [*FEW_PASSES, "-k", "counted", *flags], rig.workload("sequence.cu", end))

    alone = [launch[INSTRUCTIONS] for launch in instructions("return", "--launches-per-replay", "1")]
    expect("launches, and whether their counts vary", (len(alone), len(set(alone)) > 5), (11, True))
    expect("instructions before a sleep", [launch[INSTRUCTIONS] for launch in instructions("sleep")], alone)
    for end in ("return", "_exit"):
        launches = instructions(end, "--section", "SourceCounters")
        for metric in (INSTRUCTIONS, "inst_executed"):
            expect(f"{metric} before {end}", [launch[metric] for launch in launches], alone)
    return "11 launches count the same alone and together, across copies, constants, threads, attributes and exits"


def saved_memory(rig: Rig) -> str:
    chosen = [*FEW_PASSES, "-k", "regex:accumulate|vector_add"]
    for flags, ballast in [
        ([], ["60"]),
        (APPLICATION, ["60"]),
        (["--save-on-device", "0"], []),
        (["--save-on-device", "0", "--save-on-host", "0"], []),
        (["--cache-control", "none"], []),
    ]:
        launches = measure(rig, "saved", chosen + flags, rig.workload("kernels.cu", *ballast))
        expect(f"launches with {flags}", names(launches), ["vector_add", "accumulate"])
    return "ok with 60 GiB of unused allocations, and with memory saved on the host and on disk"


def kinds_of_memory(rig: Rig) -> str:
    launches = measure(rig, "memory", [*FEW_PASSES, "--replay-despite", "pinned"], rig.workload("replay.cu", "memory"))
    expect("launches", len(launches), 6)
    return "pooled, managed, mapped and pinned memory, and variables"


def kinds_of_launch(rig: Rig) -> str:
    flags = ["--section", "LaunchStats", "--section", "Occupancy"]
    command = rig.workload("replay.cu", "launches")
    measure(rig, "launches", flags + FEW_PASSES, command)
    run(rig.their_counters("launches", *flags) + command)
    compared, found = differences(rig, "launches")
    expect("differences", list(map(str, found)), [])
    return f"cooperative, clustered and with shared memory; {compared} values match ncu's"


def system_calls(rig: Rig) -> str:
    command = rig.workload("replay.cu", "system")
    done = run(rig.our_counters("system", *FEW_PASSES) + command)
    expect("output", done.stdout, "printed 1\nok\n")
    counts = [(launch[BLOCKS], launch["profiler__replayer_passes"] == "1") for launch in rig.launches("system.gsrep")]
    expect("blocks, and which had one pass", counts, [("1", False), ("1", False), ("1", True)])
    expect("launches", len(measure(rig, "system", FEW_PASSES + APPLICATION, command)), 3)
    return "printf and a surface under kernel replay, and malloc in one pass and under application replay"


def printing_kernels(rig: Rig) -> str:
    tool = rig.our_counters("printing", *FEW_PASSES, "--replay-despite", "managed")
    output = run(tool + rig.workload("replay.cu", "print")).stdout
    for label, count in [("printed", 30), ("own", int(printed(output, "lines")))]:
        lines = [line for line in output.splitlines() if line.startswith(label)]
        expect(f"the lines with {label!r}", lines, [f"{label} {number + 1}" for number in range(count)])
    passes = [launch["profiler__replayer_passes"] for launch in rig.launches("printing.gsrep")]
    expect("replayed launches", len(passes) - passes.count("1"), 30)
    return "30 replayed kernels print once each, and another thread that waits for them keeps its own lines"


def graphs(rig: Rig) -> str:
    command = rig.workload("replay.cu", "graph")
    for replay in ([], APPLICATION):
        expect("nodes", names(measure(rig, "nodes", FEW_PASSES + replay, command)), ["add_to", "twice"] * 2)
        whole = measure(rig, "whole", [*FEW_PASSES, *replay, "--graph-profiling", "graph"], command)
        expect("graphs", [(number(launch[BLOCKS]) or 0) >= 2 for launch in whole], [True, True])
    return "by node and whole, under kernel and application replay"


def unloaded_code(rig: Rig) -> str:
    done = run(rig.our_counters("unload", "--section", "SourceCounters") + rig.workload("replay.cu", "unload"))
    expect("the output, and the warning", (done.stdout, "only one context" in done.stderr), ("ok\n", True))
    counted = [launch["inst_executed"] == launch[INSTRUCTIONS] for launch in rig.launches("unload.gsrep")]
    expect("launches whose instructions add up to the hardware's count", counted, [True, True, True, False])
    return "counts for each instruction in modules that are unloaded, and a warning after a reset"


def flushed_caches(rig: Rig) -> str:
    """The kernel reads 256 MiB and writes nothing, so any DRAM write is a dirty L2 line left by the profiler."""
    metrics = ["dram__bytes_read.sum", "dram__bytes_write.sum"]
    command = rig.workload("replay.cu", "reads")
    flags = ["--set", "basic", "--metrics", ",".join(metrics)]
    megabytes = []
    for tool, report in [(rig.our_counters, "reads.gsrep"), (rig.their_counters, "reads.ncu-rep")]:
        run(tool("reads", *flags) + command)
        megabytes.append([float(rig.launches(report)[0][metric].replace(",", "")) / 1e6 for metric in metrics])
    (read, written), (_, written_by_ncu) = megabytes
    result = f"{read:.1f} MB read and {written:.2f} MB written, where ncu has {written_by_ncu:.2f} MB written"
    expect(f"whether that is the kernel's own traffic: {result}", abs(read - 2**28 / 1e6) < 1 and written < 1, True)
    return result


def first_launch(rig: Rig) -> str:
    """Each launch counts a machine-dependent number of memory barriers. A profiler without a warm-up adds 2,400."""
    barriers = "lts__t_requests_op_membar.sum"

    def count(flags: list[str], kernels: str) -> float:
        chosen = [*flags, "--metrics", f"{BLOCKS},{barriers}", "-k", f"regex:{kernels}"]
        return float(measure(rig, "first", chosen, rig.workload("kernels.cu"))[-1][barriers].replace(",", ""))

    as_second = count([], "small_grid|accumulate")
    modes = [[], ["--set", "basic"], ["--set", "basic", *APPLICATION], ["--cache-control", "none"]]
    extra = max(count(flags, "accumulate") for flags in modes) - as_second
    result = f"a kernel counts {extra:.0f} more memory barriers as the first launch than as the second"
    expect(f"whether the profiler was warm: {result}", extra < 1500, True)
    return result


def two_processes(rig: Rig) -> str:
    launches = measure(rig, "timeline", ONE_PASS, rig.workload("timeline.cu"), last_line="")
    expect("kernels of each process", list(Counter(launch["Process ID"] for launch in launches).values()), [59, 59])
    return "all 118 kernels of timeline.cu, 60 of them in graphs"


def overlapping_range(rig: Rig) -> str:
    flags = [*FEW_PASSES, "--replay-mode", "app-range", "--nvtx-include", "pair/"]
    (pair,) = measure(rig, "range", flags, rig.workload("replay.cu", "overlap"))
    milliseconds = (number(pair[DURATION]) or 0) / 1e6
    expect(
        f"blocks, and whether {milliseconds} ms is one kernel's time",
        (pair[BLOCKS], 20 <= milliseconds < 30),
        ("6", True),
    )
    return f"two kernels of 20 ms took {milliseconds:.1f} ms as one range"


def two_tools_at_once(rig: Rig) -> str:
    """Two independent runs of gpuscope share one GPU, so one has to wait until the other releases the counters."""
    flags = [*FEW_PASSES, "--section", "SourceCounters", "-c", "5"]
    commands = [rig.our_counters(name, *flags) + rig.workload("kernels.cu") for name in "ab"]
    running = [subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) for command in commands]
    expect("exit codes", [process.wait() for process in running], [0, 0])
    first, second = (rig.launches(f"{name}.gsrep") for name in "ab")
    expect("blocks", *([launch[BLOCKS] for launch in launches] for launches in (first, second)))
    expect("launches with samples", sum(bool(number(launch.get(SAMPLES, ""))) for launch in first + second), 10)
    return "both got their counts and samples"


def numba_and_triton(rig: Rig) -> str:
    (sharpen,) = measure(rig, "sharpen", FEW_PASSES, rig.workload("sharpen.py"))
    launches = measure(rig, "softmax", FEW_PASSES, rig.workload("softmax.py"))
    expect("blocks", [sharpen[BLOCKS], launches[names(launches).index("softmax")][BLOCKS]], ["65536", "4096"])
    return f"sharpen, and softmax among {len(launches) - 1} kernels of PyTorch"


def pytorch_model(rig: Rig) -> str:
    command = rig.workload("decode.py", "2", "2")
    flags = [*FEW_PASSES, "--section", "SourceCounters", "--profile-from-start", "off", "-c", "70"]
    done = run(REPEATABLE + rig.our_counters("model", *flags) + command)
    expect("checksum", printed(done.stdout, "output"), printed(run(REPEATABLE + command).stdout, "output"))
    launches = rig.launches("model.gsrep")
    expect("launches with their own counts", sum(one[BLOCKS] == one["launch__grid_size"] for one in launches), 70)
    expect("launches with counts for each instruction", sum(bool(one["inst_executed"]) for one in launches), 70)
    expect("whether any has samples", any(number(one[SAMPLES]) for one in launches), True)
    return "70 kernels of decode.py, whose result is unchanged"


def tensor_roofline(rig: Rig) -> str:
    """A large dense product has its true number of operations, and comes near the dense peak."""
    run(rig.our_counters("gemms", "--set", "roofline", "--profile-from-start", "off") + rig.workload("gemms.py"))
    section = ["--section", "SpeedOfLight_HierarchicalTensorRooflineChart", "--print-details", "all"]
    values = {(row["ID"], row["Metric Name"]): row["Metric Value"] for row in rig.page("gemms.gsrep", *section)}
    figures = []
    for launch, kind in zip(rig.launches("gemms.gsrep"), ["BF16", "FP16"], strict=True):
        for row, peak in [(kind, "Dense Peak"), (f"{kind} dense, wgmma", "Peak")]:
            achieved, limit, of_roof = (
                number(values[launch["ID"], f"{row}: {column}"]) or 0 for column in ("Achieved", peak, "Of Lowest Roof")
            )
            operations = achieved * (number(launch[DURATION]) or 0) / 1e9 / (2 * 8192**3)
            figures.append(f"{row} {achieved / 1e12:.0f} of {limit / 1e12:.0f} TFLOP/s, {of_roof:.0f}% of its roof")
            expect(f"whether {row} has {operations:.3f} of its operations", abs(operations - 1) < 0.03, True)
            expect(f"whether {figures[-1]} is near", 0.75 * limit < achieved <= limit and 75 < of_roof <= 100, True)
    return "; ".join(figures)


CHECKS: list[Callable[[Rig], str]] = [
    replay_modes,
    sequences,
    saved_memory,
    kinds_of_memory,
    kinds_of_launch,
    system_calls,
    printing_kernels,
    graphs,
    unloaded_code,
    flushed_caches,
    first_launch,
    two_processes,
    overlapping_range,
    two_tools_at_once,
    numba_and_triton,
    pytorch_model,
    tensor_roofline,
]
