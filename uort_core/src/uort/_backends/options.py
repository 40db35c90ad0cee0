"""Takes a snapshot of the caller's `SessionOptions`, from which any number of copies are made."""

import contextlib
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import onnxruntime

from uort._errors import UsageError
from uort._upstream import binding, recording

if TYPE_CHECKING:
    from uort._model.source import Model

Attributes = Mapping[str, int | bool | str]

_ADD_ENTRY = "add_session_config_entry"
_ADD_WEIGHTS = ("add_initializer", "add_external_initializers")
_BY_VALUE = ("add_free_dimension_override_by_name", "add_free_dimension_override_by_denotation")
_COSMETIC = ("logid", "log_severity_level", "log_verbosity_level", "profile_file_prefix")


class Options(NamedTuple):
    """The ways in which the caller's `SessionOptions` differ from the defaults."""

    attributes: Mapping[str, int | bool | str] = {}
    """Enums are given by member name."""
    config: Mapping[str, str] = {}
    calls: tuple[recording.Invocation, ...] = ()
    """Every other call, such as those that add initializers or custom operators."""
    base: Any = None
    """A true copy, for options made before UORT could watch: `calls` is then unknown."""

    @classmethod
    def of(cls, given: Any) -> "Options":
        """Take a snapshot of a `SessionOptions`, or of None."""
        if given is None:
            return cls()
        if not isinstance(given, onnxruntime.SessionOptions):
            raise UsageError(f"sess_options must be a SessionOptions, not {type(given).__name__}")
        attributes = changed_attributes(given, onnxruntime.SessionOptions())
        calls = recording.calls(given)
        if calls is None:
            return cls(attributes, _guess_config(given), base=_true_copy(given))
        config = {args[0]: args[1] for name, args, _ in calls if name == _ADD_ENTRY}
        # Providers are a spec's own business, so those that the program added are left out.
        others = (c for c in calls if c[0] != _ADD_ENTRY and not recording.chooses_provider(c))
        return cls(attributes, config, tuple(others))

    @property
    def key(self) -> object | None:
        """What bears on a session's results and speed, or None if that cannot be written down."""
        if self.base is not None or any(name not in _BY_VALUE for name, _, _ in self.calls):
            return None
        attributes = {name: v for name, v in self.attributes.items() if name not in _COSMETIC}
        return [attributes, self.config, self.calls]

    @property
    def custom_operators(self) -> bool:
        """Whether the program has added operators of its own, which may have side effects."""
        return any(name == "register_custom_ops_library" for name, _, _ in self.calls)

    def under(self, attributes: Attributes, config: Mapping[str, str]) -> "Options":
        """Return these options, with the given values wherever the caller set none."""
        return self._replace(
            attributes={**attributes, **self.attributes}, config={**config, **self.config}
        )

    def over(self, attributes: Attributes, config: Mapping[str, str]) -> "Options":
        """Return these options, with the given values in place of the caller's."""
        return self._replace(
            attributes={**self.attributes, **attributes}, config={**self.config, **config}
        )

    def without(self, attributes: Collection[str], prefixes: tuple[str, ...] = ()) -> "Options":
        """Return these options, less some attributes and the config entries with some prefixes."""
        kept = {name: value for name, value in self.attributes.items() if name not in attributes}
        config = {key: value for key, value in self.config.items() if not key.startswith(prefixes)}
        base = self.base and _true_copy(self.base)
        for name in self.attributes.keys() - kept if base else ():
            setattr(base, name, getattr(onnxruntime.SessionOptions(), name))
        return Options(kept, config, self.calls, base)

    def replaces_weights(self, model: "Model") -> bool:
        """Say whether these options give the model other weights than its files hold."""
        adds = any(name.startswith(_ADD_WEIGHTS) for name, _, _ in self.calls)
        return adds or self.unseen_override(model) is not None

    def unseen_override(self, model: "Model") -> str | None:
        """Find a weight or a data file that options with unknown `calls` replace, if any.

        They cannot be listed, but the runtime refuses to be given one twice.
        """
        if self.base is None or model.digest is None:
            return None
        from uort._model import source

        copy, byte = _true_copy(self.base), np.zeros(1, np.uint8)
        value = onnxruntime.OrtValue.ortvalue_from_numpy(byte)
        for name in (*source.initializer_names(model.source), *model.facts.external_files):
            with contextlib.suppress(Exception):
                copy.add_initializer(name, value)
                copy.add_external_initializers([name], [value])
                copy.add_external_initializers_from_files_in_memory([name], [byte], [1])
                continue
            return name
        return None

    def build(self) -> Any:
        """Build a new `SessionOptions` from the snapshot."""
        built = onnxruntime.SessionOptions() if self.base is None else _true_copy(self.base)
        for name, value in self.attributes.items():
            kind = type(getattr(built, name))
            setattr(built, name, getattr(kind, str(value)) if _is_enum(kind) else value)
        for key, value in self.config.items():
            if self.base is None or _entry(built, key) != value:
                built.add_session_config_entry(key, value)
        for name, args, kwargs in self.calls:
            getattr(built, name)(*args, **kwargs)
        return built


def changed_attributes(given: Any, default: Any) -> dict[str, int | bool | str]:
    """Return the properties of an options object that differ from a default one's."""
    names = [name for name, kind in vars(type(default)).items() if isinstance(kind, property)]
    values = {name: getattr(given, name) for name in names}
    return {
        name: value.name if _is_enum(type(value)) else value
        for name, value in values.items()
        if value != getattr(default, name)
    }


def _is_enum(kind: type) -> bool:
    return hasattr(kind, "__members__")


def _true_copy(options: Any) -> Any:
    from uort._model import samples

    return binding.copy_options(options, samples.identity())


def _entry(options: Any, key: str) -> str | None:
    try:
        return str(options.get_session_config_entry(key))
    except RuntimeError:
        return None


def _guess_config(options: Any) -> dict[str, str]:
    entries = {key: _entry(options, key) for key in binding.config_keys()}
    return {key: value for key, value in entries.items() if value is not None}
