"""Filling a folder with all that sessions need to start at once, and alike, somewhere else."""

import contextlib
import logging
from pathlib import Path

from uort._backends import faults, plugin_probe
from uort._backends.factory import Backends
from uort._cache.store import KINDS, Store, names_in, remove
from uort._errors import InputError, UortError, UsageError
from uort._sessions import prepared
from uort._sessions.explanation import Explanation
from uort._sessions.opening import Opener, Session
from uort._sessions.plan import Policy
from uort._sessions.reporter import Reporter
from uort._tuning.job import Job
from uort._verify import evidence

_PASSES = 6
"""A close or a disturbed timing goes on with each checked call. These are enough to end it."""


def backends_for(folder: Path) -> Backends:
    """Raises UsageError unless the folder is new, empty, or a cache that can be written."""
    store = Store(folder, preparing=True)
    if others := sorted(set(names_in(store.folder)) - set(KINDS)):
        raise UsageError(f"{folder} holds other files, such as {others[0]}", "give a new folder")
    try:
        store.directory("models")
    except OSError as error:
        raise UsageError(f"{folder} cannot be written: {error.strerror or error}") from error
    return Backends(plugin_probe.registry(None, store), store)


def require_real_inputs(job: Job) -> None:
    """Only evidence is remembered, so nothing could be prepared from other inputs."""
    lacks = [evidence.why_uninformative(feed) for feed in job.samples.feeds]
    if all(lacks) and lacks[0]:
        name = job.base.reference.original.name
        fix = "give --input a real value for each of its inputs"
        raise InputError(f"{name} cannot be checked: {lacks[0].reason}", fix)


def prepare(job: Job) -> Explanation:
    """Choose, compile, check and time the model's provider, as a session would."""
    reporter = Reporter(logging.getLogger("uort"), quiet=True, announces=False)
    opener = Opener(job.backends, Policy(verify="always", background=False), reporter)
    session = Session(job.base.reference.original.source, None, opener)
    chain = session._uort.chain
    for feed in [*job.samples.feeds, *job.samples.real[:1] * _PASSES]:
        try:
            session.run(None, feed)
        except UortError:
            raise
        except Exception as error:
            raise InputError(f"the model rejects its input: {faults.summary(error)}") from error
    with contextlib.suppress(UortError, faults.ShapeNotServed):
        chain.active.backend.session()  # For the shapes that tuning did not fix.
    result: Explanation = chain.explain()
    if not prepared.save(job.backends, chain.ladder.specs[: chain.active.index + 1], result):
        raise UortError(f"{job.backends.store.folder} could not be written", "is the disk full?")
    return result


def publish(store: Store) -> None:
    """Let every user read the folder, and only its owner change it."""
    remove(store.folder / "running")
    for path in (store.folder, *store.folder.rglob("*")):
        if path.suffix == ".lock":
            remove(path)
        else:
            path.chmod(0o755 if path.is_dir() else 0o644)
