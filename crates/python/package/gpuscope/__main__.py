"""The `gpuscope` command of the wheel."""

import os
import signal
import sys
import sysconfig
from pathlib import Path

from . import _native

# These start a command with the signals that they ignore themselves.
_PASS_SIGNALS_ON = {"sh", "ash", "bash", "dash", "ksh", "zsh", "busybox", "systemd"}


def _ignored_by_parent() -> int:
    """The mask of the signals that this process is known to have inherited as ignored.

    Python ignores SIGPIPE and SIGXFSZ before any of our code runs, and keeps no record of what they were.
    """
    parent = Path(f"/proc/{os.getppid()}")
    try:
        status = dict(line.partition(b":")[::2] for line in (parent / "status").read_bytes().splitlines())
        # A shell that runs a script has the script's name, and the file of root's systemd cannot be seen.
        name = (parent / "exe").resolve().name if os.access(parent / "exe", os.F_OK) else status[b"Name"].strip()
        return int(status[b"SigIgn"], 16) if os.fsdecode(name) in _PASS_SIGNALS_ON else 0
    except (OSError, KeyError):
        return 0


def _undo_start_up() -> None:
    """A profiled program would inherit what Python has changed in this process."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    ignored = _ignored_by_parent()
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_IGN if ignored >> (number - 1) & 1 else signal.SIG_DFL)
    try:
        given = dict(entry.partition(b"=")[::2] for entry in Path("/proc/self/environ").read_bytes().split(b"\0"))
    except OSError:
        return
    os.environb.pop(b"LC_CTYPE", None)
    if b"LC_CTYPE" in given:
        os.environb[b"LC_CTYPE"] = given[b"LC_CTYPE"]


def _script() -> Path:
    """The file that runs this command again."""
    own = Path(sys.argv[0]).resolve()
    if own.name != "__main__.py":
        return own
    beside_packages = [folder / "bin" for folder in list(own.parents)[1:5]]
    scripts = [folder / "gpuscope" for folder in [*beside_packages, Path(sysconfig.get_path("scripts"))]]
    return next((script for script in scripts if script.is_file()), scripts[-1])


def main() -> int:
    _undo_start_up()
    # Its name decides whether it acts as nsys or ncu.
    return _native.main(["gpuscope" if __name__ == "__main__" else sys.argv[0], *sys.argv[1:]], _script())


if __name__ == "__main__":
    sys.exit(main())
