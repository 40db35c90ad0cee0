"""Under `uort exec`: UORT chooses the provider for every session, and reports what it chose."""

import io
import os
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from uort._cache import digests
from uort._dropin import EXEC_VARIABLE
from uort._model.source import Model
from uort._sessions import environment, opening, plan, tensors
from uort._sessions.explanation import Explanation
from uort._sessions.options import Options
from uort._sessions.reporter import Reporter
from uort._sessions.supervisor import Supervisor
from uort._tuning import arrays
from uort._tuning.watch import Folder

_SAMPLES = 4
_SAMPLE_LIMIT = 256 * 2**20
_CALLS_WATCHED = 200


def route(session: Any, providers: Any, provider_options: Any, disabled: Any) -> bool:
    """Supervise the session, unless the program has set up providers in a way of its own."""
    if session._sess_options is not None and session._sess_options.has_providers():
        return False
    env, folder = environment.default(), Folder(os.environ[EXEC_VARIABLE])
    options = Options.of(session._sess_options)
    settings = opening.Settings(env, plan.Policy(), _Watcher(env, folder, options))
    given = opening.requested(settings, providers, provider_options)
    if given is None:
        return False
    kept = {name: options for name, options in given.items() if options}

    def choose(tuned: Any) -> list[plan.Choice]:
        return plan.automatic(env._registry, settings.policy, None, kept, tuned)

    opening.supervise(session, settings, choose, disabled)
    model = session._uort.ladder.model
    if folder.wants_samples and model.digest and options.key is not None:
        if isinstance(model.source, bytes):
            folder.write(folder.model(model.digest).name, model.source)
        session._uort = _Recorder(session._uort, folder, model.digest)
    return True


class _Watcher(Reporter):
    """Keeps one session's report up to date, so that it survives however the program ends."""

    def __init__(self, env: environment.Environment, folder: Folder, options: Options) -> None:
        super().__init__(env._logger, quiet=False, announces=False)
        self._folder, self._options = folder, options
        self._session = f"{time.time_ns()}-{os.urandom(4).hex()}"

    def seated(self, model: Model, explanation: Explanation) -> None:
        super().seated(model, explanation)
        left = [a for a in explanation.attempts if a.outcome not in ("running", "unavailable")]
        facts = {
            "model": model.name,
            "digest": model.digest,
            "place": explanation.place,
            "left": [f"not {attempt.provider}: {attempt.reason}" for attempt in left],
            "options": [self._options.attributes, self._options.config],
        }
        self._folder.report(self._session, facts)


class _Recorder:
    """Stands in front of a supervisor, and saves the first input of each of a few shapes."""

    def __init__(self, supervisor: Supervisor, folder: Folder, digest: str) -> None:
        self._supervisor, self._folder, self._digest = supervisor, folder, digest
        self._calls = 0
        self._seen: set[str] = set()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._supervisor, name)

    def run(self, output_names: Any, feed: Mapping[str, Any], run_options: Any = None) -> Any:
        outputs = self._supervisor.run(output_names, feed, run_options)
        self._calls += 1
        if self._calls <= _CALLS_WATCHED and len(self._seen) < _SAMPLES:
            self._record(feed)
        return outputs

    def _record(self, feed: Mapping[str, Any]) -> None:
        inputs = self._supervisor.seat.backend.description.signature.inputs
        feed = tensors.without_lists(tensors.as_arrays(feed), inputs)
        if not all(isinstance(value, np.ndarray) for value in feed.values()):
            return
        shapes = digests.of_value({name: value.shape for name, value in feed.items()})
        if shapes in self._seen or sum(value.nbytes for value in feed.values()) > _SAMPLE_LIMIT:
            return
        self._seen.add(shapes)
        if len(self._folder.samples(self._digest)) < _SAMPLES:
            arrays.write_npz(content := io.BytesIO(), feed)
            self._folder.write(f"{self._digest}.{shapes}.npz", content.getvalue())
