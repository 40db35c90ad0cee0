"""Proving in a child process that a provider works on this machine, before this one trusts it."""

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from uort._cache import digests
from uort._errors import ProviderError, UsageError
from uort._packs.contract import CPU

if TYPE_CHECKING:
    from uort._sessions.environment import Environment

_TIME_LIMIT = 120
_RETRY_AFTER = 3600


class Proof(NamedTuple):
    """What a probe found. With no reason, nothing speaks against the provider."""

    reason: str = ""
    fix: str = ""
    on_cpu: bool = False
    lasting: bool = True


def prove(
    env: "Environment", name: str, options: Mapping[str, Any] = {}, *, fresh: bool = False
) -> Proof:
    """Raise ProviderError unless the provider computes a convolution correctly.

    Success is remembered, and so for an hour is a crash, a hang or a wrong answer. An ordinary
    error, such as a missing library, is not, so that a repair takes effect at the next start.
    """
    env._registry.require(name)
    if name == CPU and not fresh:
        return Proof(on_cpu=True)
    device_options = env._registry.provider(name).device_options
    device = {key: str(value) for key, value in options.items() if key in device_options}
    key = digests.of_value(name, device, env._fingerprint(name))
    known = None if fresh else env._unsaved_probes.get(key) or env._store.get("probes", key)
    if known is None or (known["reason"] and time.time() - known["time"] > _RETRY_AFTER):
        subject: dict[str, Any] = {"provider": name, "options": device, "time": time.time()}
        known = subject | _attempt(env, name, device)._asdict()
        if known["lasting"]:
            env._unsaved_probes.pop(key, None)
            env._store.put("probes", key, known)
        else:
            env._unsaved_probes[key] = known
    if known["reason"]:
        raise ProviderError(known["reason"], known["fix"])
    return Proof(on_cpu=known["on_cpu"])


def _attempt(env: "Environment", name: str, device: Mapping[str, str]) -> Proof:
    import numpy as np

    from uort._model import samples, source
    from uort._model.keeper import Keeper
    from uort._sessions import crossing, mistakes, remote
    from uort._sessions.recipe import Recipe
    from uort._worker.errors import WorkerDied

    if not env._registry.owner(name).reaches_workers:
        return Proof(lasting=False)
    keeper = Keeper(source.identify(samples.convolution(), env._store), env._store)
    recipe = Recipe(keeper=keeper, provider=name, provider_options=device, cached=False)
    feed, answer = samples.convolution_case()
    limit = min(_TIME_LIMIT, env._time_limit)
    again = "run `uort doctor`, and `uort cache clear` to try it again"
    try:
        with remote.start_worker(env, env._registry.provider(name).runtime, quiet=True) as worker:
            described = remote.call(worker, "open", crossing.pack_recipe(recipe), timeout=limit)
            (result,) = remote.call(worker, "run", None, feed, None, timeout=limit)
    except remote.NoWorker:  # Such as in a program that embeds Python. That proves nothing.
        return Proof(lasting=False)
    except WorkerDied as error:
        return Proof(f"on a test convolution, {error.reason}", again)
    except UsageError:
        raise
    except Exception as error:
        failure = mistakes.as_provider_error(error, "on a test convolution", "run `uort doctor`")
        return Proof(failure.reason, failure.fix, lasting=False)
    if result.shape != answer.shape or not np.allclose(result, answer, rtol=0.02, atol=0.5):
        return Proof("it gave a wrong answer to a test convolution", again)
    return Proof(on_cpu=described["on_cpu"])
