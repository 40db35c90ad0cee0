"""The worker's side: make the target, then answer calls until the parent hangs up.

Every start of a frozen app imports this module, so the heavy imports wait until `main`.
"""

import contextlib
import importlib
import os
import sys
from typing import TYPE_CHECKING, Any, NoReturn

from uort._worker import FROZEN_MARKER, SETUP_VARIABLE

if TYPE_CHECKING:
    from uort._worker.channel import Channel


hooked = False
"""Whether this program calls `serve_if_worker` when it starts."""


def serve_if_worker() -> None:
    """In a frozen app that UORT started as a worker, serve and exit. Otherwise do nothing."""
    global hooked
    hooked = True
    if sys.argv[1:] == [FROZEN_MARKER] and SETUP_VARIABLE in os.environ:
        main()


def main() -> NoReturn:
    """Serve the parent's calls until it hangs up, and then end the process."""
    import json

    from uort._host import ipc, resources

    setup = json.loads(os.environ.pop(SETUP_VARIABLE))
    if setup["priority"] != "normal":
        resources.lower_priority(setup["priority"])
    link = ipc.Link.inherit(setup["handles"])

    from uort._worker.channel import Channel

    with contextlib.suppress(EOFError, ConnectionError):
        _serve(Channel(link, setup["native"]), setup["target"])
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    # The target has been freed. A provider's library can hang or crash in a full shutdown.
    os._exit(0)


def _serve(channel: "Channel", name: str) -> None:
    try:
        target = _create(name)
    except Exception as error:
        target = _Broken(error)
    while True:
        while not channel.wait(None):
            pass
        channel.collect()
        try:
            method, args = channel.read(True)
            channel.write((True, getattr(target, method)(*args)))
        except Exception as error:
            kind = f"{type(error).__module__}:{type(error).__qualname__}"
            channel.write((False, (str(error), kind, [str(arg) for arg in error.args])))
        channel.post()
        args = None  # They may be views of single-use memory.


def _create(name: str) -> Any:
    importlib.import_module("uort").enable()
    module, _, attribute = name.partition(":")
    return getattr(importlib.import_module(module), attribute)()


class _Broken:
    """Replaces a target that could not be made, and raises the reason for every call."""

    def __init__(self, error: Exception) -> None:
        self._error = error

    def __getattr__(self, name: str) -> NoReturn:
        raise self._error.with_traceback(None)
