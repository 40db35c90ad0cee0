"""The methods of `InferenceSession` that a supervisor takes over, for sessions that have one.

This is imported with `onnxruntime`, so it must stay light.
"""

import functools
from collections.abc import Callable
from typing import Any

_TAKEN_OVER = ("run_async", "run_with_ort_values", "io_binding", "run_with_iobinding")

_stock: dict[str, Callable[..., Any]] = {}


def install(onnxruntime: Any, kind: Any) -> None:
    """Route the methods of `InferenceSession`, or of a subclass of it, through `_uort`."""
    for name in ("run", "_create_inference_session", *_TAKEN_OVER):
        _stock.setdefault(name, getattr(onnxruntime.InferenceSession, name))
    if not hasattr(kind, "_uort"):
        kind._uort = None
        kind.run = _routed_run(kind.run)
        for name in _TAKEN_OVER:
            setattr(kind, name, _routed(name, getattr(kind, name)))


def stock_methods() -> dict[str, Callable[..., Any]]:
    """Those methods, and `_create_inference_session`, as they were before UORT changed them."""
    return dict(_stock)


def _routed_run(stock: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(stock)
    def run(self: Any, output_names: Any, input_feed: Any, run_options: Any = None) -> Any:
        if self._uort is None:
            return stock(self, output_names, input_feed, run_options)
        return self._uort.run(output_names, input_feed, run_options)

    return run


def _routed(name: str, stock: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(stock)
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        if self._uort is None:
            return stock(self, *args, **kwargs)
        from uort._sessions import other_calls

        return getattr(other_calls, name)(self._uort, *args, **kwargs)

    return method
