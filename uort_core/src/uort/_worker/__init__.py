"""Runs an object in a child process, and carries calls and tensors to and from it.

Start with `process.Worker`, the parent's side. `child.py` is the other side, and `channel.py` joins
the two.
"""

SETUP_VARIABLE = "UORT_WORKER"
FROZEN_MARKER = "--uort-worker"
