#!/usr/bin/env python3
"""Write the PyTorch traces of a data-parallel job with a planted straggler and skewed clocks, and print the truth.

In each step every rank computes, and then joins an all-reduce that ends on all ranks at once. Eight ranks share a host,
whose clock is off by up to half a second and drifts by up to 100 ppm. Times here are microseconds.
"""

import argparse
import json
import random
from dataclasses import dataclass
from pathlib import Path

RANKS_PER_HOST = 8
BASE_NS = 1_790_000_000 * 10**9
KERNEL_US = 100.0
TRANSFER_US = 800.0
# A kernel on another stream overlaps each all-reduce for this long.
OVERLAP_US = 200.0
ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)"


@dataclass(frozen=True)
class Clock:
    """A host's clock, which differs from the true time by an offset and a drift."""

    offset: float
    drift: float

    def read(self, time: float) -> float:
        return 1e6 + self.offset + time * (1 + self.drift)


@dataclass(frozen=True)
class RankStep:
    """One step of one rank: its start, the duration of each of its compute kernels, and the end of its all-reduce."""

    start: float
    kernel: float
    end: float


def simulate(args: argparse.Namespace, rng: random.Random) -> list[list[RankStep]]:
    steps: list[list[RankStep]] = [[] for _ in range(args.ranks)]
    ready = [0.0] * args.ranks
    for _ in range(args.steps):
        load = rng.uniform(0.9, 1.1)
        kernels = [KERNEL_US * load * rng.uniform(0.98, 1.02) for _ in ready]
        starts = [time + rng.uniform(20, 40) for time in ready]
        if args.straggler is not None and args.cause == "compute":
            kernels[args.straggler] *= 1.3
        elif args.straggler is not None:
            starts[args.straggler] += 0.3 * KERNEL_US * args.kernels
        for group in range(args.groups):
            members = range(group, args.ranks, args.groups)
            last = max(starts[rank] + args.kernels * kernels[rank] for rank in members)
            for rank in members:
                ready[rank] = last + TRANSFER_US + rng.uniform(-2, 2)
                steps[rank].append(RankStep(starts[rank], kernels[rank], ready[rank]))
    return steps


def events(steps: list[RankStep], clock: Clock, group: int, kernels: int) -> list[str]:
    written: list[str] = []

    def add(category: str, name: str, start: float, end: float, rest: str) -> None:
        begin = round(clock.read(start), 3)
        times = f'"ts":{begin:.3f},"dur":{round(clock.read(end), 3) - begin:.3f}'
        written.append(f'{{"ph":"X","cat":"{category}","name":"{name}",{times},{rest}}}')

    def launch(name: str, start: float, end: float, stream: int, more: str = "") -> None:
        arguments = f'"args":{{"correlation":{len(written) + 1}'
        add("cuda_runtime", "cudaLaunchKernel", start - 10, start - 5, f'"pid":9,"tid":9,{arguments}}}')
        add("kernel", name, start, end, f'"pid":0,"tid":{stream},{arguments},"device":0,"stream":{stream}{more}}}')

    for step in steps:
        add("user_annotation", "step", step.start - 15, step.end, '"pid":9,"tid":9')
        for index in range(kernels):
            launch(f"layer_{index % 20}", step.start + index * step.kernel, step.start + (index + 1) * step.kernel, 7)
        joined = step.start + kernels * step.kernel
        launch(ALL_REDUCE, joined, step.end, 20, f',"Process Group Name":"{group}"')
        launch("optimizer", joined, joined + OVERLAP_US, 7)
    return written


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--ranks", type=int, default=16)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--kernels", type=int, default=20, help="the number of kernels in each step")
    parser.add_argument("--straggler", type=int, help="a rank that takes 30%% longer")
    parser.add_argument("--cause", choices=["compute", "host"], default="compute")
    parser.add_argument("--groups", type=int, default=1, help="the number of process groups")
    parser.add_argument("--late", type=int, help="a rank whose recording misses the first three steps")
    args = parser.parse_args()
    rng = random.Random(args.ranks)
    hosts = range(0, args.ranks, RANKS_PER_HOST)
    clocks = [Clock(rng.uniform(-5e5, 5e5), rng.uniform(-1e-4, 1e-4)) for _ in hosts]
    args.folder.mkdir(parents=True, exist_ok=True)
    truth = []
    for rank, all_steps in enumerate(simulate(args, rng)):
        host = rank // RANKS_PER_HOST
        steps = all_steps[3 if rank == args.late else 0 :]
        header = {
            "distributedInfo": {"rank": rank, "world_size": args.ranks},
            "host_name": f"node{host}",
            "baseTimeNanoseconds": BASE_NS,
        }
        body = ",\n".join(events(steps, clocks[host], rank % args.groups, args.kernels))
        (args.folder / f"rank{rank}.json").write_text(f'{json.dumps(header)[:-1]},"traceEvents":[{body}]}}')
        middle = steps[len(steps) // 2].end
        truth.append(
            {
                "clock_offset_ns": 1e3 * (clocks[host].read(middle) - clocks[0].read(middle)),
                "waiting_ns": 1e3
                * sum(step.end - TRANSFER_US - step.start - args.kernels * step.kernel for step in steps),
                "moving_ns": 1e3 * TRANSFER_US * len(steps),
                "overlap_ns": 1e3 * OVERLAP_US * len(steps),
            }
        )
    print(json.dumps(truth))


if __name__ == "__main__":
    main()
