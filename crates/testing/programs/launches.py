# Launches through the stand-in driver, without the GIL. Each kernel is named after the line that launches it.
import ctypes
from collections.abc import Iterator

launch = ctypes.CDLL("libcuda.so.1").standInLaunch


def 步骤() -> Iterator[int]:
    yield launch(b"line_9")


def forward() -> None:
    for _ in range(3):
        launch(b"line_14")
    sorted([1], key=lambda _: list(步骤()))


forward()
launch(b"line_19")
