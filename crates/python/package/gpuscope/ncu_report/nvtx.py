"""The NVTX ranges that were open at a launch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..launches import NvtxRange


class INvtxRange:
    """An NVTX range that was open at a launch."""

    def __init__(self, name: str) -> None:
        self._name = name

    def name(self) -> str:
        return self._name


class INvtxDomainInfo:
    """The ranges of one NVTX domain that were open at a launch."""

    def __init__(self, name: str | None, ranges: Sequence[NvtxRange]) -> None:
        self._name = name
        self._ranges = [range for range in ranges if range.domain == name]

    def name(self) -> str:
        return "<default domain>" if self._name is None else self._name

    def __str__(self) -> str:
        return self.name()

    def push_pop_ranges(self) -> tuple[str, ...]:
        """Returns the names of the open push/pop ranges, outermost first."""
        return tuple(range.name for range in self._ranges if range.is_pushed)

    def start_end_ranges(self) -> tuple[str, ...]:
        return tuple(range.name for range in self._ranges if not range.is_pushed)

    def push_pop_range(self, idx: int) -> INvtxRange | None:
        return _nth(self.push_pop_ranges(), idx)

    def start_end_range(self, idx: int) -> INvtxRange | None:
        return _nth(self.start_end_ranges(), idx)


def _nth(names: Sequence[str], index: int) -> INvtxRange | None:
    return INvtxRange(names[index]) if 0 <= index < len(names) else None


class INvtxState:
    """The NVTX domains at a launch. Their ids count from 0, which is the default domain."""

    def __init__(self, domains: Sequence[str | None], ranges: Sequence[NvtxRange]) -> None:
        self._domains = {id: INvtxDomainInfo(name, ranges) for id, name in enumerate(domains)}

    def domains(self) -> tuple[int, ...]:
        return tuple(self._domains)

    def domain_by_id(self, id: int) -> INvtxDomainInfo | None:
        return self._domains.get(id)

    def __len__(self) -> int:
        return len(self._domains)

    def __iter__(self) -> Iterator[int]:
        return iter(self._domains)

    def __getitem__(self, key: int) -> INvtxDomainInfo:
        return self._domains[key]
