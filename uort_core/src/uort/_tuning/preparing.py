"""Filling a folder with all that sessions need to start at once, and alike, somewhere else."""

import contextlib
import errno
import json
import logging
import os
import shutil
import tempfile
from pathlib import Path

from uort._backends import faults, plugin_probe
from uort._backends.factory import Backends
from uort._cache import compiled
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
    # A run that was killed left its marks, which a session takes for a crash of the provider.
    store.clear("running")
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
    _forget_failed_compiles(job)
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
    _require_whole(job, result)
    if not prepared.save(job.backends, chain.ladder.specs[: chain.active.index + 1], result):
        raise UortError(f"{job.backends.store.folder} could not be written", "is the disk full?")
    return result


def _forget_failed_compiles(job: Job) -> None:
    """Have a model compiled again whose stored form was of no use: a full disk may have cut it."""
    store, name = job.backends.store, job.base.reference.original.name
    for key, record in store.records("compiled"):
        facts = record["facts"]
        if facts["model"] == name and facts["provider"] and not facts["pays"]:
            compiled.discard(store, key)


def _require_whole(job: Job, result: Explanation) -> None:
    """Raise UortError if the disk lost anything. A session does without, and says nothing."""
    store, model = job.backends.store, job.base.reference.original
    on_disk = Store(store.folder, preparing=True)
    try:
        for kind in KINDS:
            for key, record in store.records(kind):
                if on_disk.get(kind, key) != json.loads(json.dumps(record, default=str)):
                    raise OSError(f"a record is missing from {kind}")
        compiled_for = (record["facts"] for _, record in on_disk.records("compiled"))
        wanted = {"model": model.name, "provider": result.provider, "pays": True}
        if not any(wanted.items() <= facts.items() for facts in compiled_for):
            _require_room(store.folder, 2 * model.size)
    except OSError as error:
        reason = f"{model.name} is not prepared, as {store.folder} could not be written"
        fix = "make room on its disk, and run this again"
        raise UortError(f"{reason}: {error.strerror or error}", fix) from error


def _require_room(folder: Path, size: int) -> None:
    """Where there is no compiled model, tell a disk that had no room from a model that has none."""
    if shutil.disk_usage(folder).free < size:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    with tempfile.TemporaryFile(dir=folder) as file:
        file.truncate(size)  # A limit on the size of files shows only here.


def publish(store: Store) -> None:
    """Let every user read the folder, and only its owner change it."""
    remove(store.folder / "running")
    for path in (store.folder, *store.folder.rglob("*")):
        if path.suffix == ".lock":
            remove(path)
        else:
            path.chmod(0o755 if path.is_dir() else 0o644)
