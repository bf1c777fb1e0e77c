"""The command works however the wheel was installed, with no environment activated."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT

# The kernel cannot run a script whose interpreter has such a path.
FOLDER = "a folder with spaces"


def run(*words, **variables):
    subprocess.run(words, env={**os.environ, **variables}, check=True)


def pip_install(python, wheel, *flags, **variables):
    quietly = ["--quiet", "--disable-pip-version-check", "--no-compile", "--no-index"]
    run(sys.executable, "-m", "pip", "--python", python, "install", *quietly, *flags, wheel, **variables)


def empty_environment(folder, *flags):
    run(sys.executable, "-m", "venv", "--without-pip", *flags, folder / "venv")
    return folder / "venv/bin/python"


def in_venv(folder, wheel):
    pip_install(empty_environment(folder), wheel)
    return folder / "venv/bin/gpuscope"


def for_user(folder, wheel):
    pip_install(empty_environment(folder, "--system-site-packages"), wheel, "--user", HOME=str(folder))
    return folder / ".local/bin/gpuscope"


def in_target(folder, wheel):
    pip_install(empty_environment(folder), wheel, "--target", folder / "target")
    return folder / "target/bin/gpuscope"


def as_uv_tool(folder, wheel):
    folders = {"UV_TOOL_DIR": str(folder / "tools"), "UV_TOOL_BIN_DIR": str(folder / "links")}
    # The command is then a link to a link into uv's cache.
    flags = ["--quiet", "--offline", "--python", sys.executable, "--link-mode", "symlink"]
    run(sys.executable, "-m", "uv", "tool", "install", *flags, wheel, **folders)
    return folder / "links/gpuscope"


@pytest.mark.parametrize("install", [in_venv, for_user, in_target, as_uv_tool])
def test_the_command_finds_its_package(install):
    folder = Path(FOLDER).absolute()
    [wheel] = (ROOT / "target/wheels").glob("*.whl")
    words = [install(folder, wheel), "profile", "-t", "none", "grep", "SigIgn", "/proc/self/status"]
    bare = {"PATH": os.defpath, "HOME": str(folder)}
    # The tests may have inherited ignored signals, as a shell's background job does.
    shell = ["env", "--default-signal", "sh", "-c", """(trap '' PIPE; "$@"); true""", "sh"]
    output = subprocess.check_output([*shell, *words], env=bare, text=True)
    # SIGPIPE is signal 13.
    assert int(output.split()[1], 16) & 0xFFFFFFF == 1 << 12
