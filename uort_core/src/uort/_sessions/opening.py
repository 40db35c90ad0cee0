"""The two ways in: `create_session`, and a provider list given to `InferenceSession`."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import onnxruntime
from onnxruntime.capi.onnxruntime_inference_collection import check_and_normalize_provider_args

from uort._errors import UsageError
from uort._model import source
from uort._model.keeper import Keeper
from uort._packs import defaults, runtimes
from uort._packs.contract import CPU
from uort._packs.registry import Registry
from uort._sessions import environment, journal, mistakes, native, plan, records, routes
from uort._sessions.environment import Environment
from uort._sessions.ladder import Ladder
from uort._sessions.options import Options
from uort._sessions.plan import Choice, Given, Policy
from uort._sessions.recipe import Recipe
from uort._sessions.reporter import Reporter
from uort._sessions.supervisor import Supervisor

Planner = Callable[[records.Tuned | None], list[Choice]]

_NO_CPU = "session.disable_cpu_ep_fallback"


@dataclasses.dataclass(frozen=True)
class Settings:
    """What a session keeps from its creation, also when `set_providers` creates it again."""

    env: Environment
    policy: Policy
    reporter: Reporter

    @classmethod
    def for_drop_in(cls) -> "Settings":
        """An unmodified program gets warnings, and no other output."""
        env = environment.default()
        return cls(env, Policy(), Reporter(env._logger, quiet=False, announces=False))


class Session(onnxruntime.InferenceSession):  # type: ignore[misc]
    """What `create_session` returns. It works whether or not the import hook is in place."""

    def __init__(self, model: str | bytes, options: Any, settings: Settings, first: Planner):
        self._uort_settings, self._uort_first = settings, first
        super().__init__(model, options)

    def _create_inference_session(self, providers: Any, options: Any, disabled: Any = None) -> None:
        settings, first = self._uort_settings, self.__dict__.pop("_uort_first", None)
        if first is None:
            given = requested(settings, providers, options) or {CPU: {}}
            first = planner(settings, given)
        supervise(self, settings, first, disabled)


journal.watch(onnxruntime)
routes.install(onnxruntime, Session)


def create(
    env: Environment,
    model: source.ModelLike,
    sess_options: Any,
    policy: Policy,
    prefer: str | Iterable[str] | None,
    provider_options: Given | None,
    quiet: bool,
) -> Any:
    """`create_session`."""
    if isinstance(sess_options, onnxruntime.SessionOptions) and sess_options.has_providers():
        raise UsageError("sess_options already has providers", "name them with prefer= instead")
    reporter = Reporter(env._logger, quiet=quiet, announces=True)
    first = functools.partial(plan.automatic, env._registry, policy, prefer, provider_options)
    return Session(source.normalised(model), sess_options, Settings(env, policy, reporter), first)


def route(session: Any, providers: Any, provider_options: Any, disabled: Any) -> bool:
    """Supervise a session that a program is creating, unless it needs nothing from UORT."""
    if session._sess_options is not None and session._sess_options.has_providers():
        return False
    settings = Settings.for_drop_in()
    registry, given = settings.env._registry, requested(settings, providers, provider_options)
    if given is None:
        return False
    as_written = [entry if isinstance(entry, str) else entry[0] for entry in providers]
    if all(map(registry.is_builtin, as_written)) and not _means_choose(registry, given):
        return False
    supervise(session, settings, planner(settings, given), disabled)
    return True


def rescue(session: Any, disabled: Any) -> bool:
    """Serve from a stock worker a model that the carried runtime has just refused as too new."""
    settings = Settings.for_drop_in()
    model = source.identify(session._model_path or session._model_bytes, settings.env._store)
    if runtimes.loaded().name == runtimes.STOCK or not mistakes.too_new(model):
        return False
    supervise(session, settings, planner(settings, {CPU: {}}), disabled)
    return True


def requested(settings: Settings, providers: Any, provider_options: Any) -> Given | None:
    """Each provider's options by full name; None if the program registered one of them itself."""
    registry = settings.env._registry
    given: dict[str, Any] = {}
    names = [e[0] if isinstance(e, tuple) and e else e for e in providers or ()]
    check_and_normalize_provider_args(providers, provider_options, names)  # For its errors.
    for at, name in enumerate(names):
        if not registry.has(name) and name in defaults.plugin_names():
            return None
        entry = providers[at]
        options = provider_options[at] if provider_options else {} if entry == name else entry[1]
        try:
            given.setdefault(registry.resolve(name), plan.plain(options))
        except UsageError as error:  # As upstream, warn and go on.
            settings.reporter.warn(str(error))
    return given


def planner(settings: Settings, given: Given) -> Planner:
    """The plan for a provider list."""
    registry = settings.env._registry
    if _means_choose(registry, given):
        return functools.partial(plan.automatic, registry, settings.policy, None, None)
    return functools.partial(plan.listed, registry, settings.policy, given)


def supervise(session: Any, settings: Settings, choose: Planner, disabled: Any) -> None:
    """Do for a session what upstream's `_create_inference_session` would."""
    env, reporter = settings.env, settings.reporter
    session._uort, session._fallback_providers = None, [CPU]
    try:
        options = Options.of(session._sess_options)
        given = session._model_path or session._model_bytes or b""
        model = source.identify(given, env._store, options.config.get(native.DATA_FOLDER, ""))
        tuned = records.find(env, model)
        choices = choose(tuned if isinstance(tuned, records.Tuned) else None)
        if model.digest is None and (mistake := mistakes.of_model(model, options)):
            raise mistake
        if options.config.get(_NO_CPU) == "1":
            choices = [choice for choice in choices if choice.provider != CPU] or choices
        base = Recipe(
            keeper=Keeper(model, env._store),
            options=options.under({"log_severity_level": 4} if reporter.quiet else {}, {}),
            keywords=_keywords(session, disabled),
        )
        providers = Ladder(env, base, choices, settings.policy, reporter)
        session._uort = Supervisor(session, providers, [tuned] if isinstance(tuned, str) else [])
        session._sess_options = options.build()
    except Exception:
        session._enable_fallback = False  # Or upstream's constructor would try CPU in silence.
        raise


def _means_choose(registry: Registry, given: Given) -> bool:
    """Whether the list is `get_available_providers()`, and leaves something to choose."""
    names = list(given)
    return (
        not any(given.values())
        and all(map(registry.has, names))
        and any(registry.provider(name).automatic for name in names if name != CPU)
        and names == registry.available()
    )


def _keywords(session: Any, disabled: Any) -> Mapping[str, Any]:
    return {
        "disabled_optimizers": sorted(disabled or ()),
        "read_config_from_model": session._read_config_from_model,
    }
