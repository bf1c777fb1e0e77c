"""Opening, querying, analyzing and comparing reports of any format."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from . import _native
from .errors import FormatError, issue_warnings
from .filters import EVERYTHING, Filter, PathLike
from .jobs import open_job
from .launches import Launch
from .notebook import Page
from .tables import Table


def _stamp(path: Path) -> tuple[int, ...] | None:
    """Returns values that change when a file is written to or replaced, or `None` if there is no such file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


class Report:
    """An open file with a timeline, kernel counters, or both. Several threads may use it at once."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self._absolute_path = self.path.absolute()
        self._stamp = _stamp(self.path)
        self._handle = _native.ReportHandle(self.path)

    def _unchanged_path(self) -> Path:
        """Returns a path for opening the file again. Raises `FormatError` if the file has changed or was replaced."""
        for path in (self.path, self._absolute_path):
            if _stamp(path) == self._stamp:
                return path
        raise FormatError(f"{self.path}: the file has changed since it was opened; open it again")

    @property
    def has_timeline(self) -> bool:
        """Whether the file has a timeline, which `stats` needs."""
        return self._handle.has_timeline()

    @property
    def has_counters(self) -> bool:
        """Whether the file has kernel counters, which `launches` needs."""
        return self._handle.has_counters()

    def stats(self, name: str, filter: Filter = EVERYTHING, *, formulas: PathLike | None = None) -> Table:
        """Runs one of `list_reports()`, with any options after colons, as in `cuda_gpu_kern_sum:base`.

        `formulas` names a TOML file with the FLOPs and bytes of your own operators.
        """
        if name.startswith("job_"):
            return open_job(self._unchanged_path(), filter).stats(name)
        return Table(issue_warnings(self._handle.stats(name, filter, formulas), self.path))

    def tables(self) -> list[str]:
        """Returns the names of the tables that have rows, as in an SQLite export of nsys."""
        return self._handle.tables()

    def table(self, name: str) -> Table:
        """Returns all rows of one of `tables()`."""
        return Table(issue_warnings(self._handle.table(name), self.path))

    def query(self, sql: str) -> Table:
        """Runs a SELECT statement on `tables()`, in SQLite's dialect."""
        return Table(issue_warnings(self._handle.query(sql), self.path))

    def analyze(
        self,
        filter: Filter = EVERYTHING,
        *,
        families: PathLike | None = None,
        formulas: PathLike | None = None,
        findings: int = 3,
        rule_folders: Sequence[PathLike] = (),
        what_if: Sequence[str] = (),
    ) -> dict[str, Any]:
        """Returns what `gpuscope analyze -f json` prints.

        For a timeline, `result["steady"]` diagnoses a steady step of the main loop, and is `None` if nothing repeats.
        `result["run"]` diagnoses the whole run. `stats("step_sum")` lists every step.

        `filter`, `families`, `formulas` and `what_if` are for a timeline. `what_if` has changes to simulate, as
        `--what-if` takes them. `findings` is the maximum number of findings for each kernel in a report of counters.
        `rule_folders` names folders with further rules.
        """
        if self.has_timeline:
            result = self._handle.analyze_timeline(filter, families, formulas, rule_folders, what_if)
        elif filter != EVERYTHING or what_if:
            raise ValueError("a filter and what_if are for timelines, and this report holds counters")
        else:
            result = self._handle.analyze_counters(findings, rule_folders)
        return dict(json.loads(issue_warnings(result, self.path)))

    @cached_property
    def launches(self) -> list[Launch]:
        """The kernels, graphs and ranges whose counters were collected, in order."""
        kernels = issue_warnings(self._handle.kernels(), self.path)
        return [Launch(self, kernels, index, fields) for index, fields in enumerate(json.loads(kernels.launches()))]

    @cached_property
    def _advice(self) -> dict[int, dict[str, Any]]:
        document = json.loads(issue_warnings(self._handle.analyze_counters(sys.maxsize, ()), self.path))
        return {launch: kernel for kernel in document["kernels"] for launch in kernel["launches"]}

    def overview(self) -> Page:
        """Returns the overview page of `gpuscope view`, which is also how a notebook displays the report."""
        return Page(self._handle.html(None))

    def _repr_html_(self) -> str:
        return self.overview()._repr_html_()

    def __repr__(self) -> str:
        return f"gpuscope.open({str(self.path)!r})"

    def __reduce__(self) -> tuple[type[Report], tuple[Path]]:
        return Report, (self._unchanged_path().absolute(),)


def open(path: PathLike) -> Report:
    """Opens a `.gsrep`, an nsys export, an `.nsys-rep`, an `.ncu-rep`, or a trace of PyTorch, JAX or TensorFlow."""
    return Report(path)


def list_reports() -> dict[str, str]:
    """Returns the help text of each name that `Report.stats` takes, including the rules of `nsys analyze`."""
    return dict(_native.reports())


def diff(
    before: Report | PathLike,
    after: Report | PathLike,
    *,
    pairs: Sequence[str] = (),
    rule_folders: Sequence[PathLike] = (),
) -> dict[str, Any]:
    """Returns what `gpuscope diff -f json` prints. Each of `pairs` matches two kernels, as `BEFORE=AFTER`."""
    first, second = (side._unchanged_path() if isinstance(side, Report) else side for side in (before, after))
    return dict(json.loads(issue_warnings(_native.diff(first, second, pairs, rule_folders))))
