"""Programs for the checks and the benchmark of `gpuscope monitor`.

Usage: python monitored.py planted gpu-bound|launch-bound|graph   2,000 steps, of which a few take three times as long
       python monitored.py undisturbed SECONDS                    a launch-bound loop with a graph of 4,000 kernels
       python monitored.py endless                                a GPU-bound loop that answers questions on its input
       python monitored.py on-demand                              a few steps of the case that each line of input names
"""

import functools
import itertools
import os
import runpy
import select
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import models
import torch
from model_runner import Step, captured, milliseconds

STEPS = 2000
RECENT_STEPS = 200
HOST_STALL = 900
# Where kernels are not traced, only the second of these can be named.
LONG_KERNELS = {"gpu-bound": [1500], "launch-bound": [1500, 1760], "graph": [1100, 1900]}
SHORT_SPIN_CYCLES = 2000
GRAPH_KERNELS = 4000
# The undisturbed loop runs on until it has had this many.
MIN_GRAPH_KERNELS = 10**8


def load_batch(stall_s: float) -> None:
    if stall_s:
        time.sleep(stall_s)  # guilty: host


def gather(table: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    """One kernel, which is slow if all rows are the same."""
    return table.index_add_(0, rows, torch.ones(len(rows), device="cuda"))


def planted(kind: str) -> None:
    # The first launch loads the kernel.
    torch.cuda._sleep(SHORT_SPIN_CYCLES)
    cycles_per_s = 10**7 / milliseconds(lambda: torch.cuda._sleep(10**7), 2) * 1e3
    if kind == "gpu-bound":
        model = models.training(models.gpt(layers=1, width=2048), batch=10)
    else:
        model = models.graphs(False) if kind == "graph" else functools.partial(eager_forward, models.gpt(layers=12))
    spread, table = torch.arange(1 << 21, device="cuda"), torch.zeros(1 << 21, device="cuda")
    rows, same = spread.clone(), torch.zeros_like(spread)
    if kind == "graph":
        model = captured(functools.partial(lambda forward: (forward(), gather(table, rows)), model))
    milliseconds(model, 25)
    starts: list[float] = []
    for step in range(1, STEPS + 1):
        # A host's speed drifts, so a planted time is relative to the latest steps.
        starts.append(time.monotonic())
        step_s = (starts[-1] - starts[max(0, step - 1 - RECENT_STEPS)]) / RECENT_STEPS
        is_long = step in LONG_KERNELS[kind]
        load_batch(2.2 * step_s if step == HOST_STALL and kind != "graph" else 0)
        if kind == "graph":
            rows.copy_(same if is_long else spread)
        model()
        if kind != "graph":
            torch.cuda._sleep(int(2.2 * step_s * cycles_per_s) if is_long else SHORT_SPIN_CYCLES)
        if kind != "graph" or step % 50 == 0:
            torch.cuda.synchronize()


def eager_forward(model: torch.nn.Module) -> None:
    with torch.no_grad():
        model(torch.zeros((1, 16), dtype=torch.long, device="cuda"))


def undisturbed(seconds: float) -> None:
    forward, value = models.graphs(False), torch.zeros(1, device="cuda")
    graph = captured(lambda: [value.add_(1) for _ in range(GRAPH_KERNELS)])
    print("ready pid", os.getpid(), flush=True)
    end = time.monotonic() + seconds
    times: list[float] = []
    while (start := time.monotonic()) < end or GRAPH_KERNELS * len(times) < MIN_GRAPH_KERNELS:
        graph()
        forward()
        torch.cuda.synchronize()
        times.append(time.monotonic() - start)
    median = statistics.median(times)
    slow = [round(seconds / median, 1) for seconds in times[1:] if seconds >= 2 * median]
    print("steps", len(times), "graph_kernels", GRAPH_KERNELS * len(times), "slow_steps", len(slow), slow)


def endless() -> None:
    """Answers a line of `steps` or `used_bytes` with that word and its value, and ends at any other."""
    step = models.clean(False)
    milliseconds(step)
    print("ready pid", os.getpid(), flush=True)
    for steps in itertools.count(1):
        milliseconds(step, 1)
        if select.select([sys.stdin], [], [], 0)[0]:
            free, total = torch.cuda.mem_get_info()
            answers, name = {"steps": steps, "used_bytes": total - free}, sys.stdin.readline().strip()
            if name not in answers:
                break
            print(name, answers[name], flush=True)
    print("ended")


def load(case: str) -> Callable[[], float]:
    """Returns a function that runs a few steps of a case, and returns the milliseconds of one."""
    if case == "decode":
        sys.argv[1:] = ["2", "8"]
        generate = runpy.run_path(str(Path(__file__).with_name("decode.py")))["generate"]
        torch.set_default_dtype(torch.float32)
        return lambda: float(generate(7)[0] * 1e3)
    step: Step = models.clean(False) if case == "clean" else models.graphs(case == "graphs-fixed")
    return lambda: milliseconds(step, {"clean": 2, "graphs-slow": 6, "graphs-fixed": 40}[case])


def on_demand() -> None:
    # This import takes long, so all copies make it at once.
    from transformers import LlamaForCausalLM  # noqa: F401, PLC0415

    loaded = functools.lru_cache(1)(load)
    print("ready", flush=True)
    for line in sys.stdin:
        run_steps = loaded(line.strip())
        # Cores differ in speed by more than the monitor costs, so each copy of this program runs on the same one.
        os.sched_setaffinity(0, {(os.cpu_count() or 1) - 1})
        print("token_ms", run_steps(), flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "planted":
        planted(sys.argv[2])
    elif sys.argv[1] == "undisturbed":
        undisturbed(float(sys.argv[2]))
    elif sys.argv[1] == "endless":
        endless()
    else:
        on_demand()
