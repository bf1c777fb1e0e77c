"""`python -m gpuscope`, which is the `gpuscope` command for when the folder of scripts is not on the PATH."""

import signal
import sys
import sysconfig
from pathlib import Path

from ._command import run


def _executable() -> Path:
    """Returns the path of the `gpuscope` executable that was installed with this package."""
    beside_packages = [folder / "bin" for folder in list(Path(__file__).resolve().parents)[1:5]]
    scripts = [folder / "gpuscope" for folder in [*beside_packages, Path(sysconfig.get_path("scripts"))]]
    return next((script for script in scripts if script.is_file()), scripts[-1])


def main() -> int:
    """Runs the command and returns its exit code."""
    # Python ignores SIGPIPE and SIGXFSZ for itself. As with `subprocess`, a program gets their default actions.
    numbers = signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}
    ignored = sum(1 << (number - 1) for number in numbers if signal.getsignal(number) == signal.SIG_IGN)
    blocked = sum(1 << (number - 1) for number in signal.pthread_sigmask(signal.SIG_BLOCK, []))
    return run(["gpuscope", *sys.argv[1:]], str(_executable()), ignored, blocked)


if __name__ == "__main__":
    sys.exit(main())
