"""Runs a provider's session in this process, and turns its exceptions into `ProviderFault`s.

Any thread may call it. A provider that is `serial` has one lock for all its sessions.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, NoReturn

from uort._backends import compiling, description, faults, keys, lifetime, native, tensors
from uort._backends.backend import Backend, Call, Feed, runner
from uort._backends.description import Description, Signature
from uort._backends.faults import ProviderFault
from uort._backends.preloading import Preloaded
from uort._backends.shaped import Shaped
from uort._backends.spec import SessionSpec
from uort._backends.stopwatch import Burst, burst
from uort._cache.store import Store
from uort._errors import ProviderError, UortError, UsageError
from uort._model.source import Model
from uort._packs.contract import CPU, Provider, Request, Setup, Shapes
from uort._packs.loaded import LoadedPack
from uort._packs.registry import Registry
from uort._upstream import sessions

_lost_devices: dict[str, str] = {}
"""Why each provider has lost its device. Calling into one of those can kill the process."""


class Local:
    """Wraps one of ONNX Runtime's own sessions, for any input or for the given shapes only."""

    pid = None

    def __init__(self, spec: SessionSpec, shapes: Shapes, registry: Registry, store: Store) -> None:
        self._provider, self._pack = registry.provider(spec.provider), registry.owner(spec.provider)
        try:
            made, setup = _make(spec, registry, store, shapes, told=shapes)
        except Exception as error:
            if not shapes or isinstance(error, UortError) or self._provider.slow_build:
                raise
            # A provider may refuse shapes for a model that it takes in parts. The runtime can
            # still fix the named dimensions.
            made, setup = _make(spec, registry, store, shapes, told={})
        self.stock, self._after_first_run = made.session, made.after_first_run
        reported = self.stock.get_provider_options()
        options = {description.full_name(name): found for name, found in reported.items()}
        given = {key: str(value) for key, value in spec.provider_options.items()}
        options[spec.provider] = {**given, **setup.options, **options.get(spec.provider, {})}
        self.description = Description(
            Signature.from_dict(spec.signature) if spec.signature else made.signature,
            providers=[description.full_name(name) for name in self.stock.get_providers()],
            provider_options=options,
            operators=made.operators,
            precision=setup.precision,
            on_cpu=setup.on_cpu,
            from_cache=made.from_cache,
            cache_fault=made.cache_fault,
            notes=[
                *setup.notes,
                *([f"It was compiled again, as {made.cache_fault}"] if made.cache_fault else []),
            ],
        )
        self._inherited = False
        self._methods: dict[str, Callable[..., Any]] = {}
        self.run = self.method("run")
        lifetime.watch(self)

    def run_values(self, output_names: Any, feed: Feed, run_options: Any) -> list[Any]:
        """Run the session, and return `OrtValue`s."""
        values = {name: tensors.as_value(value) for name, value in feed.items()}
        return list(self.method("run_with_ort_values")(output_names, values, run_options))

    def time(self, call: Call, seconds: float) -> Burst:
        """Repeat a call for about that many seconds, and return the timings."""
        return burst(functools.partial(runner(self, call.output_names), *call), seconds)

    def session(self, feed: Feed | None = None) -> "Local":
        """Return this session, which takes every input."""
        return self

    def method(self, name: str) -> Callable[..., Any]:
        """Return upstream's method of that name, safe to call from any thread at any time."""
        if name not in self._methods:
            self._methods[name] = self._made_safe(getattr(self.stock, name))
        return self._methods[name]

    @property
    def has_thread_pool(self) -> bool:
        """Whether upstream's `run_async` has a thread to compute on, and may use it.

        The threads do not survive a fork, and a serial provider's lock cannot follow a call there.
        """
        threads = self.stock.get_session_options().intra_op_num_threads
        return not (threads == 1 or self._inherited or self._provider.serial)

    def fault(self, error: Exception) -> Exception:
        """Return what to raise for an error that came out of this session."""
        return _fault(self._provider, self._pack, self.stock, error)

    def attributes(self) -> dict[str, Any]:
        """Return what the caller's session object must hold to look like this one."""
        actual = Signature.of(self.stock).attributes()
        wanted = self.description.signature.attributes()
        differing = {name: part for name, part in wanted.items() if part != actual[name]}
        return sessions.attributes(self.stock) | differing

    def settle(self) -> None:
        """Note that the first run has succeeded, so that what it compiled can be cached."""
        if self._after_first_run is not None:
            self._after_first_run()

    def after_fork(self) -> None:
        """Never free the session in a forked child: it would wait for ever for its threads."""
        lifetime.leak(self.stock)
        self._inherited = True
        self._methods = {}
        self.run = self.method("run")

    def _made_safe(self, method: Callable[..., Any]) -> Callable[..., Any]:
        provider, on_cpu = self._provider, self.description.on_cpu
        if self._inherited and not on_cpu:
            return functools.partial(_refuse_after_fork, provider.name)
        translate = functools.partial(_fault, provider, self._pack, self.stock)
        method = lifetime.guarded(method, translate)
        if provider.serial or not on_cpu:
            return functools.partial(_on_device, provider, method)
        return method


def open_session(spec: SessionSpec, registry: Registry, store: Store) -> Backend:
    """Open a spec in this process."""
    make = functools.partial(Local, registry=registry, store=store)
    return Shaped(spec, make) if spec.shapes or spec.bounds else make(spec, {})


def _make(
    spec: SessionSpec, registry: Registry, store: Store, shapes: Shapes, *, told: Shapes
) -> tuple[compiling.CompiledSession, Setup]:
    if lifetime.lost_in_fork(spec.provider):  # For a fixed-shape session that meets a new shape.
        raise ProviderError(
            "it was started before this process was forked, and cannot be used in the child",
            'start child processes with multiprocessing.get_context("spawn")',
        )
    require_device(spec.provider)
    options = native.for_this_process(spec.options)
    provider, pack = registry.provider(spec.provider), registry.owner(spec.provider)
    if spec.lean:
        options = options.over(
            {"enable_cpu_mem_arena": False}, {"session.force_spinning_stop": "1"}
        )
    threads = int(options.attributes.get(native.THREADS, 0))
    told = {name: tuple(shape) for name, shape in told.items()}
    request = Request(
        provider=provider, options=spec.provider_options, threads=threads, shapes=told
    )
    lifetime.note_started(provider.name, on_cpu=True)  # Another thread may fork while it loads.
    setup = pack.configure(request)
    lifetime.note_started(provider.name, on_cpu=setup.on_cpu)
    if setup.on_cpu and provider.name != CPU:
        native.sharing_processor.add(provider.name)
    companions = {}
    for name, given in spec.companions.items():
        with contextlib.suppress(ProviderError):  # Its turn to give a reason may come later.
            asked = Request(provider=registry.provider(name), options=given, threads=threads)
            companions[name] = registry.owner(name).configure(asked)

    preloaded = spec.preloaded
    if preloaded and not _asks_for(spec, preloaded):
        preloaded.free()
    elif preloaded:
        spec = spec._replace(cached=False)
    # Nothing of such a session is stored, and the model has only just been hashed.
    is_first_plain_load = spec.is_reference and not (
        spec.lean or (spec.cached and spec.fills_cache)
    )

    def create(chosen: Setup) -> Any:
        setups = {provider.name: chosen, **companions}

        def load(model: Model) -> Any:
            if preloaded and (session := preloaded.take(model)):
                return session
            return native.create(model, options, provider, setups, shapes, spec.keywords)

        # A compiled model holds all that it needs, so the original's files do not matter to it.
        try:
            if chosen.model:
                return load(spec.model.original)
            return spec.model.load(load, reread=not is_first_plain_load)
        except (UortError, Warning):
            raise
        except Exception as error:
            refusal = faults.refused_graph_capture(error)
            raise refusal or _fault(provider, pack, None, error) from error

    if not (compiling.suits(spec) and (key := keys.of_spec(registry, spec, shapes))):
        return compiling.CompiledSession.of(create(setup)), setup
    amend = functools.partial(pack.compile_cache, request, setup)
    cache = compiling.CompileCache(
        store, key, spec.reference.original.name, provider, amend, create
    )
    return cache.open(setup, fills=spec.fills_cache), setup


def _asks_for(spec: SessionSpec, preloaded: Preloaded) -> bool:
    """Say whether a spec describes the very session that was preloaded."""
    is_plain = spec.is_reference and not (spec.shapes or spec.bounds or spec.lean)
    settings = spec.options, spec.provider_options, spec.keywords
    return is_plain and preloaded.matches(spec.model.original, *settings)


def require_device(provider: str) -> None:
    """Raise ProviderError if this process has lost the provider's device."""
    if provider in _lost_devices:
        raise _lost(provider)


def _on_device(provider: Provider, method: Callable[..., Any], *args: Any) -> Any:
    with native.turn(provider):
        require_device(provider.name)
        return method(*args)


def _fault(provider: Provider, pack: LoadedPack, stock: Any, error: Exception) -> Exception:
    """Return what to raise for an exception out of the runtime, and remember a lost device."""
    failure = pack.failure(provider, error)
    if failure and failure.kind == "device lost":
        _lost_devices[provider.name] = failure.reason
    if provider.name not in _lost_devices:
        return ProviderFault.of(error, failure)
    lifetime.leak(stock)  # Freeing it would call into the device too.
    return faults.blend(_lost(provider.name), error)


def _lost(provider: str) -> faults.DeviceLost:
    return faults.DeviceLost(_lost_devices[provider], "restart the program to use the device again")


def _refuse_after_fork(provider: str, *_: object) -> NoReturn:
    raise UsageError(
        f"this session runs on {provider}, whose device does not survive a fork",
        'start child processes with spawn (multiprocessing.get_context("spawn")), '
        "or create the session after the fork",
    )
