"""Inside a program that is being tuned or prepared: how it makes each session, and its inputs.

The inputs are a fair sample of the whole run, taken by reservoir sampling. Each kind of call has a
reservoir of its own, so that a decoder's few first steps are not lost among its many later ones.

Any thread may record. Two that do so at once can lose a sample, and no more.
"""

import collections
import contextlib
import functools
import io
import os
import random
import tempfile
import time
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

import numpy as np

from uort._backends import tensors
from uort._backends.description import Argument, Signature
from uort._cache import digests
from uort._cache.store import remove, size_of
from uort._model.source import Model
from uort._packs.contract import CPU
from uort._programs.trace import Trace
from uort._sessions import prepared
from uort._sessions.calls import ProgramCall
from uort._tuning import arrays, samples
from uort._verify import evidence

_BYTES_FOR_A_MODEL = 2**30
_MOST_KINDS = 8
_KEPT_OF_ANY_KIND = 2

_reservoirs: dict[tuple[int, str], "_Reservoirs"] = {}
"""By process and model, as a program may create a session for every call."""


def begin(session: Any, trace: Trace, spent: Callable[[float], None]) -> dict[str, Any] | None:
    """Start to record a session's inputs, if any are wanted, and return its recipe.

    `spent` is told the time that each call loses by it. There is no recipe for a model that UORT
    cannot read.
    """
    ladder = session._uort.chain.ladder
    model, options = ladder.base.reference.original, ladder.base.options
    if model.digest is None:
        return None
    asked: list[str] = []
    if trace.samples_wanted and options.key is not None:
        _keep_if_fleeting(model, trace.model(model.digest))
        signature = session._uort.chain.active.description.signature
        record = functools.partial(_record, trace, model.digest, signature, asked, spent)
        session._uort.observer = record
    settings = [options.attributes, options.config, options.calls]
    return {
        "digest": model.digest,
        "name": model.name,
        "options": None if options.key is None else settings,
        "outputs": asked,  # It grows as the session is called.
        "keywords": ladder.base.keywords,
        "plan": prepared.key_of_plan(ladder.backends, ladder.specs),
        "lists_others": any(name != CPU for name in ladder.policy.listed),
    }


def _keep_if_fleeting(model: Model, kept: Path) -> None:
    """Keep a model that was given as bytes, or that lies in a temporary folder."""
    with contextlib.suppress(OSError):
        if isinstance(model.source, bytes) and not kept.exists():
            Trace(kept.parent).write(kept.name, model.source)
        elif not model.data_files and Path(model.name).is_relative_to(tempfile.gettempdir()):
            os.link(model.source, kept)


def _record(
    trace: Trace,
    digest: str,
    signature: Signature,
    asked: list[str],
    spent: Callable[[float], None],
    call: ProgramCall,
) -> None:
    began, key = time.perf_counter(), (os.getpid(), digest)
    if key not in _reservoirs:
        _reservoirs[key] = _Reservoirs(trace, digest, signature.inputs)
    asked += set(call.asked(signature)).difference(asked)
    _reservoirs[key].offer(call)
    spent(time.perf_counter() - began)


class _Reservoirs:
    """Keeps one process's samples of one model on disk."""

    def __init__(self, trace: Trace, digest: str, inputs: list[Argument]) -> None:
        self._trace, self._digest, self._inputs = trace, digest, inputs
        self._names = [argument.name for argument in inputs]
        self._size, self._recorder = trace.samples_wanted or 0, os.urandom(4).hex()
        self._random = random.Random(0)
        self._calls: collections.Counter[Hashable] = collections.Counter()
        self._files: dict[tuple[Hashable, int], Path] = {}

    def offer(self, call: ProgramCall) -> None:
        """Count a call that has been answered, and save its input if its lot is drawn."""
        kind = samples.kind_of(tensors.shapes(call.feed, self._names))
        if kind not in self._calls and len(self._calls) >= _MOST_KINDS:
            kind = None
        self._calls[kind] = number = self._calls[kind] + 1
        slot = number - 1 if number <= self._size else self._random.randrange(number)
        if slot >= self._size:
            return
        replaced = self._files.get((kind, slot))
        if not replaced and slot >= _KEPT_OF_ANY_KIND and self._is_full():
            return
        if content := self._content(call):
            kind_name = digests.of_value(kind)[:8]
            file = self._trace.sample(self._digest, kind_name, self._recorder, number)
            self._trace.write(file.name, content)
            self._files[kind, slot] = file
            if replaced:
                remove(replaced)

    def _is_full(self) -> bool:
        return sum(map(size_of, self._trace.samples(self._digest))) >= _BYTES_FOR_A_MODEL

    def _content(self, call: ProgramCall) -> bytes | None:
        """Return a call's inputs as a file, unless they are no tensors or can prove nothing."""
        feed = tensors.without_lists(tensors.as_arrays(call.try_copy_inputs() or {}), self._inputs)
        if not feed or not all(isinstance(value, np.ndarray) for value in feed.values()):
            return None
        is_too_large = sum(value.nbytes for value in feed.values()) > _BYTES_FOR_A_MODEL
        if is_too_large or evidence.why_uninformative(feed):
            return None
        arrays.write_npz(content := io.BytesIO(), feed)
        return content.getvalue()
