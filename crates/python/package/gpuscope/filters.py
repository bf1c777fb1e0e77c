"""Filters that select the events of a timeline."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Union

PathLike = Union[str, "os.PathLike[str]"]


@dataclass(frozen=True)
class Filter:
    """Selects events as the `--filter-*` flags do. The default keeps every event."""

    start_ns: int | None = None
    """Keep the events that overlap the span from `start_ns` to `end_ns`."""
    end_ns: int | None = None
    nvtx: str | None = None
    """Keep the events that overlap a range, as `TEXT[@DOMAIN][/INDEX]`. It overrides the span."""
    devices: Sequence[int] = ()
    pids: Sequence[int] = ()
    steps: int | str | None = None
    """Keep the events of steps of the main loop: `"steady"`, a step's number, or a range such as `"3-7"`."""


EVERYTHING = Filter()
