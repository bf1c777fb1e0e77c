"""The counters of one launch, its code, and the advice on it."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Union

from . import _native
from .errors import unpack
from .notebook import Page

if TYPE_CHECKING:
    from .reports import Report

Value = Union[int, float, str, None]


class SourceLine(NamedTuple):
    path: str
    line: int


class NvtxRange(NamedTuple):
    """One that was open at a launch. The default domain is `None`."""

    domain: str | None
    name: str
    is_pushed: bool


@dataclass(frozen=True)
class Instruction:
    """One instruction of a kernel. What the report does not have is `None`."""

    function: str
    """The mangled name of the kernel, or of a function that it called."""
    offset: int
    address: int | None
    """The key of its values in `Metric.instances`."""
    line: SourceLine | None
    """The innermost of `inlined` that is not in a library."""
    inlined: tuple[SourceLine, ...]
    """Its own line, then the calls that it was inlined into."""
    first_line: SourceLine | None
    """The one of `inlined` that the line table lists first."""
    ptx: str | None
    sass: str | None
    live_registers: int | None
    executed: int | None
    samples: int | None
    stalls: dict[str, int]
    """The samples, by what the warp was waiting for."""


class Metric:
    """One metric of one launch, under ncu's name for it."""

    def __init__(self, launch: Launch, name: str, value: Value, missing: str | None) -> None:
        self._launch = launch
        self.name = name
        self.value = value
        """For the whole launch, in `unit`."""
        self.missing = missing
        """Why `value` is `None`."""

    @property
    def unit(self) -> str:
        """The base unit, as in `byte/s`; empty for a plain number."""
        return _native.describe_metric(self.name)[0]

    @property
    def description(self) -> str | None:
        return _native.describe_metric(self.name)[1]

    @cached_property
    def instances(self) -> list[tuple[Value, Value]]:
        """Its key and value for each instruction, opcode or sample. The key of an instruction is its address."""
        return list(zip(*self._launch._kernels.instances(self._launch._index, self.name)))

    def __repr__(self) -> str:
        return f"<gpuscope.Metric {self.name}: {self.missing or repr(self.value)} {self.unit}>"


class _Metrics(Mapping[str, Metric]):
    def __init__(self, launch: Launch) -> None:
        self._launch = launch

    def __getitem__(self, name: str) -> Metric:
        found = self._launch._kernels.metric(self._launch._index, name)
        if found is None:
            raise KeyError(f"no metric named {name!r}")
        return Metric(self._launch, name, *found)

    def __iter__(self) -> Iterator[str]:
        return iter(self._launch._kernels.metric_names(self._launch._index))

    def __len__(self) -> int:
        return len(self._launch._kernels.metric_names(self._launch._index))


class Launch:
    """A kernel, graph or range whose counters were collected. A range has no grid, block or stream."""

    def __init__(self, report: Report, kernels: _native.Kernels, index: int, facts: dict[str, Any]) -> None:
        self._report, self._kernels, self._index = report, kernels, index
        self.id: int = facts["id"]
        self.name: str = facts["name"]
        self.demangled_name: str = facts["demangled_name"]
        self.mangled_name: str = facts["mangled_name"]
        self.grid: tuple[int, ...] | None = facts["grid"] and tuple(facts["grid"])
        self.block: tuple[int, ...] | None = facts["block"] and tuple(facts["block"])
        self.pid: int = facts["pid"]
        self.device: int | None = facts["device"]
        self.stream: int | None = facts["stream"]
        self.ranges = [NvtxRange(*range) for range in facts["ranges"]]
        self.metrics: Mapping[str, Metric] = _Metrics(self)

    @cached_property
    def _code(self) -> tuple[list[dict[str, Any]], dict[str, str]]:
        instructions, files = json.loads(unpack(self._kernels.code(self._index), self._report.path))
        return instructions, files

    @cached_property
    def instructions(self) -> list[Instruction]:
        """Empty unless the section `SourceCounters` was collected. SASS that the report lacks takes `nvdisasm`."""

        def instruction(line: Any, inlined: Any, first_line: Any, **rest: Any) -> Instruction:
            line, first_line = (place and SourceLine(*place) for place in (line, first_line))
            return Instruction(line=line, inlined=tuple(map(SourceLine._make, inlined)), first_line=first_line, **rest)

        return [instruction(**facts) for facts in self._code[0]]

    @property
    def source_files(self) -> dict[str, str]:
        """The text of each that the report holds, by its path."""
        return dict(self._code[1])

    @property
    def advice(self) -> dict[str, Any]:
        """Its entry among the `kernels` of `Report.analyze`, with all findings.

        Launches of one kernel and shape that do the same work share that of the one with the median duration.
        """
        return self._report._advice[self.id]

    @property
    def findings(self) -> list[dict[str, Any]]:
        """The results of the rules, best first, each with `rule`, `speedup`, `message`, `fix` and `source`."""
        return list(self.advice["findings"])

    def roofline(self) -> Page:
        """Its roofline charts, for a notebook."""
        return Page(self._report._trace.html(self.id), height=520)

    def __repr__(self) -> str:
        return f"<gpuscope.Launch {self.id}: {self.name!r}>"
