"""The public functions that create, explain and close sessions, and their `Environment`."""

import functools
import os
import threading
import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

from uort import _upstream
from uort._errors import FallbackWarning, UsageError

if TYPE_CHECKING:
    import logging

    from uort._backends.factory import Backends
    from uort._model.source import ModelLike
    from uort._sessions.explanation import Explanation, ProviderState


class Environment:
    """Holds the packs, the cache folder and the logger that sessions are created with.

    Most programs need none: the default has the installed packs and the user's cache. Any thread
    may use one.

    `packs` lists pack modules, or their names. `time_limit` is how many seconds a worker process
    gets to compile a model or to answer one call.
    """

    def __init__(
        self,
        *,
        packs: Iterable[object] | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
        logger: "logging.Logger | None" = None,
        time_limit: float = 600,
    ) -> None:
        if not isinstance(time_limit, int | float) or not time_limit > 0:
            raise UsageError(f"time_limit must be a positive number of seconds, not {time_limit!r}")
        self._packs = None if packs is None else [packs] if isinstance(packs, str) else list(packs)
        self._cache_dir = None if cache_dir is None else os.path.abspath(cache_dir)
        self._logger = logger
        self._time_limit = time_limit
        self._backends: Backends | None = None
        self._finding = threading.RLock()

    def create_session(
        self,
        model: "ModelLike",
        sess_options: Any = None,
        *,
        prefer: str | Iterable[str] | None = None,
        provider_options: Mapping[str, Mapping[str, Any]] | None = None,
        quiet: bool = False,
        strict: bool = False,
        verify: bool | Literal["always"] | None = None,
        isolate: bool = False,
        background: bool | None = None,
    ) -> Any:
        """Create a session in this environment. See `uort.create_session` for the arguments."""
        return create_session(
            model,
            sess_options,
            prefer=prefer,
            provider_options=provider_options,
            quiet=quiet,
            strict=strict,
            verify=verify,
            isolate=isolate,
            background=background,
            env=self,
        )

    def providers(self) -> list["ProviderState"]:
        """List every installed provider, in the order that they are tried."""
        from uort._sessions.explanation import ProviderState

        registry, states = backends_of(self).registry, []
        for provider in registry.providers():
            found = registry.availability(provider.name)
            facts = found.available, found.reason, found.fix, found.devices
            states.append(ProviderState(provider.name, provider.short_name, *facts))
        return states


def create_session(
    model: "ModelLike",
    sess_options: Any = None,
    *,
    prefer: str | Iterable[str] | None = None,
    provider_options: Mapping[str, Mapping[str, Any]] | None = None,
    quiet: bool = False,
    strict: bool = False,
    verify: bool | Literal["always"] | None = None,
    isolate: bool = False,
    background: bool | None = None,
    env: Environment | None = None,
) -> Any:
    """Create an `onnxruntime.InferenceSession` on the best provider that can run the model.

    Args:
        model: A path, or the model's bytes.
        sess_options: A `SessionOptions`, which is copied and never changed.
        prefer: Providers to try first, by short or full name.
        provider_options: Each provider's options, by short or full name.
        quiet: Print nothing and give no warning. `explain` and the logger still report all.
        strict: Raise ProviderError rather than fall back from the preferred providers, or from
            the best one if none is preferred.
        verify: By default a provider is guarded, and is now and then compared with the CPU provider
            if UORT chose it or its pack asks for that. True compares any provider, `"always"`
            compares every call, and False turns all guards and checks off.
        isolate: Run in a worker process, which is replaced if it crashes or hangs.
        background: By default a GPU and a provider that you name are waited for, and one that
            UORT picks on the processor is prepared in the background once that is likely to pay.
            True prepares any provider in the background, at once. False waits for everything.
        env: The packs, cache folder and logger to use.
    """
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    if problem := _upstream.unfamiliar(onnxruntime):
        warnings.warn(problem, FallbackWarning, stacklevel=2)
        return onnxruntime.InferenceSession(model, sess_options)
    from uort._model import source
    from uort._sessions import opening, plan, reporter

    if isinstance(sess_options, onnxruntime.SessionOptions) and sess_options.has_providers():
        raise UsageError("sess_options already has providers", "name them with prefer= instead")
    env = env or default_environment()
    backends = backends_of(env)
    policy = plan.Policy(
        prefer=plan.resolved(backends.registry, prefer),
        provider_options=plan.by_full_name(backends.registry, provider_options),
        strict=strict,
        verify=verify,
        isolate=isolate,
        background=background,
    )
    reports = reporter.Reporter(env._logger, quiet=quiet, announces=True)
    opener = opening.Opener(backends, policy, reports)
    return opening.Session(source.normalised(model), sess_options, opener)


def explain(session: Any) -> "Explanation":
    """Say where any `InferenceSession` runs, and why it does not use the providers before that."""
    from uort._sessions.explanation import Attempt, Explanation

    if routed := getattr(session, "_uort", None):
        explanation: Explanation = routed.chain.explain()
        return explanation
    if not hasattr(session, "get_providers"):
        raise UsageError(f"explain takes an InferenceSession, not {type(session).__name__}")
    provider = session.get_providers()[0]
    return Explanation(
        provider=provider,
        attempts=(Attempt(provider, "running"),),
        notes=("UORT does not manage this session: it runs as on stock ONNX Runtime",),
    )


def close(session: Any) -> None:
    """Free any `InferenceSession`'s threads, workers and memory now, whoever still refers to it.

    Calls in progress finish first, and later ones raise UsageError. An `IOBinding` on a device
    holds its session for as long as it lives.
    """
    from uort._host import resources
    from uort._upstream import sessions

    if not hasattr(session, "get_providers"):
        raise UsageError(f"close takes an InferenceSession, not {type(session).__name__}")
    sessions.close(session, _Closed())
    resources.give_back_memory()


class _Closed:
    """Takes the place of the runtime's session object in a session that has been closed."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name) if name.startswith("_") else UsageError("the session is closed")


def is_available(provider: str) -> bool:
    """Say whether a provider's files, driver and device are there, by its short or full name."""
    registry = backends_of(None).registry
    return registry.availability(registry.resolve(provider)).available


def backends_of(env: Environment | None) -> "Backends":
    """Return the object that opens an environment's sessions. The first call finds the packs."""
    env = env or default_environment()
    if env._backends is None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        from uort._backends import plugin_probe
        from uort._backends.factory import Backends
        from uort._cache.store import Store
        from uort._host import system, variables

        with env._finding:
            if env._backends is None:
                store = Store(env._cache_dir, preparing=system.flag(variables.PREPARING))
                registry = plugin_probe.registry(env._packs, store)
                env._backends = Backends(registry, store, env._time_limit)
    return env._backends


def default_environment() -> Environment:
    """Return the environment of callers who pass none."""
    return _for_folders(os.environ.get("UORT_CACHE_DIR"), os.environ.get("UORT_PACKS_DIR"))


@functools.lru_cache(maxsize=1)
def _for_folders(_cache: str | None, _packs: str | None) -> Environment:
    return Environment()
