"""Describes a session as plain data that can be stored, or sent between processes."""

import collections
from typing import Any, NamedTuple

from uort._packs.contract import Precision
from uort._upstream import sessions

Operators = dict[str, dict[str, int]]


class Argument(NamedTuple):
    """An input or an output of a model. It replaces `NodeArg`, which Python cannot create."""

    name: str
    type: str
    shape: list[int | str | None]


class Metadata(NamedTuple):
    """A model's metadata. It replaces `ModelMetadata`, which Python cannot create."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class Signature(NamedTuple):
    """The original model's inputs, outputs and metadata, whatever version of it is loaded."""

    inputs: list[Argument]
    outputs: list[Argument]
    initializers: list[Argument]
    metadata: Metadata

    @classmethod
    def of(cls, session: Any) -> "Signature":
        """Read the signature of a live `InferenceSession`."""
        lists = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
        return cls._copied(lists, session.get_modelmeta())

    @classmethod
    def of_loaded(cls, loaded: Any) -> "Signature":
        """Read the signature of what `binding.load` returns."""
        lists = loaded.inputs_meta, loaded.outputs_meta, loaded.overridable_initializers
        return cls._copied(lists, loaded.model_meta)

    @classmethod
    def _copied(cls, lists: tuple[Any, Any, Any], metadata: Any) -> "Signature":
        inputs, outputs, initializers = ([_copy(Argument, a) for a in found] for found in lists)
        return cls(inputs, outputs, initializers, _copy(Metadata, metadata))

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Signature":
        """Rebuild a signature from what `to_dict` gave."""
        inputs, outputs, initializers = (
            [Argument(**fields) for fields in data[part]]
            for part in ("inputs", "outputs", "initializers")
        )
        return cls(inputs, outputs, initializers, Metadata(**data["metadata"]))

    def to_dict(self) -> dict[str, Any]:
        """Return the signature as plain data."""
        arguments = zip(self._fields, self[:3], strict=False)
        lists = {part: [argument._asdict() for argument in found] for part, found in arguments}
        return lists | {"metadata": self.metadata._asdict()}

    def attributes(self) -> dict[str, Any]:
        """Return its parts by the names of the attributes that an `InferenceSession` has."""
        return dict(zip(sessions.SIGNATURE, self, strict=True))


class Description(NamedTuple):
    """A session's signature, and where and how it computes."""

    signature: Signature
    providers: list[str]
    provider_options: dict[str, dict[str, str]]
    operators: Operators
    """How many nodes of each operator each provider runs. Empty if the runtime does not say."""
    precision: Precision
    on_cpu: bool
    from_cache: bool
    cache_fault: str
    notes: list[str]

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Description":
        """Rebuild a description from what `to_dict` gave."""
        return cls(**{**data, "signature": Signature.from_dict(data["signature"])})

    def to_dict(self) -> dict[str, Any]:
        """Return the description as plain data."""
        return self._asdict() | {"signature": self.signature.to_dict()}


def placement(session: Any) -> Operators:
    """Count each provider's nodes by operator, in a session that was told to record them."""
    counts: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for part in session.get_provider_graph_assignment_info():
        counts[full_name(part.ep_name)].update(node.op_type for node in part.get_nodes())
    return {provider: dict(operators) for provider, operators in counts.items() if operators}


def numpy_name(element_type: str) -> str:
    """Return NumPy's name for an element type as the runtime spells it."""
    return {"float": "float32", "double": "float64"}.get(element_type, element_type)


def full_name(reported: str) -> str:
    """Return a provider's name without the suffix of a meta-device, such as `.AUTO`."""
    return reported.partition(".")[0]


def _copy(kind: Any, original: object) -> Any:
    return kind(*(getattr(original, name) for name in kind._fields))
