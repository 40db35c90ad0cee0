"""Creates one of ONNX Runtime's own sessions, on exactly the provider that was asked for."""

import collections
import contextlib
import functools
import mmap
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from uort._backends import lifetime
from uort._backends.description import full_name
from uort._backends.options import Options
from uort._errors import ProviderError
from uort._host import paths, resources, system, variables
from uort._packs import turns
from uort._packs.contract import CPU, Provider, Setup, Shapes
from uort._upstream import binding, sessions

if TYPE_CHECKING:
    from uort._model.source import Model

DATA_FOLDER = "session.model_external_initializers_file_folder_path"
NO_CPU = "session.disable_cpu_ep_fallback"
RECORD_PLACEMENT = "session.record_ep_graph_assignment_info"
THREADS = "intra_op_num_threads"
WRITES_FILES = ("enable_profiling", "optimized_model_filepath")

_BRIEF_SPINNING = {"session.intra_op.spin_duration_us": "1000"}
"""Idle threads otherwise spin for some 50 ms, on a core that another provider's session needs."""

sharing_processor: set[str] = set()
"""The providers besides the CPU provider that compute on the processor in this process."""


def turn(provider: Provider) -> contextlib.AbstractContextManager[Any]:
    """Return the lock to hold during a call into the provider, or a dummy if it needs none."""
    return turns.turn(provider.name) if provider.serial else contextlib.nullcontext()


def for_this_process(options: Options) -> Options:
    """Return the options with their threads fitted to this process, where they leave that open."""
    if limit := resources.thread_limit():
        options = options.under({THREADS: limit}, {})
    if sharing_processor:
        options = options.under({}, _BRIEF_SPINNING)
    return options


def create_on_cpu(
    source: str | bytes,
    options: Options,
    provider_options: Mapping[str, Any],
    keywords: Mapping[str, Any],
) -> Any:
    """Return what `create` would for the CPU provider, from a model that has not been read."""
    built = for_this_process(options).over({}, {RECORD_PLACEMENT: "1"}).build()
    if isinstance(source, str) and not system.WINDOWS:
        source = paths.narrow(Path(source))
    given = {key: str(value) for key, value in provider_options.items()}
    return _construct(source, built, [(CPU, given)], keywords)


def create(
    model: "Model",
    options: Options,
    provider: Provider,
    setups: Mapping[str, Setup],
    shapes: Shapes,
    keywords: Mapping[str, Any],
) -> Any:
    """Create a session. `setups` holds the provider's set-up and those of its companions."""
    own = setups[provider.name]
    source = model.source if own.model is None else str(own.model)
    logging = {name: value for name, value in options.attributes.items() if name.startswith("log")}
    for setup in reversed(list(setups.values())):
        options = options.over({**setup.session, **logging}, setup.config)
    if model.data_files and own.model is None and not model.has_data_beside_it:
        options = options.over({}, {DATA_FOLDER: model.data_folder})
    elif model.data_files:  # The program's folder may be another, if the model has been restored.
        options = options.without((), (DATA_FOLDER,))
    built = options.over({}, {RECORD_PLACEMENT: "1"}).build()
    borrowed: list[object] = [options]  # The runtime does not copy initializers.
    if own.model is None:
        for name, size in _named_sizes(model, shapes).items():
            built.add_free_dimension_override_by_name(name, size)
        if provider.plugin is not None:
            borrowed += _map_linked_data(model, built)

    providers = [(name, dict(setup.options)) for name, setup in setups.items()]
    # The runtime warns of every node that it gives to a CPU provider which it had to add itself.
    adds_cpu = CPU not in setups and options.config.get(NO_CPU) != "1"
    if provider.plugin is not None:  # Named in `providers`, a plugin is silently left out.
        built.add_provider_for_devices(list(own.devices), dict(own.options))
        if adds_cpu:
            built.add_provider_for_devices([binding.cpu_device()], {})
        providers = []
    elif adds_cpu:
        providers.append((CPU, {}))
    if isinstance(source, str) and (provider.plugin is not None or not system.WINDOWS):
        source = paths.narrow(Path(source))
    with turn(provider), variables.defaults(own.variables):
        session = _construct(source, built, providers or None, keywords)
    session.borrowed = borrowed
    if provider.name not in map(full_name, session.get_providers()):
        raise ProviderError("the runtime could not start it", "run `uort doctor`")
    return session


def _construct(source: str | bytes, built: Any, providers: Any, keywords: Mapping[str, Any]) -> Any:
    construct = functools.partial(sessions.stock_class(), enable_fallback=0, **keywords)
    return lifetime.guarded(construct)(source, built, providers)


def _named_sizes(model: "Model", shapes: Shapes) -> dict[str, int]:
    """The size of each named dimension, unless the model uses the name for different sizes."""
    sizes: dict[str, set[int]] = collections.defaultdict(set)
    for name, shape in shapes.items():
        for dim, size in zip(model.facts.dims.get(name, ()), shape, strict=False):
            if isinstance(dim, str) and dim.replace(".", "_").isidentifier():
                sizes[dim].add(size)
    return {dim: min(seen) for dim, seen in sizes.items() if len(seen) == 1}


def _map_linked_data(model: "Model", options: Any) -> list[mmap.mmap]:
    """Hand over external data in memory, since a plugin finds only plain files beside the model."""
    files = model.data_files
    homes = [Path(model.data_folder).resolve()]
    homes += [Path(model.source).resolve().parent] if isinstance(model.source, str) else []
    # As the runtime itself does, refuse a model that reaches for files outside its folder.
    at_home = all(any(file.resolve().is_relative_to(home) for home in homes) for file in files)
    is_plain = isinstance(model.source, bytes) or model.has_data_beside_it
    if not at_home or (is_plain and not any(file.is_symlink() for file in files)):
        return []
    views = []
    for path in files:
        with path.open("rb") as file:
            views.append(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    names = model.facts.external_files
    options.add_external_initializers_from_files_in_memory(names, views, [len(v) for v in views])
    return views
