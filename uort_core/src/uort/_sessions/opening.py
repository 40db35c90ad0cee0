"""Putting UORT behind an `InferenceSession` that is being created."""

from typing import Any, NamedTuple

import onnxruntime

from uort._backends import mistakes, native
from uort._backends.factory import Backends
from uort._backends.options import Options
from uort._backends.spec import SessionSpec
from uort._errors import UsageError
from uort._model.handle import ModelHandle
from uort._packs import defaults
from uort._packs.contract import CPU
from uort._sessions import plan, prepared, records
from uort._sessions.chain import FallbackChain
from uort._sessions.ladder import Ladder
from uort._sessions.plan import Given, Policy
from uort._sessions.records import TuningRecord
from uort._sessions.reporter import Reporter
from uort._sessions.routed import RoutedSession
from uort._upstream import binding, recording, sessions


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
        try:
            ladder, options = self._ladder(session, disabled_optimizers)
            chain = FallbackChain(session, ladder, self.reporter)
            chain.open_next()
            if self.backends.store.prepared and (damage := chain.active.description.cache_fault):
                prepared.missed(damage, self.reporter)
        except Exception:
            session.disable_fallback()  # Or upstream's constructor would try CPU in silence.
            raise
        sessions.attach(session, RoutedSession(chain), options.build())

    def _ladder(self, session: Any, disabled_optimizers: Any) -> tuple[Ladder, Options]:
        """Identify the model and plan its providers. Also return the program's own options."""
        registry, store = self.backends.registry, self.backends.store
        given, sess_options, keywords = sessions.arguments(session, disabled_optimizers)
        options = Options.of(sess_options)
        handle = ModelHandle.of(given, store, options.config.get(native.DATA_FOLDER, ""))
        model = handle.original
        if model.digest is None and (mistake := mistakes.of_model(model, options)):
            raise mistake
        self.reporter.begin(model)
        record = records.find(registry, store, model)
        if isinstance(record, TuningRecord) and record.accuracy and not self._may_reduce():
            record = records.FOR_THOSE_WHO_ASK
        if isinstance(record, str):
            self.reporter.set_aside(record)
            record = None
        quiet = options.under({"log_severity_level": 4} if self.reporter.quiet else {}, {})
        base = SessionSpec(model=handle, reference=handle, options=quiet, keywords=keywords)
        specs = plan.plan(base, registry, self.policy, record, prepared=store.prepared)
        prepared.expect(self.backends, specs, self.reporter)
        return Ladder(base, specs, self.policy, self.backends, self.reporter), options

    def _may_reduce(self) -> bool:
        """Say whether the program has asked for what was tuned, even if that is less precise."""
        policy = self.policy
        left_to_uort = policy.chooses and not (policy.offered or policy.prefer)
        return left_to_uort or self.backends.store.prepared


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
