import os
import signal
import subprocess
import sys
from pathlib import Path

import gpuscope
import pytest
from conftest import COMMAND, ROOT, TIMELINE, command, compile_c

pytestmark = pytest.mark.filterwarnings("ignore::gpuscope.TraceWarning")

ANNOTATED = """
import asyncio, gpuscope

@gpuscope.range("step")
def step():
    with gpuscope.range("inner"):
        raise KeyError

@gpuscope.range("request")
async def request():
    await asyncio.sleep(0.01)

async def serve():
    await asyncio.gather(request(), request())

for _ in range(3):
    try:
        step()
    except KeyError:
        pass
asyncio.run(serve())
"""


def stand_in(folder, libraries=()):
    """The stand-ins for the driver and CUPTI of the Rust tests, and the environment that finds them."""
    compile_c(f"{folder}/driver.c", "libcuda.so.1", "-shared", "-Wl,-soname,libcuda.so.1")
    compile_c(f"{folder}/cupti.c", "libcupti.so.13", "-shared", "-Wl,-soname,libcupti.so.13", "libcuda.so.1")
    compile_c(f"{folder}/program.c", "program", "libcuda.so.1")
    for library in libraries:
        compile_c(f"{folder}/nvidia.c", library, "-shared")
    return {"LD_LIBRARY_PATH": os.getcwd()}


def test_ranges_are_recorded_and_do_nothing_without_a_profiler():
    subprocess.run([sys.executable, "-c", ANNOTATED], check=True)
    report = gpuscope.profile([sys.executable, "-c", ANNOTATED], trace="nvtx")
    found = {row["Range"]: (row["Instances"], row["Style"]) for row in report.stats("nvtx_sum").to_pylist()}
    assert found == {":step": (3, "PushPop"), ":inner": (3, "PushPop"), ":request": (2, "StartEnd")}
    assert report.path == Path("report1.gsrep").absolute()
    assert gpuscope.profile("true", trace="none").path.name == "report2.gsrep"


def test_profile_returns_the_kernels_of_a_program():
    report = gpuscope.profile("./program launch k 3", "100%p", env=stand_in("stand_in"), cuda_memory_usage=False)
    [row] = report.stats("cuda_gpu_kern_sum").to_pylist()
    assert (row["Name"], row["Instances"], report.path.name) == ("k", 3, "100%p.gsrep")


def test_kernels_returns_the_launches_of_a_program():
    env = stand_in("stand_in/counting", ["libnvperf_host.so", "libnvperf_target.so"])
    env["STAND_IN_CUBIN"] = str(ROOT / "crates/cubin/tests/fixtures/uses.sm_90.cubin")
    report = gpuscope.kernels("./program launch add 3", env=env, launch_count=2, metrics="sm__inst_executed.sum")
    found = [(launch.name, launch.metrics["sm__inst_executed.sum"].value) for launch in report.launches]
    assert found == [("add", 1), ("add", 2)]


def test_a_failure_keeps_the_report_and_harms_no_other():
    with pytest.raises(gpuscope.ProgramError) as failure:
        gpuscope.profile(["sh", "-c", "sleep 0.01; exit 3"], "run", trace=["osrt", "nvtx"])
    assert failure.value.returncode == 3 and len(failure.value.report.stats("osrt_sum")) > 0
    kept = Path("run.gsrep").read_bytes()
    with pytest.raises(FileExistsError):
        gpuscope.profile("true", "run")
    for arguments in [{"command": "no-such-program"}, {"command": "true", "no_such_flag": 1}]:
        with pytest.raises(gpuscope.ProgramError, match="nothing was recorded"):
            gpuscope.profile(output="run", overwrite=True, **arguments)
        with pytest.raises(gpuscope.ProgramError, match="nothing was recorded"):
            gpuscope.profile(**arguments)
    assert list(Path().glob("*.gsrep")) == [Path("run.gsrep")] and Path("run.gsrep").read_bytes() == kept
    assert gpuscope.profile("false", "run", overwrite=True, check=False, trace="none").has_timeline


def test_the_command_leaves_the_program_as_it_is():
    # The first 28 signals: glibc has two later ones for itself.
    script = ["/bin/sh", "-c", "grep -E 'Sig(Ign|Blk)' /proc/self/status | cut -c 18-; echo ${LC_CTYPE-unset}"]
    bare = {"PATH": os.defpath, "XDG_CACHE_HOME": os.environ["XDG_CACHE_HOME"]}
    alone = subprocess.run(script, env=bare, capture_output=True, text=True).stdout
    assert command("profile", "-t", "none", *script, env=bare) == alone
    assert subprocess.run([COMMAND, "profile", "-t", "none", "sh", "-c", "exit 9"]).returncode == 9


def test_the_command_passes_on_closed_descriptors_and_what_its_shell_ignores():
    probe = "grep SigIgn /proc/self/status >&2; ls /proc/$$/fd >&2"
    script = """trap '' PIPE XFSZ INT; "$@" <&- >&- 7</dev/null; true"""
    alone, profiled = (
        subprocess.run(["sh", "-c", script, "sh", *launcher, "sh", "-c", probe], capture_output=True, text=True).stderr
        for launcher in ([], [COMMAND, "profile", "-t", "none"])
    )
    assert "7" in alone.split() and profiled.partition("gpuscope:")[0] == alone


def signal_masks(*launcher, ignored=(), blocked=()):
    """The masks of blocked and ignored signals that a program gets from a parent that is no shell."""

    def prepare():
        for number in ignored:
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)

    probe = ["grep", "-E", "Sig(Blk|Ign)", "/proc/self/status"]
    return subprocess.check_output([*launcher, *probe], preexec_fn=prepare, text=True)


@pytest.mark.parametrize("ignored", [(), ("SIGPIPE",), ("SIGXFSZ",), ("SIGPIPE", "SIGXFSZ", "SIGINT", "SIGCHLD")])
def test_the_command_passes_on_the_signals_of_any_parent(ignored):
    state = {"ignored": [signal.Signals[name] for name in ignored], "blocked": [signal.SIGUSR1]}
    assert signal_masks(COMMAND, "profile", "-t", "none", **state) == signal_masks(**state)


def test_from_python_the_program_gets_the_signals_that_subprocess_gives():
    state = {"ignored": [signal.SIGPIPE, signal.SIGHUP], "blocked": [signal.SIGUSR1]}
    expected = signal_masks(sys.executable, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:])", **state)
    assert expected != signal_masks(**state)
    assert signal_masks(sys.executable, "-m", "gpuscope", "profile", "-t", "none", **state) == expected
    through_api = "import gpuscope, sys; gpuscope.profile(sys.argv[1:], trace='none')"
    assert signal_masks(sys.executable, "-c", through_api, **state) == expected


def test_the_command_runs_under_its_own_name():
    assert command("profile", "-t", "none", "sh", "-c", "cat /proc/$PPID/comm") == "gpuscope\n"


def test_the_report_is_found_where_it_has_gone():
    report = gpuscope.profile(["sh", "-c", "sleep .3; mv out moved"], "out/run", trace="osrt")
    assert report.path == Path("moved/run.gsrep").resolve()


def test_the_wheels_own_wrappers_let_a_thread_be_cancelled():
    compile_c("programs/blocking.c", "blocking", "-fexceptions")
    assert command("profile", "-t", "osrt", "./blocking", "rely") == "all held\n"


def test_links_to_the_command_act_as_nsys():
    subprocess.run([sys.executable, "-m", "gpuscope", "shims", "links"], check=True)
    words = ["stats", "-f", "csv", "-r", "cuda_gpu_kern_sum", TIMELINE]
    assert subprocess.check_output(["links/nsys", *words], text=True) == command(*words, "--raw-text")
