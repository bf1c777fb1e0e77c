"""Running a program under the profiler."""

from __future__ import annotations

import errno
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from .errors import Error, ProgramError
from .filters import PathLike
from .reports import Report

_REPORT_SUFFIXES = (".gsrep", ".nsys-rep", ".qdrep", ".ncu-rep", ".ncu-repz")
# These flags take no value.
_BARE_FLAGS = {"nvtx", "quiet"}


def profile(
    command: str | Sequence[PathLike],
    output: PathLike | None = None,
    *,
    overwrite: bool = False,
    check: bool = True,
    cwd: PathLike | None = None,
    env: Mapping[str, str] | None = None,
    **flags: object,
) -> Report:
    """Records a program's timeline, as `gpuscope profile` does, and opens the report.

    `command` is a list of words, or a string that is split as a shell would split it; no shell runs. `output` is the
    report's path, without patterns; by default the first free `reportN.gsrep`. `env` is added to this process's
    environment. Other keywords are flags, as in `trace=["cuda", "osrt"]` or `python_sampling=True`.

    If the program fails, this raises a `ProgramError` that holds the report, unless `check` is false.
    """
    return _run("profile", command, output, overwrite, check, cwd, env, flags)


def kernels(
    command: str | Sequence[PathLike],
    output: PathLike | None = None,
    *,
    overwrite: bool = False,
    check: bool = True,
    cwd: PathLike | None = None,
    env: Mapping[str, str] | None = None,
    **flags: object,
) -> Report:
    """Collects the counters of a program's kernels, as `gpuscope kernels` does, and opens the report.

    The arguments are those of `profile`, with flags such as `set="full"` or `kernel_name="regex:gemm"`.
    """
    return _run("kernels", command, output, overwrite, check, cwd, env, flags)


def explain(
    command: str | Sequence[PathLike],
    output: PathLike | None = None,
    *,
    overwrite: bool = False,
    check: bool = True,
    cwd: PathLike | None = None,
    env: Mapping[str, str] | None = None,
    **flags: object,
) -> Report:
    """Records a timeline and the counters of the kernels that matter, as `gpuscope explain` does, and opens the report.

    The arguments are those of `profile`.
    """
    return _run("explain", command, output, overwrite, check, cwd, env, flags)


def _flag_args(flags: Mapping[str, object]) -> Iterator[str]:
    """Converts keyword arguments to command-line flags."""
    for name, given in flags.items():
        flag = "--" + name.replace("_", "-")
        for value in given if isinstance(given, (list, tuple)) else [given]:
            if name in _BARE_FLAGS:
                yield from [flag] if value else []
            elif value is not None:
                yield f"{flag}={str(value).lower() if isinstance(value, bool) else value}"


def report_path(output: PathLike, overwrite: bool) -> Path:
    """Returns the absolute path of a `.gsrep` file to write. Raises `FileExistsError` if it must not be replaced."""
    path = Path(output).absolute()
    path = path.with_suffix(".gsrep") if path.suffix in _REPORT_SUFFIXES else path.with_name(f"{path.name}.gsrep")
    if not overwrite and os.path.lexists(path):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(path))
    return path


def _output_pattern(output: PathLike | None, overwrite: bool) -> str:
    """Returns the value for `-o`. It is absolute, so it does not depend on the program's working directory."""
    if output is None:
        return str(Path.cwd()).replace("%", "%%") + "/report%n"
    return str(report_path(output, overwrite)).replace("%", "%%")


def _run(
    subcommand: str,
    command: str | Sequence[PathLike],
    output: PathLike | None,
    overwrite: bool,
    check: bool,
    cwd: PathLike | None,
    env: Mapping[str, str] | None,
    flags: Mapping[str, object],
) -> Report:
    program = shlex.split(command) if isinstance(command, str) else [os.fspath(word) for word in command]
    if not program:
        raise ValueError("name the program to run")
    args = [
        subcommand,
        "-o",
        _output_pattern(output, overwrite),
        *(["-f"] if overwrite else []),
        *_flag_args(flags),
        "--",
        *program,
    ]
    # The command reports the final path, because it picks another if this one is taken or removed meanwhile.
    with tempfile.NamedTemporaryFile() as path_file:
        launcher = [sys.executable, "-m", "gpuscope", "--write-report-path-to", path_file.name]
        with subprocess.Popen([*launcher, *args], cwd=cwd, env={**os.environ, **(env or {})}) as process:
            code = _wait(process)
        written = os.fsdecode(path_file.read())
    if not written:
        raise ProgramError(f"nothing was recorded of {program[0]}; gpuscope's standard error says why", code)
    path = Path(written)
    try:
        report = Report(path)
    except Error as error:
        raise ProgramError(str(error), code) from error
    if code != 0 and check:
        raise ProgramError(f"{program[0]} ended with {code}; its report is {path}", code, report)
    return report


def _wait(process: subprocess.Popen[bytes]) -> int:
    try:
        return process.wait()
    except KeyboardInterrupt:
        # A notebook interrupts only this process. The recorder forwards SIGTERM to the program, and finishes the file.
        process.terminate()
        process.wait()
        raise
