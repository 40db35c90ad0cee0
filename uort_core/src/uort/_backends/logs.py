"""Keeps ONNX Runtime's own log of a provider's failure off the terminal.

The runtime and its plugins log every failure in red before they raise it. UORT handles most of
them, and gives the reason in one line of its own. So it turns the log of such a session off. That
is a setting of the one session: standard error is not redirected, and other threads lose nothing.

If a call's error does reach the program, `repeat` writes the line that the runtime held back.
Nothing here has state, so any thread may call it.
"""

import contextlib
import os
import sys
from typing import Any

from uort._backends import faults
from uort._backends.options import Options
from uort._backends.spec import SessionSpec
from uort._packs.registry import Registry
from uort._upstream import recording

_LEVEL = "log_severity_level"
_WARNINGS, _ERRORS, _FATAL = 2, 3, 4
_KERNEL_FAILED = "Non-zero status code returned while running"
"""How those errors of a call begin that the runtime logs as well as raises."""


def muted(spec: SessionSpec, registry: Registry) -> SessionSpec:
    """Return the spec with its log turned off, or as it is if the program should see that log."""
    if not is_muted(spec, registry):
        return spec
    return spec._replace(options=spec.options.over({_LEVEL: _FATAL}, {}))


def is_muted(spec: SessionSpec, registry: Registry) -> bool:
    """Say whether UORT turns this session's log off.

    It does not if the program asked for more than warnings, nor where the program would have had
    the same session without UORT: on the CPU provider, or on a compiled-in provider that it named.
    """
    if spec.is_reference or _level(spec.options) < _WARNINGS:
        return False
    return not spec.named or registry.provider(spec.provider).plugin is not None


def repeat(error: Exception, options: Options, run_options: Any) -> None:
    """Log the error of a call on a muted session, if the runtime would have logged it.

    `options` and `run_options` are the program's own.
    """
    text = faults.status_text(error)
    runtime_has_decided = getattr(run_options, _LEVEL, -1) >= 0  # That overrides the session's.
    if runtime_has_decided or _level(options) > _ERRORS or _KERNEL_FAILED not in text:
        return
    line = f"[E:onnxruntime:{options.attributes.get('logid', '')}] {text}\n"
    if sys.__stderr__ is not None:  # Otherwise descriptor 2 is some file that the program opened.
        with contextlib.suppress(OSError):
            os.write(2, line.encode(errors="backslashreplace"))


def _level(options: Options) -> int:
    """Return the level that the program chose for a session, or else for its whole process."""
    level = int(options.attributes.get(_LEVEL, -1))
    return level if level >= 0 else recording.default_log_level()
