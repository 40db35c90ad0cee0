"""Under `uort exec`: UORT chooses the provider for every session, and reports what it chose."""

import io
import logging
import os
import time
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from uort._backends import tensors
from uort._backends.description import Argument
from uort._backends.options import Options
from uort._dropin import EXEC_VARIABLE, lists
from uort._model.source import Model
from uort._sessions import api
from uort._sessions.calls import ProgramCall
from uort._sessions.explanation import Explanation
from uort._sessions.opening import Opener
from uort._sessions.plan import Policy
from uort._sessions.reporter import Reporter
from uort._tuning import arrays, samples
from uort._tuning.watch import Folder
from uort._upstream import sessions
from uort._verify import evidence

_BYTES_RECORDED = 2**30


def route(session: Any, providers: Any, provider_options: Any, disabled: Any) -> bool:
    """Open the session, unless the program has set up providers in a way of its own."""
    if lists.has_own_providers(session):
        return False
    folder = Folder(os.environ[EXEC_VARIABLE])
    options = Options.of(sessions.arguments(session, disabled)[1])
    opener = Opener(api.backends_of(None), Policy(), _Watcher(folder, options))
    given = opener.requested(providers, provider_options)
    if given is None:
        return False
    opener.with_list(given, chooses=True).open(session, disabled)
    model = session._uort.chain.ladder.base.model.original
    if folder.samples_wanted and model.digest and options.key is not None:
        if isinstance(model.source, bytes):
            folder.write(folder.model(model.digest).name, model.source)
        inputs = session._uort.chain.active.description.signature.inputs
        session._uort.observer = _Recorder(inputs, folder, model.digest).record
    return True


class _Watcher(Reporter):
    """Keeps one session's report up to date, so that it survives however the program ends."""

    def __init__(self, folder: Folder, options: Options) -> None:
        super().__init__(logging.getLogger("uort"), quiet=False, announces=False)
        self._folder, self._options = folder, options
        self._session = f"{time.time_ns()}-{os.urandom(4).hex()}"

    def begin(self, model: Model) -> None:
        super().begin(model)
        self._identity = {"model": model.name, "digest": model.digest}

    def activated(self, explanation: Explanation, notes: Iterable[str]) -> None:
        super().activated(explanation, notes)
        left = [a for a in explanation.attempts if a.outcome not in ("running", "unavailable")]
        facts = {
            **self._identity,
            "place": explanation.place,
            "left": [f"not {attempt.provider}: {attempt.reason}" for attempt in left],
            "options": [self._options.attributes, self._options.config],
        }
        self._folder.report(self._session, facts)


class _Recorder:
    """Saves the real inputs of a session's calls: the first few, and then ever more rarely."""

    def __init__(self, inputs: list[Argument], folder: Folder, digest: str) -> None:
        self._inputs, self._folder, self._digest = inputs, folder, digest
        self._wanted, self._room = folder.samples_wanted, _BYTES_RECORDED
        self._calls, self._next_call = 0, 0.0
        self._seen: set[str] = set()

    def record(self, call: ProgramCall) -> None:
        """Count a call that has been answered, and save its input if one is due."""
        self._calls += 1
        if self._calls >= self._next_call and len(self._seen) < self._wanted:
            self._next_call = self._calls * (1 + 2 / self._wanted)
            if feed := call.try_copy_inputs():
                self._save(tensors.without_lists(feed, self._inputs))

    def _save(self, feed: Mapping[str, Any]) -> None:
        if not all(
            isinstance(value, np.ndarray) for value in feed.values()
        ) or evidence.why_uninformative(feed):
            return
        name, size = samples.identity(feed), sum(value.nbytes for value in feed.values())
        if name in self._seen or size > self._room:
            return
        self._seen.add(name)
        if len(self._folder.samples(self._digest)) < self._wanted:
            self._room -= size
            arrays.write_npz(content := io.BytesIO(), feed)
            self._folder.write(f"{self._digest}.{name}.npz", content.getvalue())
