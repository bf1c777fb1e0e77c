"""A report, its ranges, and their actions, which are the profiled launches."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Generic, TypeVar

from ..filters import PathLike
from ..launches import Instruction, Launch, SourceLine, Value
from ..reports import Report
from .metrics import IMetric
from .nvtx import INvtxState

_T = TypeVar("_T")
# ncu prints the target of these jumps as an absolute address, but a disassembly prints it as an offset.
_JUMP = re.compile(r"^((?:BRA|BSSY|CALL\.REL|JMP|PBK|RET\.REL|SSY|WARPSYNC\.COLLECTIVE)\b.*?)0x([0-9a-f]+)$")


class ISourceInfo:
    """The source file and line of an instruction."""

    def __init__(self, line: SourceLine) -> None:
        self._line = line

    def file_name(self) -> str:
        return self._line.path

    def line(self) -> int:
        return self._line.line


class IAction:
    """A profiled kernel, graph or range, with its metrics."""

    NameBase_FUNCTION, NameBase_DEMANGLED, NameBase_MANGLED = 0, 1, 2
    WorkloadType_KERNEL, WorkloadType_RANGE, WorkloadType_CMDLIST, WorkloadType_GRAPH = 0, 1, 2, 3

    def __init__(self, launch: Launch, domains: Sequence[str | None]) -> None:
        self._launch = launch
        self._domains = domains

    def name(self, name_base: int = NameBase_FUNCTION) -> str:
        return (self._launch.name, self._launch.demangled_name, self._launch.mangled_name)[name_base]

    def __str__(self) -> str:
        return self.name()

    def workload_type(self) -> int:
        if self._launch.grid is not None:
            return self.WorkloadType_KERNEL
        return self.WorkloadType_GRAPH if self._launch.name == "graph" else self.WorkloadType_RANGE

    def metric_names(self) -> tuple[str, ...]:
        return tuple(self._launch.metrics)

    def metric_by_name(self, metric_name: str) -> IMetric | None:
        metric = self._launch.metrics.get(metric_name)
        return None if metric is None else IMetric(metric)

    def __len__(self) -> int:
        return len(self._launch.metrics)

    def __iter__(self) -> Iterator[str]:
        return iter(self._launch.metrics)

    def __getitem__(self, key: str) -> IMetric:
        return IMetric(self._launch.metrics[key])

    def nvtx_state(self) -> INvtxState | None:
        """Returns the NVTX ranges that were open at the launch, or `None` if there were none."""
        return INvtxState(self._domains, self._launch.ranges) if self._launch.ranges else None

    @cached_property
    def _instructions(self) -> dict[int | None, Instruction]:
        return {instruction.address: instruction for instruction in self._launch.instructions}

    @cached_property
    def _padding(self) -> set[Value]:
        """The addresses after a function's end, which ncu counts and a disassembly leaves out."""
        listed = {address for address, instruction in self._instructions.items() if instruction.sass}
        executed = self._launch.metrics.get("inst_executed") if listed else None
        return {address for address, _ in executed.instances} - listed if executed else set()

    def source_info(self, address: int) -> ISourceInfo | None:
        """Returns the line of an instruction. At the start of an inlined call, this is the line of the call."""
        instruction = self._instructions.get(address)
        return ISourceInfo(instruction.first_line) if instruction and instruction.first_line else None

    def source_files(self) -> dict[str, str]:
        return self._launch.source_files

    def ptx_by_pc(self, address: int) -> str:
        instruction = self._instructions.get(address)
        return (instruction and instruction.ptx) or ""

    def sass_by_pc(self, address: int) -> str:
        instruction = self._instructions.get(address)
        if instruction is None or instruction.sass is None:
            return f"{'':<5} NOP" if address in self._padding else ""
        sass = re.sub(r"(RET\.REL\S* \w+) ", r"\1, ", instruction.sass.replace(".reuse", ""))
        predicate, text = sass.split(" ", 1) if sass.startswith("@") else ("", sass)
        start = address - instruction.offset
        return f"{predicate:<5} " + _JUMP.sub(lambda jump: f"{jump[1]}{start + int(jump[2], 16):#x}", text)

    def rule_results_as_dicts(self) -> list[dict[str, object]]:
        """Returns the findings of gpuscope's rules, under the main keys of ncu's rule results."""
        return [
            {
                "rule_identifier": finding["rule"],
                "name": finding["rule"],
                "rule_message": {"title": finding["rule"], "message": f"{finding['message']} {finding['fix']}"},
                "speedup_estimation": {"speedup": 100 * (1 - 1 / finding["speedup"])},
            }
            for finding in self._launch.findings
        ]


class _Sequence(Generic[_T]):
    def __init__(self, items: Sequence[_T]) -> None:
        self._items = items

    def _nth(self, index: int) -> _T | None:
        return self._items[index] if 0 <= index < len(self._items) else None

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[_T]:
        return iter(self._items)

    def __getitem__(self, key: int) -> _T:
        return self._items[key]


class IRange(_Sequence[IAction]):
    """A sequence of actions."""

    def num_actions(self) -> int:
        return len(self)

    def action_by_idx(self, idx: int) -> IAction | None:
        return self._nth(idx)

    def actions_by_nvtx(self, includes: Sequence[str], excludes: Sequence[str]) -> tuple[int, ...]:
        """Returns the indices of the actions that these `--nvtx-include` and `--nvtx-exclude` filters select."""
        chosen = set(self[0]._launch._kernels.select_by_nvtx(includes, excludes))
        return tuple(index for index, action in enumerate(self) if action._launch.id in chosen)


class IContext(_Sequence[IRange]):
    """A loaded report, which is a sequence of ranges."""

    def num_ranges(self) -> int:
        return len(self)

    def range_by_idx(self, idx: int) -> IRange | None:
        return self._nth(idx)


def load_report(file_name: PathLike) -> IContext:
    """Opens a report. All of its launches are in one range."""
    launches = Report(file_name).launches
    named = dict.fromkeys(range.domain for launch in launches for range in launch.ranges)
    domains = list({None: None, **named})
    return IContext([IRange([IAction(launch, domains) for launch in launches])])
