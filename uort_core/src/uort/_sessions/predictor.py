"""`uort.Predictor`: a model as a picklable function on batches, for clusters and process pools.

Any thread may call one. A process's session is created once, under its slot's lock.
"""

import os
import sys
import threading
import uuid
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy

from uort._errors import InputError, UsageError
from uort._packs import catalog

_KEPT = 8
"""How many sessions a process keeps for the predictors that it has been sent."""

_FLOATS = {"tensor(float16)": "float16", "tensor(float)": "float32", "tensor(double)": "float64"}
_INTEGERS = {f"tensor({u}int{n})": f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)}


class _Slot:
    """Holds one session, made on first use."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.session: Any = None


# Pools and Ray unpickle a new copy for every task, so the copies' sessions have to outlive them.
_received: OrderedDict[str, dict[int, _Slot]] = OrderedDict()


class Predictor:
    """Runs a model on batches, in whichever process it is called.

    It pickles as its arguments alone. Each process creates its own session on first use, with the
    best provider there and within the processors and GPUs that the process was given.

    `model` is a path that every process can read, or the model's bytes. `SessionOptions` cannot be
    pickled, so `sess_options` is a function that returns them. `outputs` names the outputs to
    compute (default: all), and `keep` the batch's columns to copy into the result. The other
    arguments are those of `create_session`.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | bytes,
        sess_options: Callable[[], Any] | None = None,
        *,
        outputs: str | Iterable[str] | None = None,
        keep: str | Iterable[str] = (),
        prefer: str | Iterable[str] | None = None,
        provider_options: Mapping[str, Mapping[str, Any]] | None = None,
        quiet: bool = False,
        strict: bool = False,
        verify: bool | str | None = None,
        isolate: bool = False,
    ) -> None:
        if not isinstance(model, str | os.PathLike | bytes):
            raise UsageError(f"a model is a path or bytes, not {type(model).__name__}")
        if sess_options is not None and not callable(sess_options):
            fix = "pass a function that returns them"
            raise UsageError("SessionOptions cannot be sent to another process", fix)
        self._model = os.fsdecode(model) if isinstance(model, os.PathLike) else model
        self._make_options = sess_options
        self._outputs = None if outputs is None else _names(outputs)
        self._keep = _names(keep)
        self._arguments: dict[str, Any] = {
            "prefer": None if prefer is None else _names(prefer),
            "provider_options": provider_options,
            "quiet": quiet,
            "strict": strict,
            "verify": verify,
            "isolate": isolate,
        }
        self._identity = uuid.uuid4().hex
        self._slots: dict[int, _Slot] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_slots"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._slots = _received[self._identity] = _received.pop(self._identity, {})
        while len(_received) > _KEPT:
            _received.popitem(last=False)

    @property
    def session(self) -> Any:
        """This process's `InferenceSession`, created on first use. Pass it to `uort.explain`."""
        # A forked child gets a slot of its own: a GPU session does not survive the fork.
        slot = self._slots.get(os.getpid()) or self._slots.setdefault(os.getpid(), _Slot())
        with slot.lock:
            if slot.session is None:
                slot.session = self._create()
            return slot.session

    def __call__(self, batch: Any) -> dict[str, Any]:
        """Run the model on a mapping of columns, or on one array if it has one input.

        Columns that the model does not take are ignored. The result maps names to arrays.
        """
        session = self.session
        inputs = {item.name: item.type for item in session.get_inputs()}
        if not hasattr(batch, "keys"):
            if len(inputs) != 1:
                fix = f"pass a mapping with the keys {list(inputs)}"
                raise InputError(f"the model has {len(inputs)} inputs, and got one array", fix)
            batch = dict.fromkeys(inputs, batch)
        required = [name for name, kind in inputs.items() if not kind.startswith("optional")]
        if absent := [name for name in (*required, *self._keep) if name not in batch]:
            raise InputError(f"the batch has no column {absent[0]!r}; it has {list(batch)}")
        feed = {name: _column(name, batch[name], inputs[name]) for name in inputs if name in batch}
        names = self._outputs or [item.name for item in session.get_outputs()]
        results = dict(zip(names, session.run(names, feed), strict=True))
        return {name: batch[name] for name in self._keep} | results

    def _create(self) -> Any:
        _hide_unassigned_gpus()
        from uort._sessions.api import create_session  # Imports onnxruntime, which looks for GPUs.

        options = self._make_options() if self._make_options else None
        return create_session(self._model, options, **self._arguments)


def _names(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _column(name: str, values: Any, kind: str) -> Any:
    """Convert a column to the model's type. Data frames hold rows as objects, in 64 bits."""
    dtype = _FLOATS.get(kind) or _INTEGERS.get(kind)
    if dtype is None:
        return numpy.asarray(values) if kind.startswith("tensor") else values
    try:
        array = numpy.asarray(values)
        array = numpy.array(array.tolist()) if array.dtype == object else array
    except ValueError:
        fix = "pad or resize them to one shape"
        raise InputError(f"the rows of {name!r} have different shapes", fix) from None
    if array.dtype.kind not in ("fiub" if kind in _FLOATS else "iub"):
        raise InputError(f"the column {name!r} holds {array.dtype}, and the model takes {dtype}")
    converted = array.astype(dtype, copy=False)
    if kind in _INTEGERS and converted is not array and (converted != array).any():
        raise InputError(f"the column {name!r} holds values that do not fit the model's {dtype}")
    return converted


def _hide_unassigned_gpus() -> None:
    """Ray shows a task only its own GPUs, but shows every GPU to a task that was given none."""
    ray = sys.modules.get("ray")
    if ray is not None and ray.is_initialized():
        context = ray.get_runtime_context()
        in_worker = context.worker.mode == ray.WORKER_MODE
        if in_worker and not context.get_accelerator_ids().get("GPU"):
            for entry in catalog.CATALOG:
                os.environ.update(entry.hide_devices)
