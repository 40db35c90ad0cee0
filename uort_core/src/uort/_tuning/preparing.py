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


def require_usable(folder: Path) -> None:
    """Raise UsageError unless a folder is new, empty or a cache, and can be written."""
    if others := sorted(set(names_in(folder)) - set(KINDS)):
        raise UsageError(f"{folder} holds other files, such as {others[0]}", "give a new folder")
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise UsageError(f"{folder} cannot be written: {nearest} is a file, or is read-only")


def backends_for(folder: Path) -> Backends:
    """Return what opens sessions that fill a folder. Raises UsageError if that cannot be used."""
    require_usable(folder)
    store = Store(folder, preparing=True)
    try:
        store.directory("models")
    except OSError as error:
        raise UsageError(f"{folder} cannot be written: {error.strerror or error}") from error
    # A run that was killed left its marks, which a session takes for a crash of the provider.
    store.clear("running")
    return Backends(plugin_probe.registry(None, store), store)


def require_real_inputs(job: Job) -> None:
    """Raise InputError unless a sample can prove something, as only that is remembered."""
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
    model, specs = job.base.reference.original, chain.ladder.specs
    plans = [prepared.key_of_plan(job.backends, specs[at:]) for at in range(chain.active.index + 1)]
    if not prepared.save(job.backends, model, plans, result.provider, result.place):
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
            require_room(store.folder, 2 * model.size)
    except OSError as error:
        reason = f"{model.name} is not prepared, as {store.folder} could not be written"
        fix = "make room on its disk, and run this again"
        raise UortError(f"{reason}: {error.strerror or error}", fix) from error


def require_room(folder: Path, size: int) -> None:
    """Raise OSError unless a file of that size fits, to tell a full disk from nothing to store."""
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
