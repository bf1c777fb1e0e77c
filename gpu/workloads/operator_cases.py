"""PyTorch programs for the checks and the benchmark of operators.

Usage: python operator_cases.py beside CASE OUT.json   a few steps in a capture range, and in torch.profiler too
       python operator_cases.py on-demand CASE [yes]   a few steps for each line of input; with `yes`, in torch.profiler
       python operator_cases.py sharded                training under FSDP, on one rank
       python operator_cases.py spawned                training under DDP, on two spawned ranks that share the GPU
       python operator_cases.py replayed               training with CUDA graphs, and a custom operator
CASE is `decode`, a case of models.py, or `large_blocks`: the case `graphs` with tensors of 1 MiB or more.
"""

import contextlib
import os
import runpy
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import models
import torch
import triton
import triton.language as tl


def large_blocks() -> Callable[[], object]:
    model, tokens = models.gpt(layers=24), torch.randint(8192, (1, 512), device="cuda")
    step: Callable[[], object] = torch.no_grad()(lambda: model(tokens))
    return step


def load(case: str) -> Callable[[], float]:
    """Returns a function that runs a few steps of a case, and returns their median seconds."""
    if case == "decode":
        sys.argv[1:] = ["1"]
        # decode.py's own capture range is left out.
        with mock.patch("torch.cuda.profiler.start"), mock.patch("torch.cuda.profiler.stop"):
            generate = runpy.run_path(str(Path(__file__).with_name("decode.py")))["generate"]
        return lambda: float(generate(3)[0])
    step = large_blocks() if case == "large_blocks" else getattr(models, case)(False)

    def seconds() -> float:
        start = time.perf_counter()
        step()
        torch.cuda.synchronize()
        return time.perf_counter() - start

    return lambda: statistics.median(seconds() for _ in range(5))


def beside(case: str, trace: str) -> None:
    steps = load(case)
    steps()
    with torch.profiler.profile(record_shapes=True) as profiler:
        torch.cuda.profiler.start()
        steps()
        torch.cuda.profiler.stop()
    profiler.export_chrome_trace(trace)


def on_demand(case: str, profiles: str = "") -> None:
    steps = load(case)
    for _ in range(4):
        steps()
    # Cores differ in speed by more than the profilers do, so each copy of this program runs on the same one.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print("ready", flush=True)
    for _ in sys.stdin:
        with torch.profiler.profile(record_shapes=True, with_stack=True) if profiles else contextlib.nullcontext():
            seconds = steps()
        print("token_ms", seconds * 1e3, flush=True)


def train(model: torch.nn.Module) -> None:
    step = models.training(model, batch=2)
    for _ in range(30):
        step()
    torch.cuda.synchronize()


def sharded() -> None:
    from torch.distributed.fsdp import FullyShardedDataParallel
    from torch.distributed.fsdp.wrap import ModuleWrapPolicy

    os.environ.update(NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
    with tempfile.TemporaryDirectory() as folder:
        torch.distributed.init_process_group("nccl", f"file://{folder}/store", rank=0, world_size=1)
        policy = ModuleWrapPolicy([models.Block])
        train(FullyShardedDataParallel(models.gpt(layers=4, width=2048), auto_wrap_policy=policy, use_orig_params=True))
        torch.distributed.destroy_process_group()


def train_rank(rank: int, folder: str) -> None:
    # NCCL refuses two ranks on one GPU of one host, so each claims a host of its own.
    os.environ.update(NCCL_HOSTID=f"host{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
    torch.distributed.init_process_group("nccl", f"file://{folder}/store", rank=rank, world_size=2)
    train(torch.nn.parallel.DistributedDataParallel(models.gpt(layers=2, width=256)))
    torch.distributed.destroy_process_group()


def spawned() -> None:
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(train_rank, (folder,), nprocs=2)


@triton.jit
def double_kernel(source, target, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + at, 2 * tl.load(source + at))


@torch.library.custom_op("cases::double", mutates_args=())
def double(x: torch.Tensor) -> torch.Tensor:
    doubled = torch.empty_like(x)
    double_kernel[(x.numel() // 256,)](x, doubled, BLOCK=256, num_warps=2, num_stages=1)
    return doubled


def replayed() -> None:
    double(torch.ones(4, 256, device="cuda"))
    train(torch.compile(models.gpt(layers=2, by_hand="gelu"), mode="reduce-overhead"))


if __name__ == "__main__":
    globals()[sys.argv[1].replace("-", "_")](*sys.argv[2:])
