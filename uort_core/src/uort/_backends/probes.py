"""Proving in a child process that a provider works on this machine, before this one trusts it."""

import time
from collections.abc import Mapping
from typing import Any

from uort._backends import error_mapping, keys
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
_AGAIN = f"{_DOCTOR}, and `uort cache clear` to try it again"


def prove(
    backends: Backends, name: str, options: Mapping[str, Any] = {}, *, fresh: bool = False
) -> None:
    """Raise ProviderError unless the provider computes a convolution correctly.

    Success is remembered, and so for an hour is a crash, a wrong answer, or a hang for those who
    would wait no longer. An ordinary error, such as a missing library, is not, so that a repair
    takes effect at the next start.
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
        subject = {"provider": name, "options": device, "time": time.time(), "reason": ""}
        found, lasting = _attempt(backends.using(backends.launcher, limit), name, device)
        known = subject | found
        if lasting and not backends.launcher.closed:
            backends.passing_probes.pop(key, None)
            backends.store.put("probes", key, known)
        else:
            backends.passing_probes[key] = known
    if known["reason"]:
        raise ProviderError(known["reason"], known["fix"])


def _still_holds(failure: dict[str, Any], limit: float) -> bool:
    recent = time.time() - failure["time"] <= _RETRY_AFTER
    return bool(recent and limit <= failure.get("waited", _TIME_LIMIT))


def _attempt(backends: Backends, name: str, device: Mapping[str, str]) -> tuple[Any, bool]:
    """What to note of the probe, and whether that will hold in other processes."""
    import numpy as np

    from uort._model import samples

    if not backends.registry.owner(name).reaches_workers:
        return {}, False
    model = ModelHandle(source.identify(samples.convolution(), backends.store), backends.store)
    spec = SessionSpec(
        model=model, reference=model, provider=name, provider_options=device, cached=False
    )
    feed, answer = samples.convolution_case()
    try:
        (result,) = backends.open(spec, isolate=True, tries=1, quiet=True).run(None, feed, None)
    except NoWorker:  # Such as in a program that embeds Python. That proves nothing.
        return {}, False
    except WorkerDied as error:
        waited = {"waited": backends.time_limit} if isinstance(error, WorkerTimeout) else {}
        found = {"reason": f"on a test convolution, {error.reason}", "fix": _AGAIN, **waited}
        return found, not error_mapping.memory_is_short(0)
    except UsageError:
        raise
    except Exception as error:
        failure = error_mapping.of_provider(backends.registry, name, error, "on a test convolution")
        if failure.kind == "device busy":  # Perhaps with this very process.
            return {}, False
        return {"reason": failure.reason, "fix": getattr(error, "fix", "") or _DOCTOR}, False
    if result.shape != answer.shape or not np.allclose(result, answer, rtol=0.02, atol=0.5):
        return {"reason": "it gave a wrong answer to a test convolution", "fix": _AGAIN}, True
    return {}, True
