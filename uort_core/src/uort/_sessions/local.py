"""A provider's session in this process."""

import contextlib
import functools
import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NoReturn

from uort._errors import ProviderError, UsageError
from uort._host import resources
from uort._packs.contract import Provider, Request, Setup, Shapes
from uort._sessions import compiling, description, lifetime, native, tensors
from uort._sessions.description import Description, Signature
from uort._sessions.recipe import Recipe

if TYPE_CHECKING:
    from uort._sessions.environment import Environment

_THREADS = "intra_op_num_threads"
_THE_CALLERS = (
    *("_model_path", "_model_bytes", "_enable_fallback", "_read_config_from_model"),
    *("_sess_options", "_sess_options_initial", "borrowed"),
)


class Local:
    """One stock session, for any input or for the given shapes only."""

    pid = None

    def __init__(self, recipe: Recipe, env: "Environment", shapes: Shapes) -> None:
        self._provider = env._registry.provider(recipe.provider)
        made, setup = _make(recipe, env, shapes)
        self._session, self._after_first_run = made.session, made.after_first_run
        reported = made.session.get_provider_options()
        options = {description.full_name(name): found for name, found in reported.items()}
        given = {key: str(value) for key, value in recipe.merged_options.items()}
        options[recipe.provider] = {**given, **setup.options, **options.get(recipe.provider, {})}
        self.description = Description(
            Signature.from_dict(known) if (known := recipe.variation.signature) else made.signature,
            providers=[description.full_name(name) for name in made.session.get_providers()],
            provider_options=options,
            operators=made.operators,
            precision=setup.precision,
            on_cpu=setup.on_cpu,
            from_cache=made.from_cache,
        )
        self._inherited = False
        self.run = self._runner()
        lifetime.watch(self)

    def general(self) -> "Local":
        """The session in this process that takes any input."""
        return self

    def method(self, name: str) -> Callable[..., Any]:
        """One of the stock session's methods, safe to call from any thread at any time."""
        if self._inherited and not self.description.on_cpu:
            return functools.partial(_refuse_after_fork, self._provider.name)
        method = getattr(self._session, name)
        if self._provider.serial:
            method = functools.partial(_in_turn, self._provider, method)
        return lifetime.guarded(method)

    def attributes(self) -> dict[str, Any]:
        """What the caller's session object must hold to look like this one."""
        shown = {name: v for name, v in vars(self._session).items() if name not in _THE_CALLERS}
        actual = Signature.of(self._session).attributes()
        wanted = self.description.signature.attributes()
        return shown | {name: part for name, part in wanted.items() if part != actual[name]}

    def settle(self) -> None:
        """The first run has succeeded."""
        if self._after_first_run is not None:
            self._after_first_run()

    def after_fork(self) -> None:
        """The session's threads stayed in the parent, so freeing it would wait for ever."""
        lifetime.leak(self._session)
        self._inherited = True
        self.run = self._runner()

    def _runner(self) -> Callable[[Any, Any, Any], Any]:
        run, run_on_values = self.method("run"), self.method("run_with_ort_values")

        def run_either(output_names: Any, feed: Any, run_options: Any) -> Any:
            if type(feed) is not tensors.WantsValues:
                return run(output_names, feed, run_options)
            values = {name: tensors.as_value(value) for name, value in feed.items()}
            return run_on_values(output_names, values, run_options)

        outputs = self.description.signature.outputs
        return run_either if any(tensors.numpy_lacks(output.type) for output in outputs) else run


class Shaped:
    """A session for each of a few fixed input shapes, and one for all others, made when needed."""

    pid = None

    def __init__(self, recipe: Recipe, env: "Environment") -> None:
        self._recipe, self._env = recipe, env
        self._names = list(recipe.variation.shapes[0])
        self._shapes = {
            tuple(tuple(shapes[name]) for name in self._names): shapes
            for shapes in recipe.variation.shapes
        }
        self._lock = threading.RLock()
        first = next(iter(self._shapes))
        self._first = Local(recipe, env, self._shapes[first])
        self._sessions: dict[object, Local] = {first: self._first}
        self.description = self._first.description
        self.attributes, self.settle = self._first.attributes, self._first.settle
        self.method = self._first.method
        lifetime.watch(self)

    def run(self, output_names: Any, feed: Mapping[str, Any], run_options: Any) -> Any:
        """Run the session that fits the input."""
        try:
            key = tuple([feed[name].shape for name in self._names])
        except (AttributeError, LookupError, TypeError):
            key = self._key_of_lists(feed)
        session = self._sessions.get(key) or self._open(key)
        return session.run(output_names, feed, run_options)

    def general(self) -> Local:
        """The session that takes any input."""
        return self._open(None)

    def after_fork(self) -> None:
        """Another thread may have held the lock."""
        self._lock = threading.RLock()

    def _key_of_lists(self, feed: Any) -> Any:
        if not isinstance(feed, Mapping):
            return None
        return tuple(tensors.shape(feed.get(name)) for name in self._names)

    def _open(self, key: Any) -> Local:
        key = key if key in self._shapes else None
        with self._lock:
            if key not in self._sessions:
                self._sessions[key] = Local(self._recipe, self._env, self._shapes.get(key, {}))
            return self._sessions[key]


def open_session(recipe: Recipe, env: "Environment") -> Local | Shaped:
    """Follow a recipe in this process."""
    return Shaped(recipe, env) if recipe.variation.shapes else Local(recipe, env, {})


def _make(recipe: Recipe, env: "Environment", shapes: Shapes) -> tuple[compiling.Made, Setup]:
    if lifetime.lost_in_fork(recipe.provider):  # For a fixed-shape session that meets a new shape.
        raise ProviderError("it was started before this process was forked", "use spawn")
    model, registry = recipe.keeper.model(), env._registry
    provider, pack = registry.provider(recipe.provider), registry.owner(recipe.provider)
    options = recipe.options.under(recipe.variation.session, recipe.variation.config)
    if limit := resources.thread_limit():
        options = options.under({_THREADS: limit}, {})
    threads = int(options.attributes.get(_THREADS, 0))
    shapes = {name: tuple(shape) for name, shape in shapes.items()}
    request = Request(
        provider=provider, options=recipe.merged_options, threads=threads, shapes=shapes
    )
    setup = pack.configure(request)
    lifetime.note_started(provider.name, on_cpu=setup.on_cpu)
    companions = {}
    for name, given in recipe.companions.items():
        with contextlib.suppress(ProviderError):  # Its turn to give a reason may come later.
            asked = Request(provider=registry.provider(name), options=given, threads=threads)
            companions[name] = registry.owner(name).configure(asked)

    def create(chosen: Setup) -> Any:
        setups = {provider.name: chosen, **companions}
        return native.create(model, options, provider, setups, shapes, recipe.keywords)

    made = None
    if compiling.suits(recipe) and (key := recipe.key(env, shapes, threads)):
        amend = functools.partial(pack.compile_cache, request, setup)
        subject = {"model": recipe.keeper.original.name, "provider": provider.name}
        made = compiling.Cached(env._store, key, subject, amend, create).open()
    return made or compiling.Made.of(create(setup)), setup


def _in_turn(provider: Provider, method: Callable[..., Any], *args: Any) -> Any:
    with native.turn(provider):
        return method(*args)


def _refuse_after_fork(provider: str, *_: object) -> NoReturn:
    raise UsageError(
        f"this session runs on {provider}, whose device does not survive a fork",
        'start child processes with spawn (multiprocessing.get_context("spawn")), '
        "or create the session after the fork",
    )
