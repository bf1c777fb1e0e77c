"""Runs the `gpuscope` command inside this Python process."""

from __future__ import annotations

import contextlib
import os
import signal

from . import _native


def run(words: list[str], executable: str, ignored: int, blocked: int) -> int:
    """Runs a command line, and returns its exit code.

    `executable` runs the command again. A profiled program gets the signals of the masks `ignored` and `blocked`, in
    which bit n - 1 stands for signal n.
    """
    _set_signals(ignored, blocked)
    with contextlib.suppress(OSError):
        _restore_locale()
        # `pkill gpuscope` and `top` go by this name.
        with open("/proc/self/comm", "wb") as name:
            name.write(os.fsencode(os.path.basename(words[0])))
    return _native.main(words, executable)


def _set_signals(ignored: int, blocked: int) -> None:
    numbers = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
    for number in numbers:
        wanted = signal.SIG_IGN if ignored >> (number - 1) & 1 else signal.SIG_DFL
        # A handler that Python does not know of belongs to a preloaded library.
        if signal.getsignal(number) not in (wanted, None):
            signal.signal(number, wanted)
    signal.pthread_sigmask(signal.SIG_SETMASK, [number for number in numbers if blocked >> (number - 1) & 1])


def _restore_locale() -> None:
    """Python sets LC_CTYPE as it starts in the C locale, and a profiled program would inherit that."""
    with open("/proc/self/environ", "rb") as file:
        original = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0"))
    os.environb.pop(b"LC_CTYPE", None)
    if b"LC_CTYPE" in original:
        os.environb[b"LC_CTYPE"] = original[b"LC_CTYPE"]
