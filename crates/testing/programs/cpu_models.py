"""Runs PyTorch on the CPU, with launches through the stand-in driver. The arguments name the scenarios to run.

A comment such as `# line: up` marks a line that the tests look for.
"""

import ctypes
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import nn

driver = ctypes.CDLL("libcuda.so.1")
operators = ctypes.CDLL("libpytorch_stand_in.so")
operators.standInHookPytorch()
torch.set_num_threads(1)
torch.manual_seed(0)
driver.standInSync()


class Block(nn.Module):
    def __init__(self, is_plain: bool) -> None:
        super().__init__()
        self.up, self.down = nn.Linear(8, 32, bias=not is_plain), nn.Linear(32, 8, bias=False)
        self.is_plain = is_plain

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.up(x)  # line: up
        if not self.is_plain:
            x = nn.functional.gelu(x)  # line: gelu
        return self.down(x)  # line: down


class Model(nn.Module):
    """A plain one has only matrix products, for which Inductor needs no C++ compiler."""

    def __init__(self, is_plain: bool = False) -> None:
        super().__init__()
        self.blocks = nn.Sequential(Block(is_plain), Block(is_plain))
        self.head = nn.Linear(8, 5, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.blocks(x)
        return self.head(x)  # line: head


def trainer(model: Any) -> Callable[[torch.Tensor], torch.Tensor]:
    optimizer = torch.optim.SGD(model.parameters(), 0.125, foreach=True)

    def step(batch: torch.Tensor) -> torch.Tensor:
        loss: torch.Tensor = model(batch).mean()  # line: loss
        loss.backward()
        optimizer.step()  # line: optimizer
        optimizer.zero_grad()
        return loss

    return step


def collate(rows: list[torch.Tensor]) -> torch.Tensor:
    time.sleep(0.02)  # line: collate
    return torch.stack(rows)


def eager() -> None:
    step = trainer(Model())
    for batch in torch.utils.data.DataLoader(torch.randn(120, 8), 4, collate_fn=collate):
        if loss := step(batch):  # line: hidden wait
            driver.standInSync()  # line: wait
    print(loss.item())


def profiled() -> None:
    """Writes PyTorch's own trace of one step, and of calls with every kind of input."""
    step, volume = trainer(Model()), torch.ones(2, 1, 3, 1, 2, 2, dtype=torch.bfloat16)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], record_shapes=True) as profiler:
        step(torch.randn(4, 8))
        torch.cat([volume, volume.transpose(4, 5)], 2)
        nn.functional.conv2d(torch.ones(1, 2, 5, 5).double(), torch.ones(3, 2, 3, 3).double(), padding=1)
        nn.functional.layer_norm(torch.ones(3, 4), [4], eps=0.5)
    profiler.export_chrome_trace("pytorch.json")


def compiled() -> None:
    import torch._inductor.config

    torch._inductor.config.cpp.vec_isa_ok = False
    model = torch.compile(Model(is_plain=True))
    batch, gradient = torch.randn(4, 8, requires_grad=True), torch.ones(4, 5)
    for index in range(20):
        ctypes.c_int.in_dll(operators, "standInOperatorsLaunch").value = index > 0
        model(batch).backward(gradient)
    print(json.dumps(torch._dynamo.utils.counters["stats"]))


def graph() -> None:
    model, batch = Model(), torch.randn(4, 8)
    driver.standInCapture(1)
    model(batch)
    driver.standInCapture(0)
    print("captured", flush=True)
    sys.stdin.readline()
    driver.standInProfilerStart()
    for _ in range(50):
        driver.standInReplay()


@torch.library.custom_op("test::scale", mutates_args=())
def scale(x: torch.Tensor) -> torch.Tensor:
    driver.standInLaunch(b"_Z5scalePf")  # line: custom
    return x.clone()


def direct() -> None:
    scale(torch.ones(3))
    driver.standInLaunch(b"_Z4bareIiEvv")  # line: bare
    # PyTorch 2.16 calls a custom operator past its C++ dispatcher.
    print("dispatched", not hasattr(torch.ops.test.scale.default, "_pyobj_dispatcher"), flush=True)


def rank(index: int) -> None:
    torch.distributed.init_process_group("gloo", Path("rendezvous").absolute().as_uri(), rank=index, world_size=1)
    step = trainer(nn.parallel.DistributedDataParallel(Model()))
    for _ in range(3):
        step(torch.randn(4, 8))
    torch.distributed.destroy_process_group()


def workers() -> None:
    """Forks workers while operators are being recorded, and spawns one that trains under DDP."""
    print(sum(len(batch) for batch in torch.utils.data.DataLoader(torch.ones(8, 2), 2, num_workers=1)), flush=True)
    torch.multiprocessing.spawn(rank)


if __name__ == "__main__":
    for scenario in sys.argv[1:]:
        globals()[scenario]()
