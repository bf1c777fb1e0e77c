"""NVTX ranges, which gpuscope, nsys and ncu all record."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from . import _native

_F = TypeVar("_F", bound=Callable[..., Any])


class range:
    """Marks a `with` block or each call of a function. Without a profiler it does nothing.

    A block must end on its own thread, with no `await` or `yield` in it. A decorated coroutine may do both: it gets a
    start/end range, which can overlap others.
    """

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError('a range needs a name, as in @gpuscope.range("step")')
        self.name = name if name.isascii() else name.encode(errors="replace").decode()

    def __enter__(self) -> None:
        _native.push_range(self.name)

    def __exit__(self, *_: object) -> None:
        _native.pop_range()

    def __call__(self, function: _F) -> _F:
        async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
            range_id = _native.start_range(self.name)
            try:
                return await function(*args, **kwargs)
            finally:
                _native.end_range(range_id)

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        return cast(_F, functools.wraps(function)(async_wrapper if inspect.iscoroutinefunction(function) else wrapper))
