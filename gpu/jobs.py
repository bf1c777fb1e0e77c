#!/usr/bin/env python3
"""Checks of `analyze` on ranks of real NCCL that share one GPU.

Run by itself, with `--folder`, it judges the recordings that `stragglers` left there, and needs no GPU.
"""

import argparse
import csv
import io
import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from harm import rank_outputs
from operators import side_by_side, table
from rig import DECODE_WINDOW, Rig, add_arguments, expect, run

DESCRIBED = ["--pytorch", "--python-sampling"]


class Case(NamedTuple):
    """A run of four_ranks.py, and what its analysis must say."""

    arguments: str
    kinds: list[str]
    # The rank, the cause, and the function or module at fault, where the recording can tell it.
    straggler: tuple[int, str, str | None] | None = None
    flags: list[str] = DESCRIBED


CASES = {
    "ddp": Case("ddp", ["data"]),
    "ddp-loader": Case("ddp --fault loader --rank 2", ["data"], (2, "host", "Rank.load_batch")),
    "pairs-work": Case("pairs --fault work --rank 1 --work 1.4", ["data"], (1, "compute", "*.mixer")),
    "fsdp": Case("fsdp --steps 10", ["data"]),
    "fsdp-work": Case("fsdp --fault work --rank 3 --steps 10", ["data"], (3, "compute", "*.mixer")),
    "pipeline": Case("pipeline --steps 10", ["pipeline"]),
    "pipeline-work": Case("pipeline --fault work --rank 2 --steps 10", ["pipeline"], (2, "compute", "*.mixer")),
    "relay-work": Case("relay --fault work --rank 1 --steps 10", ["pipeline"], (1, "compute", None), []),
    "grid-loader": Case(
        "grid --fault loader --rank 3 --steps 10",
        ["data", "tensor"],
        (3, "host", "Rank.load_batch"),
        DESCRIBED + DECODE_WINDOW,
    ),
    "experts-logging": Case(
        "experts --fault logging --rank 0 --steps 8", ["expert"], (0, "host", "Rank.log_metrics"), ["--python-sampling"]
    ),
    "gloo-loader": Case(
        "ddp --backend gloo --fault loader --rank 1 --steps 10", ["data"], (1, "host", "Rank.load_batch")
    ),
}


def record(rig: Rig, name: str) -> None:
    """The runs start side by side, and a lock gives each the GPU to itself for its steps."""
    workload = rig.workload("four_ranks.py", *CASES[name].arguments.split(), "--lock", str(rig.folder / "job.lock"))
    # PyTorch must count its GPUs without starting CUDA, as the ranks are forked afterwards.
    run(["env", "PYTORCH_NVML_BASED_CUDA_CHECK=1", *rig.ours(f"job-{name}", *CASES[name].flags), *workload])


def judge(rig: Rig, name: str) -> str:
    case = CASES[name]
    job = rig.diagnosis(f"job-{name}.gsrep")["job"]
    expect(f"the ranks of {name}", [rank["rank"] for rank in job["ranks"]], [0, 1, 2, 3])
    expect(f"the parallelism of {name}", [groups["kind"] for groups in job["parallelism"]], case.kinds)
    if "gloo" not in case.arguments:
        expect(f"the unmatched collectives of {name}", job["unmatched_collectives"], 0)
    found = [
        (own["rank"], own["cause"], own["module"] or (own["source"] or {}).get("function")) for own in job["stragglers"]
    ]
    expect(f"the stragglers of {name}", found, [case.straggler] if case.straggler else [])
    for pipeline in job["pipelines"]:
        expect(f"the stage that bounds {name}", pipeline["bottleneck"], case.straggler and case.straggler[0])
    gains = "".join(f", rank {own['rank']} for {own['cause']}, {own['speedup']}x" for own in job["stragglers"])
    return f"{name} {job['steady']['median_ns'] / 1e6:.0f} ms{gains}"


def collectives_by_communicator(rows: Iterable[dict[str, str]]) -> list[list[tuple[str, str]]]:
    """The operations and sizes of each communicator, whose id differs from run to run."""
    calls = defaultdict(list)
    for row in rows:
        calls[row["Communicator"]].append((row["Operation"], row["Bytes"]))
    return sorted(sorted(own) for own in calls.values())


def stragglers(rig: Rig) -> str:
    """Each planted rank and cause is named, and a balanced run names none."""
    side_by_side(lambda name: record(rig, name), CASES)
    return "; ".join(judge(rig, name) for name in CASES)


def stated_ranks(rig: Rig) -> str:
    """Each process of two_ranks.py sets its own `RANK`, which must win over the one that the launcher inherits."""
    inherited = ["env", "RANK=7"]
    tools = {"bare": [], "profile": inherited + rig.ours("stated-profile"), "nsys": rig.theirs("stated")}
    bare, profiled, _ = side_by_side(lambda tool: rank_outputs(rig, tools[tool], "60"), tools).values()
    expect("the output under profile", profiled, bare)
    expect("the output under explain", rank_outputs(rig, inherited + rig.explain("stated-explain"), "60"), bare)
    for report in ("stated-profile.gsrep", "stated-explain.gsrep"):
        stated = rig.open(report).execute("SELECT value FROM GPUSCOPE_PROPERTY WHERE name = 'rank' AND process")
        expect(f"the ranks that {report} states", sorted(value for (value,) in stated), ["0", "1"])
        expect(f"the straggler of {report}", rig.diagnosis(report)["job"]["straggler"], 1)

    # gpuscope converts a report with the nsys on its PATH.
    path = os.pathsep.join([str(Path(shutil.which(rig.nsys) or rig.nsys).resolve().parent), os.environ["PATH"]])
    stats = ["env", f"PATH={path}", rig.gpuscope, "stats", "-q", "-f", "csv", "-r", "job_operation_trace"]
    theirs = csv.DictReader(io.StringIO(run([*stats, rig.folder / "stated.nsys-rep"]).stdout))
    ours = table(rig, "job_operation_trace", "stated-profile")
    calls = [collectives_by_communicator(rows) for rows in (theirs, ours)]
    expect("the number of communicators", len(calls[1]), 2)
    expect("the collectives of each communicator in the .nsys-rep", *calls)
    measured = [kernel for kernel in rig.diagnosis("stated-explain.gsrep")["kernels"] if kernel["counters"]]
    expect("whether any kernel has counters", bool(measured), True)
    return (
        f"ranks 0 and 1 under profile and explain, which measures {len(measured)} kernels;"
        f" the .nsys-rep has the same {len(ours)} collectives in 2 communicators"
    )


CHECKS: list[Callable[[Rig], str]] = [stragglers, stated_ranks]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser)
    recordings = Rig(parser.parse_args())
    for case_name in CASES:
        print(judge(recordings, case_name))
