"""Tries a provider on a test convolution in a child process, before this one trusts it."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from uort._backends import faults, keys
from uort._backends.backend import Backend
from uort._backends.factory import Backends
from uort._backends.spec import SessionSpec
from uort._backends.workers import NoWorker
from uort._cache import digests
from uort._errors import ProviderError, UsageError
from uort._model import source
from uort._model.handle import ModelHandle
from uort._packs.contract import CPU
from uort._worker.errors import WorkerDied, WorkerTimeout

_TIME_LIMIT = 120
_RETRY_AFTER = 3600
_DOCTOR = "run `uort doctor`"
_AGAIN = f"{_DOCTOR}, then `uort cache clear` to try it again"


class _Result(NamedTuple):
    """What came of one probe. With no reason, nothing was found wrong."""

    reason: str = ""
    fix: str = ""
    lasting: bool = False
    """Whether it will hold in other processes too, and so is kept on disk."""
    conclusive: bool = True
    """False if the child could not reach the device, which this process may still be able to."""
    waited: float = _TIME_LIMIT


def prove(
    backends: Backends, name: str, options: Mapping[str, Any] = {}, *, fresh: bool = False
) -> None:
    """Raise ProviderError if the provider crashes, hangs or is wrong on a test convolution.

    Success is remembered, and so for an hour is a crash, a wrong answer, or a hang for those who
    would wait no longer. An ordinary error is not, so that a repair takes effect at the next start.

    The child needs a context of its own, which a full or exclusive GPU refuses. That proves
    nothing, so the caller goes on to try for itself. With `fresh`, as the doctor asks, nothing on
    record counts and every failure is raised.
    """
    registry, limit = backends.registry, min(_TIME_LIMIT, backends.time_limit)
    registry.require(name)
    if name == CPU and not fresh:
        return
    device_options = registry.provider(name).device_options
    device = {key: str(value) for key, value in options.items() if key in device_options}
    key = digests.of_value(name, device, keys.fingerprint(registry, name))
    known = None if fresh else backends.passing_probes.get(key) or backends.store.get("probes", key)
    if known is None or (known["reason"] and not _still_holds(known, limit)):
        result = _attempt(backends.using(backends.launcher, limit), name, device)
        known = {"provider": name, "options": device, "time": time.time(), "waited": result.waited}
        known |= {"reason": result.reason if result.conclusive else "", "fix": result.fix}
        if backends.launcher.closed:  # Its child was killed on purpose, which proves nothing.
            raise ProviderError("the test convolution was cancelled")
        if result.lasting:
            backends.passing_probes.pop(key, None)
            backends.store.put("probes", key, known)
        else:
            backends.passing_probes[key] = known
        if fresh and result.reason:
            raise ProviderError(result.reason, result.fix)
    if known["reason"]:
        raise ProviderError(known["reason"], known["fix"])


def _still_holds(failure: dict[str, Any], limit: float) -> bool:
    recent = time.time() - failure["time"] <= _RETRY_AFTER
    return bool(recent and limit <= failure.get("waited", _TIME_LIMIT))


def _attempt(backends: Backends, name: str, device: Mapping[str, str]) -> _Result:
    import numpy as np

    from uort._model import samples

    if not backends.registry.owner(name).reaches_workers:
        return _Result()
    model = ModelHandle(source.identify(samples.convolution(), backends.store), backends.store)
    spec = SessionSpec(
        model=model, reference=model, provider=name, provider_options=device, cached=False
    )
    feed, answer = samples.convolution_case()
    session: Backend | None = None
    try:
        session = backends.open(spec, isolate=True, tries=1, quiet=True)
        (output,) = session.run(None, feed, None)
    except NoWorker:  # Such as in a program that embeds Python. That proves nothing.
        return _Result()
    except WorkerDied as error:
        waited = backends.time_limit if isinstance(error, WorkerTimeout) else _TIME_LIMIT
        lasting = not faults.memory_is_short(0)
        return _Result(f"on a test convolution, {error.reason}", _AGAIN, lasting, waited=waited)
    except UsageError:
        raise
    except Exception as error:
        failure = faults.describe(error, "on a test convolution")
        # A pack can decline in the child alone, as when a GPU was hidden after its driver started.
        declined = session is None and type(error) is ProviderError
        conclusive = failure.kind in ("error", "device lost") and not declined
        fix = failure.fix or _DOCTOR
        return _Result(failure.reason, fix, conclusive=conclusive)
    if output.shape != answer.shape or not np.allclose(output, answer, rtol=0.02, atol=0.5):
        return _Result("it gave a wrong answer to a test convolution", _AGAIN, lasting=True)
    return _Result(lasting=True)
