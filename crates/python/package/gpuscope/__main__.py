"""The `gpuscope` command of the wheel."""

import os
import signal
import sys
import sysconfig
from pathlib import Path

from . import _native

# A child of these programs inherits exactly the signals that they ignore.
_SIGNAL_PRESERVING_PARENTS = {"sh", "ash", "bash", "dash", "ksh", "zsh", "busybox", "systemd"}


def _ignored_by_parent() -> int:
    """Returns the mask of the signals that this process is known to have inherited as ignored.

    Python ignores SIGPIPE and SIGXFSZ before any of our code runs, and keeps no record of what they were.
    """
    parent = Path(f"/proc/{os.getppid()}")
    try:
        status = dict(line.partition(b":")[::2] for line in (parent / "status").read_bytes().splitlines())
        # A shell that runs a script takes the script's name, so prefer `exe`. That of root's systemd is unreadable.
        name = (parent / "exe").resolve().name if os.access(parent / "exe", os.F_OK) else status[b"Name"].strip()
        return int(status[b"SigIgn"], 16) if os.fsdecode(name) in _SIGNAL_PRESERVING_PARENTS else 0
    except (OSError, KeyError):
        return 0


def _undo_start_up() -> None:
    """Restores the signals and locale that Python changed at start-up, which a profiled program would inherit."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    ignored = _ignored_by_parent()
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_IGN if ignored >> (number - 1) & 1 else signal.SIG_DFL)
    try:
        original = dict(entry.partition(b"=")[::2] for entry in Path("/proc/self/environ").read_bytes().split(b"\0"))
    except OSError:
        return
    os.environb.pop(b"LC_CTYPE", None)
    if b"LC_CTYPE" in original:
        os.environb[b"LC_CTYPE"] = original[b"LC_CTYPE"]


def _script() -> Path:
    """Returns the path of the script that runs this command again."""
    invoked = Path(sys.argv[0]).resolve()
    if invoked.name != "__main__.py":
        return invoked
    beside_packages = [folder / "bin" for folder in list(invoked.parents)[1:5]]
    scripts = [folder / "gpuscope" for folder in [*beside_packages, Path(sysconfig.get_path("scripts"))]]
    return next((script for script in scripts if script.is_file()), scripts[-1])


def main() -> int:
    """Runs the command and returns its exit code."""
    _undo_start_up()
    # The program name decides whether the command acts as nsys or ncu.
    return _native.main(["gpuscope" if __name__ == "__main__" else sys.argv[0], *sys.argv[1:]], _script())


if __name__ == "__main__":
    sys.exit(main())
