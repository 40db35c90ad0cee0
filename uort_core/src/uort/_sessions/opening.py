"""Puts UORT behind an `InferenceSession` that is being created.

A new model can start to load before most of UORT is imported, so this module must stay light.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import onnxruntime

from uort._backends import native, preloading
from uort._backends.factory import Backends
from uort._backends.options import Options
from uort._cache import sizes
from uort._errors import UsageError
from uort._host import timers
from uort._packs import defaults
from uort._packs.contract import CPU
from uort._sessions import plan
from uort._sessions.plan import Given, Policy
from uort._sessions.reporter import Reporter
from uort._upstream import binding, recording, sessions

if TYPE_CHECKING:
    from uort._backends.spec import SessionSpec


class Opener(NamedTuple):
    """What a session is created with, and created again by `set_providers`."""

    backends: Backends
    policy: Policy
    reporter: Reporter

    def requested(self, providers: Any, provider_options: Any) -> Given | None:
        """Return a program's list as each provider's options, by its full name.

        None if the program registered one of the providers itself, which UORT then leaves alone.
        """
        registry = self.backends.registry
        given: dict[str, Any] = {}
        names = [e[0] if isinstance(e, tuple) and e else e for e in providers or ()]
        binding.check_provider_arguments(providers, provider_options, names)
        for at, name in enumerate(names):
            if not registry.has(name) and name in defaults.plugin_names():
                return None
            if provider_options:
                options = provider_options[at]
            else:
                options = providers[at][1] if isinstance(providers[at], tuple) else {}
            try:
                given.setdefault(registry.resolve(name), plan.plain(options))
            except UsageError as error:  # As upstream, warn and go on.
                self.reporter.warn(str(error))
        return given

    def with_list(self, given: Given, *, chooses: bool = False, offered: bool = False) -> "Opener":
        """Return an opener that follows a program's list of providers."""
        policy = self.policy.with_list(
            self.backends.registry, given, chooses=chooses, offered=offered
        )
        return self._replace(policy=policy)

    def open(self, session: Any, disabled_optimizers: Any) -> None:
        """Do for a session what upstream's `_create_inference_session` would."""
        sessions.detach(session)
        preloaded = None
        try:
            model, sess_options, keywords = sessions.arguments(session, disabled_optimizers)
            options = Options.of(sess_options)
            quiet = options.under({"log_severity_level": 4} if self.reporter.quiet else {}, {})
            identify = functools.cache(lambda: self._identify(model, quiet, keywords))
            if self._should_preload(model, quiet, keywords):
                with _on_another_thread(identify, after=preloading.head_start(quiet)):
                    cpu_options = self.policy.provider_options.get(CPU, {})
                    preloaded = preloading.Preloaded(model, quiet, cpu_options, keywords)
            from uort._sessions.assembly import assemble

            base = identify()._replace(preloaded=preloaded)
            routed = assemble(session, base, self.backends, self.policy, self.reporter)
        except Exception:
            session.disable_fallback()  # Or upstream's constructor would try CPU in silence.
            raise
        finally:
            if preloaded:
                preloaded.free()
        sessions.attach(session, routed, options.build())

    def _should_preload(
        self, model: str | bytes, options: Options, keywords: dict[str, Any]
    ) -> bool:
        """Say whether the session is likely to start with a plain load on the CPU provider."""
        store = self.backends.store
        return (
            plan.starts_new_models_on_cpu(self.backends.registry, self.policy)
            and preloading.suits(options, keywords)
            and not (store.prepared or store.preparing)
            and sizes.is_new(store, model)
        )

    def _identify(
        self, model: str | bytes, options: Options, keywords: dict[str, Any]
    ) -> "SessionSpec":
        """Import all that a session needs, read the model, and return its plain CPU spec."""
        from uort._backends.spec import SessionSpec
        from uort._model.handle import ModelHandle
        from uort._sessions import assembly  # noqa: F401

        data_folder = options.config.get(native.DATA_FOLDER, "")
        handle = ModelHandle.of(model, self.backends.store, data_folder)
        return SessionSpec(model=handle, reference=handle, options=options, keywords=keywords)


@contextlib.contextmanager
def _on_another_thread(work: Callable[[], object], *, after: float) -> Iterator[None]:
    """Try some work while the block runs, and wait for it. The caller must redo what failed.

    The work begins `after` so many seconds, or when the block ends if that is sooner.
    """
    block_ended = threading.Event()

    def attempt() -> None:
        block_ended.wait(after)
        with contextlib.suppress(Exception):
            work()

    thread = timers.try_thread(attempt, "uort-identify")
    try:
        yield
    finally:
        block_ended.set()
        if thread:
            thread.join()


class Session(onnxruntime.InferenceSession):  # type: ignore[misc]
    """What `create_session` returns. It works whether or not the import hook is in place."""

    def __init__(self, model: str | bytes, options: Any, opener: Opener) -> None:
        self._uort_opener = opener
        super().__init__(model, options)

    def _create_inference_session(self, providers: Any, options: Any, disabled: Any = None) -> None:
        opener = self._uort_opener
        if "_uort" in vars(self):  # This is `set_providers`.
            opener = opener.with_list(opener.requested(providers, options) or {CPU: {}})
        opener.open(self, disabled)


recording.watch(onnxruntime)
sessions.route(onnxruntime, Session)
