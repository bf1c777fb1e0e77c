"""Runs torch.profiler in several ways, and prints what it saw, without the times that differ between runs.

Usage: python profiler_inside.py [first]
With `first`, the profiler starts before CUDA does. The last line says how often the kernel of XOR ran.
"""

import sys
import time
from collections import Counter

import torch
from torch.profiler import ProfilerActivity, profile, schedule

STEP_LAUNCHES = 25
SPIN_CYCLES = 100_000_000


def step() -> None:
    data = torch.empty(1024, dtype=torch.int16, device="cuda")
    for _ in range(STEP_LAUNCHES):
        data.bitwise_xor_(data)
    data.cpu()


def describe(name: str, profiler: profile) -> None:
    events = profiler.events()
    on_gpu = Counter(event.name for event in events if event.device_type.name == "CUDA")
    calls = Counter(event.name for event in events if event.name.startswith("cu"))
    # This needs the external correlation records that link a launch to its operator.
    of_operators = Counter(event.name for event in events for _ in event.kernels if event.name.startswith("aten::"))
    print(name, *(sorted(counts.items()) for counts in (on_gpu, calls, of_operators)), sep="\n  ")


def train() -> None:
    """The backward pass launches from another thread."""
    weights = torch.ones(256, device="cuda", requires_grad=True)
    (weights * weights).sum().backward()


def times() -> None:
    with profile() as profiler:
        began = time.perf_counter()
        torch.cuda._sleep(SPIN_CYCLES)
        torch.cuda.synchronize()
        waited_us = (time.perf_counter() - began) * 1e6
    events = profiler.events()
    (kernel,) = (event.time_range for event in events if event.device_type.name == "CUDA")
    (launch,) = (event.time_range for event in events if event.name == "cudaLaunchKernel")
    print("starts after its launch", -100 < kernel.start - launch.start < 2000)
    print("lasts as long as the wait", 0.9 < kernel.elapsed_us() / waited_us < 1)


def main() -> None:
    if sys.argv[1:] == ["first"]:
        with profile() as profiler:
            step()
        describe("first", profiler)
    else:
        step()
    train()
    torch.cuda._sleep(1)

    with profile() as profiler:
        step()
        train()
    describe("once", profiler)

    steps = schedule(wait=1, warmup=1, active=2, repeat=2)
    with profile(schedule=steps, on_trace_ready=lambda ready: describe("scheduled", ready)) as profiler:
        for _ in range(8):
            step()
            profiler.step()

    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        for _ in range(1000):
            step()
    describe("long", profiler)

    times()
    step()
    print("xor_launches", 1011 * STEP_LAUNCHES)


if __name__ == "__main__":
    main()
