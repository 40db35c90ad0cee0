"""Quantised forms of the model: which can be tried, and what to leave in float after a miss."""

import importlib.util
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from uort._errors import UortError
from uort._model import source
from uort._model.handle import ModelHandle
from uort._packs import runtimes
from uort._packs.contract import Candidate, Form
from uort._tuning.job import Job
from uort._worker.errors import WorkerDied, WorkerTimeout
from uort._worker.process import Worker

_NEEDS: dict[Form, tuple[str, ...]] = {"8-bit weights": ("onnx_ir",), "NNCF int8": ("nncf",)}
_CALIBRATED = ("static int8", "NNCF int8")
_OF_PRODUCTS = ("dynamic int8", "8-bit weights")
_LARGEST = 2 * 10**9  # What one protobuf message holds.
_AIMS = (0.5, 0.8)
"""Layers are left in float until the error is about this share of the tolerance, or else that."""
_LEAST_WORK = 0.3
"""A form is given up when no more than this share of its work can stay quantised."""

Errors = dict[int, float]
"""For each sample that can show one, by its id."""


class _Layer(NamedTuple):
    harm: float
    work: float


@dataclass(frozen=True, kw_only=True)
class PartialForm(Candidate):
    """A form with some layers left in float."""

    in_float: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class StoredSetUp(Candidate):
    """All the changes of an earlier tuning's winner, with the form that was made then."""

    model: ModelHandle | None


class Forms:
    """Makes each form once, in a worker, so that the tools' imports and crashes stay there."""

    def __init__(self, job: Job) -> None:
        self._job, self._model = job, job.base.reference.original
        self._scratch = tempfile.TemporaryDirectory(prefix="uort-", ignore_cleanup_errors=True)
        self._worker: Worker | None = None
        self._layers: list[str] = []
        self._made: dict[tuple[Form | None, tuple[str, ...]], ModelHandle] = {}

    @staticmethod
    def calibrates(form: Form | None) -> bool:
        """Say whether a form is fitted to samples."""
        return form in _CALIBRATED

    def obstacle(self, form: Form) -> str | None:
        """Say why a form cannot be tried, if it cannot."""
        samples = self._job.samples
        if not all(map(importlib.util.find_spec, ("onnx", *_NEEDS.get(form, ())))):
            return "the extra uort-core[quantize] is not installed"
        if not samples.real:
            return "only real inputs say anything about accuracy"
        if form in _CALIBRATED and not samples.calibration:
            return "it needs one real sample to calibrate on, and another to be judged on"
        if self._model.facts.quantises or self._model.facts.precision != "float32":
            return "the model's precision is reduced already"
        if not self._model.facts.nodes or self._model.size > _LARGEST:
            return "the tools take only ONNX files of up to 2 GB"
        if self._job.base.options.key is None:
            return "the session options may replace weights"
        return None

    def make(self, idea: Candidate, time_limit: float) -> ModelHandle | None:
        """Return a candidate's model, or None if no layer suits its form. Raises on a failure."""
        if isinstance(idea, StoredSetUp):
            return idea.model
        in_float = getattr(idea, "in_float", ())
        if (idea.form, in_float) not in self._made:
            self._start(time_limit)
            kinds = {"MatMul", "Gemm"} if idea.form in _OF_PRODUCTS else set(self._layers)
            if kinds.isdisjoint(self._layers):
                return None
            path = Path(self._scratch.name, f"{len(self._made)}.onnx")
            samples = self._job.samples.calibration if idea.form in _CALIBRATED else []
            self._call("make", idea.form, in_float, samples, str(path), time_limit=time_limit)
            store = self._job.backends.store
            self._made[idea.form, in_float] = ModelHandle(source.identify(path, store), store)
        return self._made[idea.form, in_float]

    def refined(self, idea: Candidate, errors: Errors, time_limit: float) -> PartialForm | None:
        """Return the form with the layers in float that do the most harm for their work.

        The result is None if too little would stay quantised.
        """
        before, goal = getattr(idea, "in_float", ()), self._job.goal
        seen = self._job.samples.calibration or self._job.samples.real
        feed = max(seen, key=lambda feed: errors.get(id(feed), 0))
        self._start(time_limit)
        path = self._made[idea.form, before].original.source
        # A function cannot go to the worker, where only `kl` makes a difference.
        allowed = (self._job.base.accuracy or {}).items()
        accuracy = {name: ("kl" if metric == "kl" else "l2", 0) for name, (metric, _) in allowed}
        found = self._call(
            "sensitivity", path, feed, accuracy, self._job.output_names, time_limit=time_limit
        )
        layers = {name: _Layer(*figures) for name, figures in found.items() if name not in before}
        # Harm grows as a squared error does, and so do a divergence and one minus a cosine.
        share = (goal.tolerance or 1) / max(errors.values())
        power = 1 if goal.metric == "cosine" or ("kl", 0) in accuracy.values() else 2
        rooms = (min(aim * share, _AIMS[0]) ** power for aim in _AIMS)
        if not (kept := next(filter(None, (_fitting(layers, room) for room in rooms)), None)):
            return None
        in_float = (*before, *sorted(layers.keys() - kept))
        label = f"{idea.form} but for {len(in_float)} of {len(self._layers)} layers"
        fields: dict[str, Any] = {**vars(idea), "label": label, "in_float": in_float}
        return PartialForm(**fields)

    def stop(self) -> None:
        """End the worker, and keep what it made."""
        if self._worker:
            self._worker.kill()

    def close(self) -> None:
        """End the worker, and delete what it made."""
        self.stop()
        self._made.clear()
        self._scratch.cleanup()

    def _start(self, time_limit: float) -> None:
        if self._worker is None:
            variables = {"UORT_RUNTIME": runtimes.STOCK, "UORT_DISABLE": "1"}
            self._worker = Worker("uort._tuning.quantizer:Quantizer", env=variables, quiet=True)
            model = self._job.base.reference.current()
            arguments = model.source, model.data_folder, self._scratch.name
            self._layers = self._call("load", *arguments, time_limit=time_limit)

    def _call(self, method: str, *arguments: object, time_limit: float) -> Any:
        assert self._worker
        try:
            return self._worker.call(method, *arguments, timeout=time_limit)
        except Exception as error:
            if isinstance(error, WorkerDied) or method == "load":
                self._worker = None
            if isinstance(error, WorkerTimeout):
                raise UortError("the budget ran out while the model was quantised") from None
            raise


def _fitting(layers: dict[str, _Layer], share: float) -> set[str]:
    """Choose the most work that stays within a share of the harm, if that is enough to pay."""
    room, kept = share * sum(layer.harm for layer in layers.values()), set()
    for name, layer in sorted(layers.items(), key=lambda item: item[1].harm / item[1].work):
        if layer.harm < room:
            room -= layer.harm
            kept.add(name)
    work = sum(layer.work for layer in layers.values())
    return kept if sum(layers[name].work for name in kept) > _LEAST_WORK * work else set()
