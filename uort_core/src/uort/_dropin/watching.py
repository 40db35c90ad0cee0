"""Inside a program that a `uort` command watches: timing every session, and reporting on it.

Stock is watched in just the same way as UORT, so this imports no part of UORT's engine itself.
Any thread may call a session. Two that add to its figures at once can lose a call, and no more.
"""

import atexit
import os
import time
import weakref
import zlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

from uort._host import resources, variables
from uort._programs.trace import SessionReport, Trace
from uort._upstream import patching, sessions

_REPORT_STEP = 1.05
"""A report is saved whenever the time has grown by this factor, as a process may end abruptly."""
_LEAST_STEP = 0.01
_BYTES_LOOKED_AT = 4096

_trace = Trace(os.environ[variables.TRACE])
_meters: "weakref.WeakSet[_Meter]" = weakref.WeakSet()
_newest: list["_Meter"] = []


class WatchingLoader:
    """Takes the place of the loader of `onnxruntime`, and watches the package once it has run."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        """Run the package, and wrap the methods of its `InferenceSession`."""
        self._loader.exec_module(module)
        kind = module.InferenceSession
        if hasattr(kind, "_uort_meter"):  # The package is being reloaded.
            return
        kind._uort_meter = None
        for name in ("__init__", "set_providers"):
            patching.replace(kind, name, _metering(getattr(kind, name)))
        for name in sessions.RUN_METHODS:
            wrap = _timed_until_callback if name == "run_async" else _timed
            patching.replace(kind, name, wrap(getattr(kind, name)))


class _Meter:
    """Adds up one session's calls, and keeps its report up to date."""

    def __init__(self, session: Any, load_seconds: float) -> None:
        self._session, session._uort_meter = weakref.ref(session), self
        self._model = _name(sessions.arguments(session, None)[0])
        self._recipe: dict[str, Any] | None = None
        self._place: dict[str, Any] = {}
        self._providers: object = None
        self.start(load_seconds)
        if _trace.samples_wanted is not None and getattr(session, "_uort", None):
            from uort._dropin import recording

            self._recipe = recording.begin(session, _trace, self._discount)
        self.save()

    def start(self, load_seconds: float) -> None:
        """Begin a report of its own, for a new session or for one that a fork has copied."""
        self._name = f"{time.time_ns()}-{os.urandom(4).hex()}"
        self._load_seconds, self._seconds, self._calls = load_seconds, 0.0, 0
        self._first_answer: float | None = None
        self._next_report = 0.0

    def add(self, session: Any, seconds: float) -> None:
        """Count a call that has been answered."""
        self._seconds += seconds
        self._calls += 1
        has_moved = session.get_providers() is not self._providers
        if has_moved or self._seconds >= self._next_report:
            self._first_answer = self._first_answer or time.time()
            self._next_report = self._seconds * _REPORT_STEP + _LEAST_STEP
            self.save()

    def save(self) -> None:
        """Write the report. Once the session is gone, its place is the last that was seen."""
        session = self._session()
        if session is not None and session._uort_meter is self:
            self._place, self._providers = _place_of(session), session.get_providers()
        report = SessionReport(
            model=self._model,
            load_seconds=self._load_seconds,
            seconds=max(self._seconds, 0),
            calls=self._calls,
            first_answer=self._first_answer,
            memory=resources.peak_memory(),
            recipe=self._recipe,
            **self._place,
        )
        _trace.save(self._name, report)

    def _discount(self, seconds: float) -> None:
        """Leave out the time that saving an input has added to the call in progress."""
        self._seconds -= seconds


def _metering(construct: Callable[..., None]) -> Callable[..., None]:
    def create(session: Any, *args: Any, **kwargs: Any) -> None:
        began = time.perf_counter()
        construct(session, *args, **kwargs)
        meter = _Meter(session, time.perf_counter() - began)
        _meters.add(meter)
        _newest[:] = [meter]
        weakref.finalize(session, meter.save)

    return create


def _timed(method: Callable[..., Any]) -> Callable[..., Any]:
    def call(session: Any, *args: Any, **kwargs: Any) -> Any:
        began = time.perf_counter()
        result = method(session, *args, **kwargs)
        if meter := session._uort_meter:
            meter.add(session, time.perf_counter() - began)
        return result

    return call


def _timed_until_callback(method: Callable[..., Any]) -> Callable[..., Any]:
    def call(
        session: Any, output_names: Any, input_feed: Any, callback: Any, *args: Any, **kwargs: Any
    ) -> Any:
        began, meter = time.perf_counter(), session._uort_meter

        def done(*outcome: Any) -> Any:
            if meter:
                meter.add(session, time.perf_counter() - began)
            return callback(*outcome)

        return method(session, output_names, input_feed, done, *args, **kwargs)

    return call


def _name(model: str | bytes) -> str:
    """Name a model alike in every run, without the cost of hashing all of its bytes."""
    if isinstance(model, str):
        return os.path.abspath(model)
    mark = zlib.crc32(model[:: len(model) // _BYTES_LOOKED_AT + 1])
    return f"a model of {len(model):,} bytes ({mark:08x})"


def _place_of(session: Any) -> dict[str, Any]:
    """Return the fields of a report that say where a session runs."""
    if not getattr(session, "_uort", None):
        first = session.get_providers()[0]
        return {"provider": first, "place": first}
    found = session._uort.chain.explain()
    left = (a for a in found.attempts if a.outcome not in ("running", "unavailable"))
    return {
        "provider": found.provider,
        "place": found.place,
        "precision": found.precision,
        "passed_over": [f"not {attempt.provider}: {attempt.reason}" for attempt in left],
    }


@atexit.register
def _report_peak_memory() -> None:
    """Save one more report at exit, as the peak may have come after the last session went."""
    for meter in _newest:
        meter.save()


def _start_afresh() -> None:
    for meter in _meters:
        meter.start(0)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
