"""PyTorch workers started by fork, by spawn and through a shell.

Usage: python workers.py all | one
Each worker launches its kernels inside an NVTX range that names how it was started.
"""

import multiprocessing
import shlex
import subprocess
import sys

import torch

LAUNCHES = 25


def work(how: str) -> None:
    data = torch.empty(1024, device="cuda")
    with torch.cuda.nvtx.range(how):
        for _ in range(LAUNCHES):
            data.add_(1)
    torch.cuda.synchronize()


def start_workers() -> None:
    workers = [
        multiprocessing.get_context("fork").Process(target=work, args=["fork"]),
        multiprocessing.get_context("spawn").Process(target=work, args=["spawn"]),
    ]
    for worker in workers:
        worker.start()
    subprocess.run(shlex.join([sys.executable, __file__, "one"]), shell=True, check=True)
    for worker in workers:
        worker.join()


if __name__ == "__main__":
    if sys.argv[1] == "all":
        start_workers()
    else:
        work("shell")
