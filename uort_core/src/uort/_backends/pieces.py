"""Runs a model that is split between a provider and the CPU provider, as a few sessions in turn.

Any thread may call it. A call keeps the values that cross between the sessions to itself.
"""

import collections
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from uort._backends import keys, local, tensors
from uort._backends.backend import Backend, Call, Feed, runner
from uort._backends.description import Argument, Description, Signature
from uort._backends.faults import ProviderFault
from uort._backends.shaped import Shaped
from uort._backends.spec import SessionSpec
from uort._backends.stopwatch import Burst, burst
from uort._cache import compiled, digests
from uort._cache.store import Store
from uort._errors import ProviderError, UsageError
from uort._guards.limits import Cut
from uort._model import cutting, source
from uort._model.cutting import Piece
from uort._model.graph import Declared
from uort._model.handle import ModelHandle
from uort._model.source import Model
from uort._packs.contract import CPU, Shapes
from uort._packs.registry import Registry
from uort._upstream import binding, sessions

_FOR_THE_WHOLE_MODEL = ("optimized_model_filepath", "enable_profiling", "ep.context", "ep.share")
"""The options that write something about a session, which would hold only one of the pieces."""
_NO_SPINNING = {"session.force_spinning_stop": "1"}
"""Otherwise a piece's threads would spin on, and take the processor from the piece after it."""


def open_session(spec: SessionSpec, registry: Registry, store: Store) -> Backend:
    """Open a spec in this process: in pieces if it has a cut, and otherwise as one session."""
    if spec.cut is None:
        return local.open_session(spec, registry, store)
    make = functools.partial(Pieces, cut=spec.cut, registry=registry, store=store)
    return Shaped(spec, make) if spec.shapes or spec.bounds else make(spec, {})


def speeds_up_start(store: Store, key: str) -> bool:
    """Say whether the cache holds a compiled form of the model with that key, or of its pieces."""
    cut = store.get("models", digests.of_value("pieces", key)) or {"keys": []}
    return any(compiled.speeds_up_start(store, each) for each in (key, *cut["keys"]))


class Pieces:
    """Runs the pieces of a model in order, and looks like one session for the whole of it."""

    pid = None

    def __init__(
        self, spec: SessionSpec, shapes: Shapes, cut: Cut, registry: Registry, store: Store
    ) -> None:
        """Raises what opening a piece does, or ProviderError if the model must not be cut."""
        for name in (*spec.options.attributes, *spec.options.config):
            if name.startswith(_FOR_THE_WHOLE_MODEL):
                raise ProviderError(
                    f"it can take only part of the model, and {name} needs it whole"
                )
        self._spec, self._shapes, self._cut = spec, shapes, cut
        signature, backends = spec.model.load(functools.partial(self._open, registry, store))
        self.description = _described(spec, signature, cut, backends)
        self._steps = list(zip(cut.pieces, backends, strict=True))
        self._inputs = {argument.name for argument in signature.inputs}
        self._outputs = [argument.name for argument in signature.outputs]

    def run(self, output_names: Any, feed: Feed, run_options: Any) -> list[Any]:
        """Run the pieces."""
        return self._run("run", output_names, feed, run_options)

    def run_values(self, output_names: Any, feed: Feed, run_options: Any) -> list[Any]:
        """Run the pieces, and return `OrtValue`s."""
        return self._run("run_values", output_names, feed, run_options)

    def time(self, call: Call, seconds: float) -> Burst:
        """Repeat a call."""
        return burst(functools.partial(runner(self, call.output_names), *call), seconds)

    def session(self, feed: Feed | None = None) -> None:
        """Return None, since no single session does the work."""

    def attributes(self) -> dict[str, Any]:
        """Return what the program's session object must hold to look like the whole model's."""
        shown = self.description.signature.attributes()
        return shown | sessions.attributes_without(_NoNativeSession())

    def settle(self) -> None:
        """Note that the first run has succeeded."""
        for _, backend in self._steps:
            backend.settle()

    def _run(self, method: str, output_names: Any, feed: Feed, run_options: Any) -> list[Any]:
        asked = output_names or self._outputs
        if error := self._mistake(asked, feed):
            raise ProviderFault.of(error, None) from error
        values = dict(feed)
        for piece, backend in self._steps:
            names = [name for name in piece.outputs if name in self._cut.crossing or name in asked]
            names = names or list(piece.outputs)
            given = {name: values[name] for name in piece.inputs}
            results = getattr(backend, method)(names, given, run_options)
            values.update(zip(names, results, strict=True))
        return [values[name] for name in asked]

    def _mistake(self, asked: Any, feed: Any) -> Exception | None:
        """Return an error of the class that upstream raises, for names that do not fit."""
        if not isinstance(feed, Mapping) or not isinstance(asked, list | tuple):
            return TypeError("a call takes a list of output names and a dict of inputs")
        if missing := self._inputs - feed.keys():
            return ValueError(f"the inputs {sorted(missing)} are missing")
        if unknown := [*feed.keys() - self._inputs, *(n for n in asked if n not in self._outputs)]:
            invalid: Any = binding.error_class("InvalidArgument")
            error: Exception = invalid(f"the model has no input or output {unknown[0]!r}")
            return error
        return None

    def _open(
        self, registry: Registry, store: Store, model: Model
    ) -> tuple[Signature, list[Backend]]:
        """Open the pieces one by one, since each tells the next what it will be given."""
        signature = _signature(self._spec, model)
        folder, files = _data_behind_links(model)
        crossing: dict[str, Declared] = {}
        backends: list[Backend] = []
        compiled_under: list[str] = []
        for piece in self._cut.pieces:
            written = cutting.write(model.source, piece, crossing, files)
            handle = ModelHandle(source.identify(written, store, folder), store)
            shapes = {name: shape for name, shape in self._shapes.items() if name in piece.inputs}
            spec = _spec_of(self._spec, piece, handle)
            backend = local.Local(spec, shapes, registry, store)
            if piece.on_provider and (key := keys.of_spec(registry, spec, shapes)):
                compiled_under.append(key)
            sessions.forget_model(backend.stock)
            backends.append(backend)
            for output in backend.description.signature.outputs:
                if output.name in self._cut.crossing:
                    crossing[output.name] = _declared(output, *self._cut.crossing[output.name])
        if whole := keys.of_spec(registry, self._spec, self._shapes):
            store.put("models", digests.of_value("pieces", whole), {"keys": compiled_under})
        return signature, backends


class _NoNativeSession:
    """Takes the place of the runtime's session object, of which there are several."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise UsageError(
            f"{name} cannot be used with a model that is split between two providers",
            "create the session with verify=False, or on the CPU provider",
        )


def _signature(spec: SessionSpec, model: Model) -> Signature:
    """Return the whole model's signature, from a load that prepares nothing to run."""
    if spec.signature:
        return Signature.from_dict(spec.signature)
    try:
        return Signature.of_loaded(binding.load(spec.options.build(), model.source))
    except Exception as error:
        raise ProviderFault.of(error, None) from error


def _data_behind_links(model: Model) -> tuple[str, dict[str, str]]:
    """Return the folder that really holds the external data, and each file's name there.

    In Hugging Face's cache a model and its data are links into one folder. The runtime follows them
    there only if it has the model's path, which a piece lacks.
    """
    if isinstance(model.source, str) and any(file.is_symlink() for file in model.data_files):
        home = Path(model.source).resolve().parent
        targets = [file.resolve() for file in model.data_files]
        if all(target.is_relative_to(home) for target in targets):
            names = (target.relative_to(home).as_posix() for target in targets)
            return str(home), dict(zip(model.facts.external_files, names, strict=True))
    return model.data_folder, {}


def _spec_of(spec: SessionSpec, piece: Piece, model: ModelHandle) -> SessionSpec:
    options = spec.options.under({}, _NO_SPINNING)
    spec = spec._replace(model=model, options=options, signature=None, cut=None)
    if piece.on_provider:
        return spec
    return spec._replace(provider=CPU, provider_options={}, companions={})


def _declared(output: Argument, kind: str, rank: int | None) -> Declared:
    """Declare a value for the pieces that read it, given what the analysis took it to be."""
    if tensors.element_type(output) != kind:
        raise ProviderError(
            f"the value {output.name!r} is a {output.type}, but UORT took it for {kind}"
        )
    # The runtime shows a scalar and a tensor of unknown rank alike, as having no dimensions.
    if not output.shape:
        return Declared(kind, None if rank is None else [None] * rank)
    return Declared(kind, [dim if isinstance(dim, int) else None for dim in output.shape])


def _described(
    spec: SessionSpec, signature: Signature, cut: Cut, backends: list[Backend]
) -> Description:
    operators: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for backend in backends:
        for provider, counts in backend.description.operators.items():
            operators[provider].update(counts)
    pairs = zip(cut.pieces, backends, strict=True)
    own = [backend.description for piece, backend in pairs if piece.on_provider]
    return own[0]._replace(
        signature=signature,
        operators={provider: dict(counts) for provider, counts in operators.items()},
        from_cache=all(description.from_cache for description in own),
        notes=list(dict.fromkeys([*cut.notes, *(note for each in own for note in each.notes)])),
    )
