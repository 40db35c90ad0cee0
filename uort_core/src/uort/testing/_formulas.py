"""Small models, written as formulas such as `Cast(Mul(a, T(1000)), to=int64)`.

A call is an operator, and its keywords are attributes; a call as an attribute is a subgraph. A name
is one of `INPUTS`. A literal is an int64 or float32 constant, and `T(...)` one of the type under
test, as `int32(...)` is of that type. `TopK(a, [1])[1]` is the second result of two.
"""

import ast
from typing import Any

import numpy as np

from uort._model.graph import TYPES
from uort._model.wire import encode

INPUTS: dict[str, tuple[str, tuple[int | str, ...]]] = {
    **dict.fromkeys("abc", ("T", ("rows", "columns"))),
    "s": ("T", ()),
    "x": ("T", (1, 2, "rows", "columns")),
    "f": ("float32", ("rows", "columns")),
    "mask": ("bool", ("rows", "columns")),
    "flag": ("bool", ()),
    "i": ("int64", (1,)),
    "j": ("int64", (1, "columns")),
    "k": ("int32", (1, 1)),
}
"""Each input's type and dimensions. `i`, `j` and `k` are indices."""

_OPSET, _IR_VERSION = 20, 9
Field = tuple[int, int | str | bytes]


def inputs(formula: str, subject: str) -> dict[str, tuple[str, tuple[int | str, ...]]]:
    """The inputs that a formula names, with `subject` as the type under test."""
    used = {part.id for part in ast.walk(ast.parse(formula)) if isinstance(part, ast.Name)}
    return {
        name: (subject if kind == "T" else kind, dims)
        for name, (kind, dims) in INPUTS.items()
        if name in used
    }


def model(formula: str, subject: str) -> bytes:
    """The formula as an ONNX model."""
    declared = [(11, _declared(name, *input)) for name, input in inputs(formula, subject).items()]
    graph = _Graph(subject).encoded(ast.parse(formula, mode="eval").body, *declared)
    return encode((1, _IR_VERSION), (7, graph), (8, encode((2, _OPSET))))


class _Graph:
    def __init__(self, subject: str) -> None:
        self._types = {name: name for name in TYPES} | {"T": subject}
        self._fields: list[Field] = []

    def encoded(self, result: ast.expr, *declared: Field) -> bytes:
        output = encode((1, self._value(result)))
        return encode(*self._fields, (2, "formula"), *declared, (12, output))

    def _value(self, part: ast.expr, results: int = 1) -> str:
        name = f"v{part.col_offset}"
        match part:
            case ast.Name(id=given):
                return given
            case ast.Constant(value=None):
                return ""
            case ast.Subscript(value=call, slice=ast.Constant(value=int(place))):
                return self._value(call, 2).removesuffix("0") + str(place)
            case ast.Call(func=ast.Name(id=op), args=operands) if op not in self._types:
                node = encode(
                    *((1, self._value(operand)) for operand in operands),
                    *((2, f"{name}_{place}") for place in range(results)),
                    (4, op),
                    *((5, self._attribute(str(each.arg), each.value)) for each in part.keywords),
                )
                self._fields.append((1, node))
                return f"{name}_0"
            case ast.Call(func=ast.Name(id=kind), args=[literal]):
                values = np.array(ast.literal_eval(literal)).astype(self._types[kind])
            case _:
                values = np.array(ast.literal_eval(part))
                values = values.astype("float32" if values.dtype.kind == "f" else "int64")
        dims = ((1, size) for size in values.shape)
        kind_number = TYPES.index(values.dtype.name)
        self._fields.append((5, encode(*dims, (2, kind_number), (8, name), (9, values.tobytes()))))
        return name

    def _attribute(self, name: str, part: ast.expr) -> bytes:
        if isinstance(part, ast.Call):
            return encode((1, name), (6, _Graph(self._types["T"]).encoded(part)), (20, 5))
        value: Any = (
            TYPES.index(self._types[part.id])
            if isinstance(part, ast.Name)
            else ast.literal_eval(part)
        )
        if isinstance(value, list):
            return encode((1, name), *((8, item) for item in value), (20, 7))
        field, kind = (3, 2) if isinstance(value, int) else (4, 3)
        return encode((1, name), (field, value), (20, kind))


def _declared(name: str, kind: str, dims: tuple[int | str, ...]) -> bytes:
    shape = encode(*((1, encode((1 if isinstance(dim, int) else 2, dim))) for dim in dims))
    return encode((1, name), (2, encode((1, encode((1, TYPES.index(kind)), (2, shape))))))
