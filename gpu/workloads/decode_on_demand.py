"""Loads the model of decode.py, then decodes a few tokens for each line of input and prints their median time.

Usage: python decode_on_demand.py [LAYERS]
"""

import os
import runpy
import sys
from pathlib import Path

TOKENS_PER_REQUEST = 3

sys.argv[1:1] = [str(TOKENS_PER_REQUEST)]
generate = runpy.run_path(str(Path(__file__).with_name("decode.py")))["generate"]
# Cores differ in speed by more than the profilers do, so each copy of this program decodes on the same one.
os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
print("ready", flush=True)
for _ in sys.stdin:
    print("token_ms", generate(TOKENS_PER_REQUEST)[0] * 1e3, flush=True)
