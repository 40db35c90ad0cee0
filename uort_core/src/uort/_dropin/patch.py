"""The changes that UORT makes to the imported `onnxruntime` package.

Each is a thin wrapper that loads the rest of UORT only when a program asks about providers.
"""

import functools
import os
import sys
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any

import uort
from uort._dropin import EXEC_VARIABLE
from uort._errors import FallbackWarning
from uort._packs import runtimes
from uort._sessions import journal, routes

_OLDEST = (1, 26)
_CREATE = ("self", "providers", "provider_options", "disabled_optimizers")
_CPU = "CPUExecutionProvider"


def apply(onnxruntime: Any) -> None:
    """Attach the packs to `onnxruntime`, or warn and leave it be if it is not as UORT expects."""
    if getattr(onnxruntime, "uort", None) is uort:
        return
    onnxruntime.uort = sys.modules["onnxruntime.uort"] = uort
    if problem := _unfamiliar(onnxruntime):
        version = getattr(onnxruntime, "__version__", "with no version")
        message = f"UORT's packs are not used with onnxruntime {version}: {problem}"
        warnings.warn(f"{message}. Fix: run `uort doctor`", FallbackWarning, stacklevel=1)
        return
    session, options = onnxruntime.InferenceSession, onnxruntime.SessionOptions
    journal.watch(onnxruntime)
    routes.install(onnxruntime, session)
    _wrap(session, "_create_inference_session", _create_inference_session)
    _wrap(onnxruntime, "get_available_providers", _forward("available_providers"))
    _wrap(onnxruntime, "get_ep_devices", _forward("ep_devices"))
    for name in ("register_execution_provider_library", "unregister_execution_provider_library"):
        _wrap(onnxruntime, name, _forward("unless_registered"))
    _wrap(options, "add_provider", _forward("add_provider"))
    for name in ("set_provider_selection_policy", "set_provider_selection_policy_delegate"):
        _wrap(options, name, _forward("set_policy"))


def _unfamiliar(onnxruntime: ModuleType) -> str | None:
    try:
        release = tuple(int(part) for part in onnxruntime.__version__.split(".")[:2])
        if release < _OLDEST:
            return f"UORT needs {_OLDEST[0]}.{_OLDEST[1]} or newer"
        code = onnxruntime.InferenceSession._create_inference_session.__code__
        wrapped_already = bool(code.co_flags & 0x04)  # By a tracer, as `(*args, **kwargs)`.
        if code.co_varnames[: code.co_argcount] != _CREATE and not wrapped_already:
            return "it creates sessions in a way that this release of UORT does not know"
        _ = onnxruntime.get_ep_devices, onnxruntime.SessionOptions.add_provider_for_devices
    except (AttributeError, ValueError) as error:
        return f"it is not laid out as this release of UORT expects ({error})"
    return None


def _wrap(owner: object, name: str, replacement: Callable[..., Any]) -> None:
    stock = getattr(owner, name)

    @functools.wraps(stock)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return replacement(stock, *args, **kwargs)

    setattr(owner, name, wrapper)


def _forward(name: str) -> Callable[..., Any]:
    def forward(*args: Any, **kwargs: Any) -> Any:
        from uort._dropin import queries

        return getattr(queries, name)(*args, **kwargs)

    return forward


def _create_inference_session(
    stock: Callable[..., None],
    session: Any,
    providers: Any,
    provider_options: Any,
    disabled_optimizers: Any = None,
) -> None:
    session._uort = None
    if EXEC_VARIABLE in os.environ:
        from uort._dropin import takeover

        if takeover.route(session, providers, provider_options, disabled_optimizers):
            return
    if not _cpu_alone(providers):
        from uort._sessions import opening

        if opening.route(session, providers, provider_options, disabled_optimizers):
            return
    try:
        stock(session, providers, provider_options, disabled_optimizers)
    except Exception:
        if runtimes.loaded().name == runtimes.STOCK:
            raise
        from uort._sessions import opening

        if not opening.rescue(session, disabled_optimizers):
            raise


def _cpu_alone(providers: Any) -> bool:
    """Also true for what is no list at all, which upstream rejects."""
    if not isinstance(providers, list | tuple):
        return True
    return all(e == _CPU or (isinstance(e, tuple) and e[:1] == (_CPU,)) for e in providers)
