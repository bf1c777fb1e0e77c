"""The checks of `gpuscope monitor` on programs that end badly, and of a monitor that is asked for data or is killed."""

import contextlib
import os
import re
import signal
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path

from monitoring import monitor
from rig import LOG, Mismatch, Rig, expect, printed, run
from turns import RunningProgram

# The monitor needs about this long to find a loop that the GPU bounds, and to trace its kernels.
SETTLE_S = 8
MAX_ERROR = 0.1


def only_dump(rig: Rig, folder: Path, reason: str, *patterns: str) -> str:
    """Returns the account of the one dump besides slow steps, which must have this reason and match each pattern."""
    dumps = rig.diagnosis(folder.name)["monitor"]["dumps"]
    LOG.info("%s", run([rig.gpuscope, "analyze", folder]).stdout)
    dumps = [dump for dump in dumps if dump["reason"] not in ("slow-step", "summary")]
    accounts = [" ".join(dump["account"]) for dump in dumps]
    expect(f"the reasons of {accounts}", [dump["reason"] for dump in dumps], [reason])
    for pattern in patterns:
        if not re.search(pattern, accounts[0]):
            raise Mismatch(f"the dump does not have {pattern!r}: {accounts[0]}")
    return accounts[0]


def dump_at_the_end(rig: Rig, command: list[str], reason: str, *patterns: str) -> str:
    """The program's status and output must be as without the monitor."""
    prefix, folder = monitor(rig, reason)
    bare, monitored = run(command, expect=None), run(prefix + command, expect=None)
    expect("the status and the output", (monitored.returncode, monitored.stdout), (bare.returncode, bare.stdout))
    return only_dump(rig, folder, reason, *patterns)


def dump_of_a_crash(rig: Rig) -> str:
    return dump_at_the_end(rig, rig.workload("stress.cu", "abort"), "crash", "died of SIGABRT")


def dump_of_exhausted_memory(rig: Rig) -> str:
    plain = dump_at_the_end(rig, rig.workload("leak.cu", "oom"), "out-of-memory", r"could not allocate 4\.00 TiB")
    prefix, folder = monitor(rig, "pytorch")
    done = run(prefix + rig.workload("mem.py", "oom"), expect=1)
    asked = printed(done.stderr.partition("torch.OutOfMemoryError")[2], "allocate").removesuffix(".00")
    line = re.findall(r'mem\.py", line (\d+)', done.stderr)[-1]
    patterns = [f"allocate {asked}", f"mem.py:{line}", "GPU 0 had .* in use"]
    return f"{plain} | {only_dump(rig, folder, 'out-of-memory', *patterns)}"


def endless_training(rig: Rig, prefix: list[str]) -> RunningProgram:
    return RunningProgram(prefix + rig.workload("monitored.py", "endless"))


@contextlib.contextmanager
def settled(program: RunningProgram) -> Iterator[None]:
    """Waits until the monitor has found the program's loop. At the end, the program is killed."""
    pid = int(printed(program.await_line("ready"), "pid"))
    try:
        time.sleep(SETTLE_S)
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
        LOG.info("%s", program.process.communicate(timeout=30)[0])


def ask(program: RunningProgram, name: str) -> float:
    return program.take_turn(name, name)


def step_seconds(program: RunningProgram, seconds: float = 2) -> float:
    """The mean time of a step over the next seconds, by the program's own count."""
    first, start = ask(program, "steps"), time.monotonic()
    time.sleep(seconds)
    steps = ask(program, "steps") - first
    return (time.monotonic() - start) / steps


def expect_near(what: str, got: float, wanted: float) -> None:
    expect(f"whether {what}, {got:.4g}, is near {wanted:.4g}", abs(got / wanted - 1) <= MAX_ERROR, True)


def dumps_of_a_request_and_a_kill(rig: Rig) -> str:
    prefix, folder = monitor(rig, "request")
    session = f"request-{os.getpid()}"
    program = endless_training(rig, [*prefix, "--session-new", session])
    with settled(program):
        step_s = step_seconds(program)
        dump = Path(run([rig.gpuscope, "dump", "--session", session]).stdout.strip())
        requested = only_dump(rig, folder, "request")
        # A dump needs no other file.
        moved = dump.rename(rig.folder / "requested.gsrep")
        expect_near("a step after the dump", step_seconds(program), step_s)
    expect("the monitor's status", program.process.returncode, -signal.SIGKILL)
    killed = only_dump(rig, folder, "kill", "died of SIGKILL", "last recorded launch")
    expect_near("the diagnosis's step", rig.diagnosis(moved.name)["steady"]["steps"]["median_ns"] / 1e9, step_s)
    return f"{requested} | {killed}"


def prometheus_metrics(rig: Rig) -> str:
    program = endless_training(rig, [*monitor(rig, "prometheus")[0], "--prometheus", "0"])
    url = printed(program.await_line("gpuscope: serving"), "serving")
    expect(f"whether {url} is on loopback", url.startswith("http://127.0.0.1:"), True)
    with settled(program):
        step_s, steps, used_bytes = step_seconds(program), ask(program, "steps"), ask(program, "used_bytes")
        with urllib.request.urlopen(url, timeout=10) as response:
            page = response.read().decode()
    LOG.info("%s", page)
    values = {name: float(value) for name, value in re.findall(r"^gpuscope_(.+) (\S+)$", page, re.MULTILINE)}

    def total(pattern: str) -> float:
        return sum(value for name, value in values.items() if re.match(pattern, name))

    expect_near("the count of steps", total("steps_total"), steps)
    for what in ("step_median_seconds", 'step_part_seconds.*"gpu_', "kernel_family_seconds"):
        expect_near(what, total(what), step_s)
    expect_near("the GPU's used memory", total('gpu_memory_bytes.*"used"'), used_bytes)
    expect("whether there is an overhead within the budget", 0 < values["overhead_ratio"] <= 0.02, True)
    return f"{len(values)} series have the program's steps of {step_s * 1e3:.1f} ms, and its {used_bytes / 1e9:.1f} GB"


def monitor_stopped_and_killed(rig: Rig) -> str:
    program = endless_training(rig, monitor(rig, "killed")[0])
    with settled(program):
        step_s = {"running": step_seconds(program)}
        for state, number in [("stopped", signal.SIGSTOP), ("killed", signal.SIGKILL)]:
            program.process.send_signal(number)
            step_s[state] = step_seconds(program, 5)
            expect_near(f"a step when the monitor is {state}", step_s[state], step_s["running"])
        # The output closes only when the program has run its exit handlers.
        print("end", file=program.process.stdin, flush=True)
        expect("the program's last output", "".join(program.process.stdout or []), "ended\n")
    return ", ".join(f"{seconds * 1e3:.1f} ms a step with the monitor {state}" for state, seconds in step_s.items())


CHECKS: list[Callable[[Rig], str]] = [
    dump_of_a_crash,
    dump_of_exhausted_memory,
    dumps_of_a_request_and_a_kill,
    prometheus_metrics,
    monitor_stopped_and_killed,
]
