#!python
"""The second half of the wheel's command, which the `gpuscope` executable beside it runs."""

import os
import sys

scripts = os.path.dirname(os.path.abspath(__file__))
# `pip install --target` puts the package beside the folder of scripts, where Python does not look by itself.
if os.path.isfile(os.path.join(scripts, "..", "gpuscope", "_command.py")):
    sys.path.insert(0, os.path.dirname(scripts))

from gpuscope._command import run  # noqa: E402

ignored, blocked = (int(mask, 16) for mask in sys.argv[1].split(","))
sys.exit(run(sys.argv[2:], os.path.join(scripts, "gpuscope"), ignored, blocked))
