import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
FIXTURES = ROOT / "crates/fixtures/data"
RECORDING = ROOT / "crates/testing"
TIMELINE = ROOT / "examples/timeline.gsrep"
PLANTED = FIXTURES / "kernels/planted.ncu-repz"
COMMAND = Path(sys.executable).with_name("gpuscope")


def command(*words, **options):
    return subprocess.run([COMMAND, *map(str, words)], capture_output=True, text=True, check=True, **options).stdout


def generate_job(folder, *flags):
    return json.loads(subprocess.check_output([sys.executable, ROOT / "bench/generate_job.py", folder, *flags]))


def compile_c(source, output, *flags):
    subprocess.run(["cc", "-O1", "-fPIC", "-pthread", RECORDING / source, *flags, "-ldl", "-o", output], check=True)


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", os.fspath(tmp_path / "cache"))
