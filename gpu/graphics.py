"""The checks of Vulkan, OpenGL and NVDEC, and the benchmark of the time that is added to a frame.

They need a C compiler, the headers of Vulkan, EGL and OpenGL and FFmpeg's headers for NVDEC, and no display.
"""

import argparse
import csv
import io
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from rig import WORKLOADS, Mismatch, Rig, expect, has_no_loss, printed, run
from turns import RunningProgram, added_times, check_limit

FRAMES = 50
PASSES = 3
MAX_LABEL_ERROR = 0.1
BENCHMARK_ROUNDS = 30
TURN_FRAMES = 40


@dataclass(frozen=True)
class Interface:
    """A graphics interface, with its workload and the names under which it is recorded."""

    name: str
    libraries: tuple[str, ...]
    # The label that the workload times with its own query.
    label: str
    gpu_report: str
    calls_table: str


VULKAN = Interface("vulkan", ("libvulkan.so.1",), "copy", "vulkan_gpu_marker_sum", "VULKAN_API")
OPENGL = Interface("opengl", ("libEGL.so.1", "libOpenGL.so.0"), "shade", "opengl_khr_gpu_range_sum", "OPENGL_API")


def compiled(rig: Rig, name: str, libraries: tuple[str, ...]) -> str:
    program = rig.folder / name
    run(["cc", "-O2", WORKLOADS / f"{name}.c", "-o", program, *(f"-l:{library}" for library in libraries)])
    return str(program)


def stats(rig: Rig, report: str, name: str) -> list[dict[str, str]]:
    text = run([rig.gpuscope, "stats", "-f", "csv", "-r", report, rig.folder / f"{name}.gsrep"]).stdout
    return list(csv.DictReader(io.StringIO(text)))


def renderer(output: str) -> str:
    return next(line for line in output.splitlines() if line.startswith("renderer ")).removeprefix("renderer ")


def check_labels(rig: Rig, api: Interface) -> str:
    command = [compiled(rig, f"{api.name}_frames", api.libraries), str(FRAMES), "2048", str(PASSES)]
    bare = run(command).stdout
    done = run([*rig.ours(api.name, "-t", f"{api.name}-annotations"), *command])
    expect("nothing lost, and no warning", has_no_loss(done.stderr) and "warning" not in done.stderr, True)
    expect("the image's checksum", printed(done.stdout, "checksum"), printed(bare, "checksum"))
    ranges = {row["Range"]: row for row in stats(rig, api.gpu_report, api.name)}
    expect("the labels", [int(ranges[name]["Instances"]) for name in ("frame", api.label)], [FRAMES, FRAMES])
    ours = float(ranges[api.label]["Total Time (ns)"])
    ratio, bare_ratio = (ours / float(printed(output, f"{api.label}_ns")) for output in (done.stdout, bare))
    if abs(ratio - 1) > MAX_LABEL_ERROR:
        raise Mismatch(f"the label takes {ratio:.3f} times what the program's own query gives")

    # The program waits for each frame, so a label that overlaps the next frame's recording is on a wrong clock.
    database = rig.open(f"{api.name}.gsrep")
    frame = "JOIN StringIds ON StringIds.id = textId WHERE value = 'frame' ORDER BY start"
    on_cpu = database.execute(f"SELECT start FROM GPUSCOPE_DEBUG_RANGE {frame.replace('textId', 'text')}").fetchall()
    on_gpu = database.execute(f"SELECT start, end FROM {api.name}_WORKLOAD {frame}").fetchall()
    early = max(cpu - start for (cpu,), (start, _) in zip(on_cpu, on_gpu, strict=True))
    late = max(end - cpu for (cpu,), (_, end) in zip(on_cpu[1:], on_gpu, strict=False))
    expect("the GPU's frames lie between the host's, to within 50 us", max(early, late) < 50_000, True)
    return (
        f"on {renderer(bare)}, a label of {ours / FRAMES / 1e3:.1f} us is {ratio:.3f} of the program's own query,"
        f" and {bare_ratio:.3f} of that in a run without gpuscope"
    )


def vulkan_labels(rig: Rig) -> str:
    return check_labels(rig, VULKAN)


def opengl_labels(rig: Rig) -> str:
    return check_labels(rig, OPENGL)


def nvdec_calls(rig: Rig) -> str:
    done = run([*rig.ours("nvdec", "-t", "nvvideo"), compiled(rig, "nvdec_frames", ("libdl.so.2",)), str(FRAMES)])
    expect("the frames", done.stdout.splitlines(), [f"shade {32 + frame}" for frame in range(FRAMES)])
    once = ["CreateVideoParser", "CreateDecoder", "DestroyVideoParser", "DestroyDecoder"]
    each = ["DecodePicture", "MapVideoFrame64", "UnmapVideoFrame64"]
    known = dict.fromkeys(once, 1) | dict.fromkeys(each, FRAMES) | {"ParseVideoData": FRAMES + 1}
    rows = stats(rig, "nvvideo_api_sum", "nvdec")
    expect("the calls", {row["Name"].removeprefix("cuvid"): int(row["Num Calls"]) for row in rows}, known)
    return f"{sum(known.values())} calls decode {FRAMES} frames"


CHECKS = [vulkan_labels, opengl_labels, nvdec_calls]


class RunningRenderer(RunningProgram):
    """A copy of a workload that renders a few frames on request."""

    def await_first_turn(self) -> None:
        """Cores differ in speed, so all later turns run on the same one."""
        os.sched_setaffinity(int(printed(self.await_line("turn_ns"), "thread")), {max(os.sched_getaffinity(0))})

    def frame_us(self) -> float:
        return self.take_turn("turn_ns") / 1e3

    def finish(self) -> None:
        output, _ = self.process.communicate()
        expect(f"the exit code, after {output[-500:]}", self.process.returncode, 0)


def start_copies(rig: Rig, api: Interface, program: str, passes: int) -> dict[str, RunningRenderer]:
    name, source = f"{api.name}-{passes}", f"{api.name}-annotations"
    theirs = [rig.nsys, "profile", "-f", "true", "-o", str(rig.folder / name), "-t", source]
    tools = {
        "bare": [],
        "gpuscope": rig.ours(name, "-t", source),
        "nsys": [*theirs, "-s", "none", "--cpuctxsw", "none"],
    }
    command = [program, str((BENCHMARK_ROUNDS + 1) * TURN_FRAMES), "64", str(passes)]
    return {
        tool: RunningRenderer(["env", f"TURN_FRAMES={TURN_FRAMES}", *prefix, *command])
        for tool, prefix in tools.items()
    }


def compare_frames(label: str, copies: dict[str, RunningRenderer]) -> bool:
    added = added_times({tool: copy.frame_us for tool, copy in copies.items()}, BENCHMARK_ROUNDS, "us a frame")
    name = f"{label}: microseconds added to a frame, with nsys's as the limit"
    return check_limit(name, added["gpuscope"], added["nsys"])


def frames(rig: Rig, _args: argparse.Namespace) -> list[bool]:
    """Compares the time that each tool adds to a small frame, with few labels and with many."""
    programs = {api: compiled(rig, f"{api.name}_frames", api.libraries) for api in (VULKAN, OPENGL)}
    cases = {(api, passes): start_copies(rig, api, programs[api], passes) for api in programs for passes in (2, 100)}
    everything = [copy for copies in cases.values() for copy in copies.values()]
    for copy in everything:
        copy.await_first_turn()
    results = [compare_frames(f"{api.name}, {passes + 2} labels", copies) for (api, passes), copies in cases.items()]
    with ThreadPoolExecutor(len(everything)) as pool:
        list(pool.map(RunningRenderer.finish, everything))
    # A tool that has recorded no GPU times has not paid for them.
    for api in programs:
        for report in (f"{api.name}-2.gsrep", f"{api.name}-2.nsys-rep"):
            tables = {name for (name,) in rig.open(report).execute("SELECT name FROM sqlite_master")}
            expect(f"calls in {report}", api.calls_table in tables, True)
            if f"{api.name.upper()}_WORKLOAD" not in tables:
                print(f"  {report} has no GPU times")
    return results
