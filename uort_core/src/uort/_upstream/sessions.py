"""Reaches into `InferenceSession` and `IOBinding`, to send their calls to UORT.

A session or a binding that UORT manages ("routes") has a `_uort` attribute, which takes its calls.
Where that is None, the call is ONNX Runtime's own.
"""

import functools
from collections.abc import Callable
from typing import Any

from uort._upstream.patching import replace

SIGNATURE = ("_inputs_meta", "_outputs_meta", "_overridable_initializers", "_model_meta")
"""Where a session keeps its inputs, outputs, overridable initializers and metadata."""

RUN_METHODS = (
    "run",
    "run_async",
    "run_with_ort_values",
    "run_with_ortvaluevector",
    "run_with_iobinding",
)
"""Every method that computes. tests/sessions/test_contract.py fails if upstream adds another."""

BINDING_METHODS = (
    *("bind_cpu_input", "bind_input", "bind_ortvalue_input", "clear_binding_inputs"),
    *("bind_output", "bind_ortvalue_output", "clear_binding_outputs", "copy_outputs_to_cpu"),
)
"""The methods of `IOBinding` that UORT follows."""

_CREATE_VALUE = "create_ortvalue_from_shape_and_type"
_OF_THE_CALLER = (
    *("_model_path", "_model_bytes", "_enable_fallback", "_read_config_from_model"),
    *("_sess_options", "_sess_options_initial", "_providers", "_provider_options", "borrowed"),
)

_stock: dict[str, Callable[..., Any]] = {}


def route(onnxruntime: Any, kind: Any) -> None:
    """Send the calls of `InferenceSession`, or of a subclass of it, to `_uort` where it is set."""
    for name in ("__init__", "_create_inference_session", *RUN_METHODS):
        _stock.setdefault(name, getattr(onnxruntime.InferenceSession, name))
    if not hasattr(kind, "_uort"):
        kind._uort = None
        for name in RUN_METHODS:
            stock = getattr(kind, name)
            replace(kind, name, _routed_run(stock) if name == "run" else _routed(name, stock))
        if stock := getattr(kind, _CREATE_VALUE, None):  # Releases up to 1.26 lack it.
            replace(kind, _CREATE_VALUE, _unscoped(stock))
    binding = onnxruntime.IOBinding
    if not hasattr(binding, "_uort"):
        binding._uort = None
        replace(binding, "__init__", _binding_init(binding.__init__))
        for name in BINDING_METHODS:
            replace(binding, name, _followed(name, getattr(binding, name)))


def attach(session: Any, routed: object, options: Any) -> None:
    """Send a session's calls to `routed`, and have `get_session_options` return `options`."""
    session._uort, session._sess_options = routed, options


def close(session: Any, closed: object) -> None:
    """Put `closed` in the place of a session's C++ object, and drop all that points into that."""
    detach(session)
    vars(session).update(attributes_without(closed), **dict.fromkeys(SIGNATURE, ()))
    session._model_bytes = session._sess_options = None


def detach(session: Any) -> None:
    """Cut a session loose from what took its calls so far, as `set_providers` must."""
    if routed := getattr(session, "_uort", None):
        routed.chain.retire()
    session._uort = None


@functools.cache
def stock_class() -> Any:
    """Return a subclass of `InferenceSession` that has upstream's own methods."""
    import onnxruntime

    return type("StockSession", (onnxruntime.InferenceSession,), {**_stock, "_uort": None})


def arguments(session: Any, disabled_optimizers: Any) -> tuple[str | bytes, Any, dict[str, Any]]:
    """Return the model, the `SessionOptions` and the keywords that a session is created with."""
    keywords = {
        "disabled_optimizers": sorted(disabled_optimizers or ()),
        "read_config_from_model": session._read_config_from_model,
    }
    return session._model_path or session._model_bytes or b"", session._sess_options, keywords


def falls_back(session: Any) -> bool:
    """Say whether the program has left fallback on."""
    return bool(getattr(session, "_enable_fallback", True))


def attributes(stock_session: Any) -> dict[str, Any]:
    """Return what another session object must hold to look like this one."""
    return {name: v for name, v in vars(stock_session).items() if name not in _OF_THE_CALLER}


def attributes_without(native: object) -> dict[str, Any]:
    """Return such attributes, less the signature, for a session that has no one C++ session."""
    unknown = ("_input_meminfos", "_output_meminfos", "_input_epdevices")
    return {**dict.fromkeys(unknown, ()), "_sess": native}


def mirror(session: Any, held: dict[str, Any], providers: object, options: object) -> None:
    """Make the caller's session object look like another."""
    vars(session).update(held, _providers=providers, _provider_options=options)
    session._fallback_providers = ["CPUExecutionProvider"]


def forget_model(stock_session: Any) -> None:
    """Let go of the bytes that a session was created from, which only `set_providers` reads."""
    stock_session._model_bytes = None


def native_method(held: dict[str, Any], name: str) -> Any:
    """Return a method of the C++ session, given what `attributes` returned."""
    return getattr(held["_sess"], name)


def device_inputs(stock_session: Any) -> set[str]:
    """Return the names of the inputs that a session reads outside main memory."""
    places = zip(stock_session.get_inputs(), stock_session.get_input_memory_infos(), strict=True)
    return {argument.name for argument, place in places if place.name != "Cpu"}


def lend(binding: Any, stock_session: Any) -> Any:
    """Return a view of a binding that another session's `run_with_iobinding` accepts."""
    lent = object.__new__(type(binding))
    lent.__dict__ = {**vars(binding), "_session": stock_session._sess}
    return lent


def set_output(binding: Any, name: str, value: Any) -> None:
    """Put a result in a binding as a run does, without counting as the program's own choice."""
    binding._iobinding.bind_ortvalue_output(name, value._ortvalue)


def _routed_run(stock: Callable[..., Any]) -> Callable[..., Any]:
    """Like `_routed`, but with its arguments spelt out, which saves time on every call."""

    def run(self: Any, output_names: Any, input_feed: Any, run_options: Any = None) -> Any:
        if self._uort is None:
            return stock(self, output_names, input_feed, run_options)
        return self._uort.run(output_names, input_feed, run_options)

    return run


def _routed(name: str, stock: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        if self._uort is None:
            return stock(self, *args, **kwargs)
        return getattr(self._uort, name)(*args, **kwargs)

    return method


def _unscoped(stock: Callable[..., Any]) -> Callable[..., Any]:
    """Upstream ties such a value to one C++ session, and a routed one may move to another."""

    def create(self: Any, *args: Any, **kwargs: Any) -> Any:
        value = stock(self, *args, **kwargs)
        if self._uort is not None and value.device_name() == "cpu":
            value._session = None
        return value

    return create


def _binding_init(stock: Callable[..., None]) -> Callable[..., None]:
    def init(self: Any, session: Any) -> None:
        if routed := getattr(session, "_uort", None):
            self._uort, session = routed.new_binding()
        stock(self, session)

    return init


def _followed(name: str, stock: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        if self._uort is None:
            return stock(self, *args, **kwargs)
        upstream = functools.partial(stock, self, *args, **kwargs)
        return getattr(self._uort, name)(upstream, *args, **kwargs)

    return method
