"""The changes that UORT makes to the imported `onnxruntime` package.

Each is a thin wrapper that loads the rest of UORT only when a program asks about providers.
"""

import os
import sys
import warnings
from collections.abc import Callable
from typing import Any

import uort
from uort import _upstream
from uort._errors import FallbackWarning
from uort._host import variables
from uort._packs import runtimes
from uort._upstream import patching, recording, sessions

_CPU = "CPUExecutionProvider"


def apply(onnxruntime: Any) -> None:
    """Attach the packs to `onnxruntime`, or warn and leave it be if it is not as UORT expects."""
    if getattr(onnxruntime, "uort", None) is uort:
        return
    onnxruntime.uort = sys.modules["onnxruntime.uort"] = uort
    if problem := _upstream.unfamiliar(onnxruntime):
        warnings.warn(problem, FallbackWarning, stacklevel=1)
        return
    session, options = onnxruntime.InferenceSession, onnxruntime.SessionOptions
    recording.watch(onnxruntime)
    sessions.route(onnxruntime, session)
    _wrap(session, "_create_inference_session", _create_inference_session)
    _wrap(onnxruntime, "get_available_providers", _forward("available_providers"))
    patching.add_queries(onnxruntime, _forward("pack_query"))
    _wrap(onnxruntime, "get_ep_devices", _forward("ep_devices"))
    for name in ("register_execution_provider_library", "unregister_execution_provider_library"):
        _wrap(onnxruntime, name, _forward("unless_registered"))
    _wrap(options, "add_provider", _forward("add_provider"))
    for name in ("set_provider_selection_policy", "set_provider_selection_policy_delegate"):
        _wrap(options, name, _forward("set_policy"))


def _wrap(owner: object, name: str, replacement: Callable[..., Any]) -> None:
    stock = getattr(owner, name)

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return replacement(stock, *args, **kwargs)

    patching.replace(owner, name, wrapper)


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
    sessions.detach(session)
    if variables.EXEC in os.environ:
        from uort._dropin import takeover

        if takeover.route(session, providers, provider_options, disabled_optimizers):
            return
    _, options, _ = sessions.arguments(session, None)
    if not _cpu_alone(providers) or recording.provider_choices(options):
        from uort._dropin import lists

        if lists.route(session, providers, provider_options, disabled_optimizers):
            return
    try:
        stock(session, providers, provider_options, disabled_optimizers)
    except Exception:
        if runtimes.loaded().name == runtimes.STOCK:
            raise
        from uort._dropin import lists

        if not lists.rescue(session, disabled_optimizers):
            raise


def _cpu_alone(providers: Any) -> bool:
    """Also true for what is no list at all, which upstream rejects."""
    if not isinstance(providers, list | tuple):
        return True
    return all(e == _CPU or (isinstance(e, tuple) and e[:1] == (_CPU,)) for e in providers)
