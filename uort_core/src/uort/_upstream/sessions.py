"""The inside of `InferenceSession` and `IOBinding`: their private attributes, and routing.

A routed session or binding has a `_uort` attribute, which takes its calls.
"""

import functools
from collections.abc import Callable
from typing import Any

SIGNATURE = ("_inputs_meta", "_outputs_meta", "_overridable_initializers", "_model_meta")
"""Where a session keeps its inputs, outputs, overridable initializers and metadata."""

_ROUTED = ("run_async", "run_with_ort_values", "run_with_iobinding")
_OBSERVED = (
    *("bind_cpu_input", "bind_input", "bind_ortvalue_input", "clear_binding_inputs"),
    *("bind_output", "bind_ortvalue_output", "clear_binding_outputs"),
)
_NAMES_IN_RUN = frozenset(
    {"_validate_graph_capture_run_api", "_validate_input", "_validate_ortvalue_ownership"}
    | {"list", "keys", "values", "_outputs_meta", "name", "_sess", "run", "C", "EPFail", "print"}
    | {"_enable_fallback", "_providers", "_fallback_providers", "set_providers", "disable_fallback"}
)
_OF_THE_CALLER = (
    *("_model_path", "_model_bytes", "_enable_fallback", "_read_config_from_model"),
    *("_sess_options", "_sess_options_initial", "_providers", "_provider_options", "borrowed"),
)

_stock: dict[str, Callable[..., Any]] = {}


def route(onnxruntime: Any, kind: Any) -> None:
    """Send the calls of `InferenceSession`, or of a subclass of it, to `_uort` where it is set."""
    for name in ("run", "_create_inference_session", *_ROUTED):
        _stock.setdefault(name, getattr(onnxruntime.InferenceSession, name))
    if not hasattr(kind, "_uort"):
        kind._uort = None
        kind.run = _routed_run(kind.run)
        for name in _ROUTED:
            setattr(kind, name, _routed(name, getattr(kind, name)))
    binding = onnxruntime.IOBinding
    if not hasattr(binding, "_uort"):
        binding._uort = None
        binding.__init__ = _binding_init(binding.__init__)
        for name in _OBSERVED:
            setattr(binding, name, _observed(name, getattr(binding, name)))


@functools.cache
def stock_class() -> Any:
    """An `InferenceSession` with upstream's own methods."""
    import onnxruntime

    return type("StockSession", (onnxruntime.InferenceSession,), {**_stock, "_uort": None})


def arguments(session: Any, disabled_optimizers: Any) -> tuple[str | bytes, Any, dict[str, Any]]:
    """The model, the `SessionOptions` and the keywords that a session is being created with."""
    keywords = {
        "disabled_optimizers": sorted(disabled_optimizers or ()),
        "read_config_from_model": session._read_config_from_model,
    }
    return session._model_path or session._model_bytes or b"", session._sess_options, keywords


def falls_back(session: Any) -> bool:
    """Whether the program has left fallback on."""
    return bool(getattr(session, "_enable_fallback", True))


def attributes(stock_session: Any) -> dict[str, Any]:
    """What another session object must hold to look like this one."""
    return {name: v for name, v in vars(stock_session).items() if name not in _OF_THE_CALLER}


def attributes_without(native: object) -> dict[str, Any]:
    """The same, less the signature, where the runtime's own session is not in this process."""
    unknown = ("_input_meminfos", "_output_meminfos", "_input_epdevices")
    return {**dict.fromkeys(unknown, ()), "_sess": native}


def mirror(session: Any, held: dict[str, Any], providers: object, options: object) -> None:
    """Make the caller's session object look like another."""
    vars(session).update(held, _providers=providers, _provider_options=options)
    session._fallback_providers = ["CPUExecutionProvider"]


def keep_options(session: Any, options: Any) -> None:
    """Set what `get_session_options` returns."""
    session._sess_options = options


def native_method(held: dict[str, Any], name: str) -> Any:
    """A method of the C++ session among these attributes."""
    return getattr(held["_sess"], name)


def quick_run(session: Any) -> Callable[[Any, Any, Any], Any]:
    """The `run` of a stock session on the processor, less checks that could find nothing.

    Upstream makes them in Python, which takes about as long as UORT's own work on a call.
    """
    import numpy as np

    checked: Callable[[Any, Any, Any], Any] = session.run
    names = getattr(getattr(checked, "__code__", None), "co_names", ())
    if "_sess" not in names or not _NAMES_IN_RUN.issuperset(names):
        return checked
    native, array = session._sess.run, np.ndarray
    inputs = [argument.name for argument in session.get_inputs()]
    outputs = [argument.name for argument in session.get_outputs()]

    def run(output_names: Any, feed: Any, run_options: Any) -> Any:
        if type(feed) is not dict or len(feed) != len(inputs):
            return checked(output_names, feed, run_options)
        for name in inputs:
            if type(feed.get(name)) is not array:
                return checked(output_names, feed, run_options)
        return native(output_names or outputs, feed, run_options)

    return run


def set_output(binding: Any, name: str, value: Any) -> None:
    """Put a result in a binding as a run does, without counting as the program's own choice."""
    binding._iobinding.bind_ortvalue_output(name, value._ortvalue)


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
        return getattr(self._uort, name)(*args, **kwargs)

    return method


def _binding_init(stock: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(stock)
    def init(self: Any, session: Any) -> None:
        if chain := getattr(session, "_uort", None):
            self._uort, session = chain.new_binding()
        stock(self, session)

    return init


def _observed(name: str, stock: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(stock)
    def method(self: Any, *args: Any, **kwargs: Any) -> None:
        stock(self, *args, **kwargs)
        if self._uort is not None:
            getattr(self._uort, name)(*args, **kwargs)

    return method
