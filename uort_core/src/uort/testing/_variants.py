"""Grows the sweep's models from its seeds, in other types, opsets, shapes and attributes.

A provider has other kernels for constant operands, for open shapes, for each type and for each
version of an operator. Trying every combination would take days, so a variant is kept only if its
node has a trait that no earlier model of that operator had.
"""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from uort._guards import traits
from uort._model import graph
from uort._model.analysis import flow
from uort._model.analysis.flow import Visit
from uort.testing._specimens import Feed, Specimen

Loads = Callable[[Specimen], bool]
"""Says whether the CPU provider loads a model. Many variants are invalid, and some crash it."""

_TYPES = ("float32", "float16", "int64", "int32", "uint8", "int8", "bool")
_OLDER_OPSETS = (17, 12, 10, 9)
_OLDEST_OPSET = 7


def of_operator(seeds: Iterable[Specimen], loads: Loads) -> Iterator[Specimen]:
    """Yield the seeds of one operator, and those of their variants that add something."""
    seen: set[object] = set()

    def is_new(specimen: Specimen, marks: Iterable[object]) -> bool:
        marks = set(marks)
        if marks <= seen or not loads(specimen):
            return False
        seen.update(marks, _pairs(specimen), covered(specimen))
        return True

    valid = (loadable(seed, loads) for seed in seeds)
    kept = [seed for seed in valid if seed and is_new(seed, [_identity(seed)])]
    yield from kept
    held = [form for seed in kept for form in _as_held(seed)]
    yield from (form for form in held if is_new(form, _pairs(form)))
    # Providers accept most in the form that exporters write, with all but the data constant. They
    # may still refuse a model, so what is new here is tried on the first seed and on one other.
    earlier = {mark for mark in seen if not str(mark).startswith("version ")}
    for place, seed in enumerate(map(_as_exported, kept)):
        for variant in (*_versions_of(seed), *_others(seed)):
            novel = set(covered(variant)) - earlier
            if is_new(variant, [(trait, place > 0) for trait in novel]):
                yield variant


def any_of(seed: Specimen) -> list[Specimen]:
    """Return a seed and all its variants, whether or not they are valid."""
    if seed.is_chain:
        return [seed]
    exported = _as_exported(seed)
    return [seed, *_as_held(seed), *_versions_of(exported), *_others(exported)]


def loadable(seed: Specimen, loads: Loads) -> Specimen | None:
    """Return the seed in an opset in which it loads, or None if it is invalid."""
    older = (seed.varied(f"in opset {n}", opset=n) for n in _OLDER_OPSETS if n < seed.opset)
    return seed if loads(seed) else next(filter(loads, older), None)


def covered(specimen: Specimen) -> list[str]:
    """List the traits of the node under test, and last its version; nothing for a constant."""
    visit = visit_of(specimen.model)
    return [*traits.of_node(visit), f"version {version(specimen)}"] if visit else []


@functools.lru_cache(4096)
def visit_of(model: bytes) -> Visit | None:
    """Return what the analysis knows of a model's last node."""
    main = graph.read(model).graph
    with contextlib.suppress(ArithmeticError, LookupError, TypeError, ValueError):  # It is invalid.
        visits = flow.follow(main, "").visits
        if visits and visits[-1].top == len(main.nodes) - 1:
            return visits[-1]
    return None


def version(specimen: Specimen) -> int:
    """Return the version of the operator under test."""
    return 1 if specimen.node.domain else versions(specimen.node.op).get(specimen.opset, 0)


@functools.cache
def versions(op: str) -> dict[int, int]:
    """Map each opset to its version of one of ONNX's operators. Empty without `onnx`."""
    with contextlib.suppress(ImportError):
        from onnx import defs

        opsets = range(1, defs.onnx_opset_version() + 1)
        return {n: defs.get_schema(op, n).since_version for n in opsets if defs.has(op, n)}
    return {}


def _identity(seed: Specimen) -> object:
    """Return what is equal for two seeds that differ only in their numbers."""
    operands = [*seed.feed.values(), *seed.constants.values()]
    ranks = tuple(array.ndim for array in operands)
    return seed.name if seed.dims else (frozenset(covered(seed)), ranks)


def _pairs(specimen: Specimen) -> list[object]:
    """Each trait of a node, and which of its operands are constant, with its kind of shapes."""
    found = covered(specimen)
    origins = tuple(trait for trait in found if " input " in trait)
    return [(found[1], each) for each in (*found[1:-1], origins)] if found else []


def _as_held(seed: Specimen) -> Iterator[Specimen]:
    """Yield the seed with constants for some inputs, and with fixed and open shapes."""
    names = list(seed.feed)
    forms = [_as_exported(seed), seed]
    if len(names) > 1:
        forms.append(_with_constants(seed, [name for name in names if name in seed.sizing]))
        forms += [_with_constants(seed, [name]) for name in names[:3]]
        forms += [_with_constants(seed, [n for n in names if n != name]) for name in names[1:3]]
    for form in (form for form in forms if form.feed):
        yield form
        yield form.varied("with fixed shapes", dims={}) if form.dims else _opened(form)


def _as_exported(seed: Specimen) -> Specimen:
    return _with_constants(seed, list(seed.feed)[1:])


def _with_constants(seed: Specimen, names: list[str]) -> Specimen:
    if not names:
        return seed
    return seed.varied(
        f"with constant {' and '.join(names)}",
        feed={name: array for name, array in seed.feed.items() if name not in names},
        constants=seed.constants | {name: seed.feed[name] for name in names},
        dims={name: dims for name, dims in seed.dims.items() if name not in names},
    )


def _opened(seed: Specimen) -> Specimen:
    """Make a seed's shapes open. Dimensions of one size are taken to be the same dimension."""
    dims = {
        name: tuple(f"size_{size}" for size in array.shape)
        for name, array in seed.feed.items()
        if name not in seed.sizing
    }
    return seed.varied("with open shapes", dims=dims)


def _versions_of(seed: Specimen) -> list[Specimen]:
    """List the seed in each version of its operator."""
    known = {} if seed.node.domain else versions(seed.node.op)
    opsets = sorted({max(since, _OLDEST_OPSET) for since in known.values()})
    return [seed.varied(f"in opset {opset}", opset=opset) for opset in opsets]


def _others(seed: Specimen) -> Iterator[Specimen]:
    """Yield the seed in other types, and with other attributes."""
    yield from _retyped(seed)
    node = seed.node
    is_onnx = not node.domain and seed.opset in versions(node.op)
    for name, value in _attribute_values(seed) if is_onnx else ():
        changed = node._replace(attributes=node.attributes | {name: value})
        yield seed.varied(f"with {name}={value}", nodes=(*seed.nodes[:-1], changed))


def _retyped(seed: Specimen) -> Iterator[Specimen]:
    """Yield the seed with other types for its data, and with int32 for its indices."""
    arrays = seed.feed | seed.constants
    data = arrays.get(seed.node.inputs[seed.node.op == "Where"]) if seed.node.inputs else None
    changes = [(data.dtype, kind) for kind in _TYPES] if data is not None else []
    for old, new in [*changes, (np.dtype("int64"), "int32")]:

        def cast(feed: Feed, old: Any = old, new: str = new) -> Feed:
            with np.errstate(all="ignore"):
                return {n: a.astype(new) if a.dtype == old else a for n, a in feed.items()}

        yield seed.varied(
            f"with {new} for {old}", feed=cast(seed.feed), constants=cast(seed.constants)
        )


def _attribute_values(seed: Specimen) -> Iterator[tuple[str, Any]]:
    """Each attribute's default, since exporters spell those out, and a number of each kind."""
    from onnx import defs, helper

    node, kinds = seed.node, defs.OpSchema.AttrType
    for name, attribute in sorted(defs.get_schema(node.op, seed.opset).attributes.items()):
        if attribute.type == kinds.STRING and attribute.default_value.s:
            yield name, helper.get_attribute_value(attribute.default_value).decode()
        elif attribute.type == kinds.INT and name not in ("to", "dtype", "output_dtype"):
            is_flag = "axis" not in name and attribute.default_value.i in (0, 1)
            yield from ((name, value) for value in ((0, 1) if is_flag else (0, 1, 2, -1)))
        elif attribute.type == kinds.FLOAT and name != "seed":
            is_size = name in ("epsilon", "momentum")
            yield from (
                (name, value) for value in ((0.01,) if is_size else (0.0, 1.0, 2.0, 0.3, -0.5))
            )
