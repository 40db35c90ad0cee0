"""Links a process to its child: a way to wake it, shared memory, and a tie between their lives.

All of it is anonymous and inherited, so there is no name or port for another user to find, and
nothing to clean up after a crash. Each system's `Link` has the same methods, and a `page` of
zeroed memory that both ends share.
"""

import sys

if sys.platform == "win32":
    from uort._host.ipc.windows import PYTHON_NAMES, Link, Memory, describe_exit, interpreter
else:
    from uort._host.ipc.posix import PYTHON_NAMES, Link, Memory, describe_exit, interpreter

__all__ = ["PYTHON_NAMES", "Link", "Memory", "describe_exit", "interpreter"]
