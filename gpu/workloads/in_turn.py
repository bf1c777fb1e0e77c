"""Runs a script once it has a lock, so that many can import PyTorch at once and then take turns on the GPU.

Usage: python in_turn.py LOCK MODULE[,MODULE...] SCRIPT [ARGUMENT...]
"""

import fcntl
import importlib
import os
import runpy
import sys

_, lock, modules, *command = sys.argv
for module in modules.split(","):
    importlib.import_module(module)
# The lock is held until the process ends.
fcntl.flock(os.open(lock, os.O_CREAT | os.O_RDWR), fcntl.LOCK_EX)
sys.argv = command
runpy.run_path(command[0], run_name="__main__")
