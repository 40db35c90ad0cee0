"""Small models, written as formulas such as `Cast(Mul(a, T(1000)), to=int64)`.

A call is an operator, and its keywords are attributes; `ms.Gelu` is of the domain `com.microsoft`.
A call or a lambda as an attribute is a subgraph. A name is one of `INPUTS`. A literal is an int64,
float32 or bool constant, and `T(...)` one of the type under test, as `int32(...)` is of that type.
`W(2, 3)` is random weights of that shape and the type under test, and `W(int8, 2, 3)` of that type.
`TopK(a, [1])[1]` is the second result. The model's outputs are all the results of the outermost
call; `[0, 3]` after that call leaves out the others.
"""

import ast
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uort._model.graph import TYPES, Declared, Graph, Node
from uort.testing._specimens import Feed, Specimen, as_constant

INPUTS: dict[str, tuple[str, tuple[int | str, ...]]] = {
    **dict.fromkeys("abc", ("T", ("rows", "columns"))),
    "s": ("T", ()),
    "v": ("T", ("columns",)),
    "x": ("T", (1, 2, "rows", "columns")),
    "signal": ("T", ("rows", 4, "columns")),
    **dict.fromkeys(("h", "g"), ("T", ("rows", "columns", 16))),
    "f": ("float32", ("rows", "columns")),
    "mask": ("bool", ("rows", "columns")),
    "flag": ("bool", ()),
    "i": ("int64", (1,)),
    "j": ("int64", (1, "columns")),
    "k": ("int32", (1, 1)),
    "ids": ("int32", ("rows", "columns")),
    "lengths": ("int32", ("rows",)),
    "n": ("int64", ()),
}
"""Each input's type and dimensions."""

_INDICES = ("i", "j", "k", "ids")
_SIZING = frozenset(["lengths", "n"])
_USUAL_SIZES = {"rows": 4, "columns": 6}
_RESULTS = {"DynamicQuantizeLinear": 3}
"""These have that many results, of which a model gives only the one that its formula picks."""
_OPSET = 20


def specimen(formula: str, subject: str, *, is_chain: bool = False) -> Specimen:
    """Turn a formula into a model with open shapes. `subject` is the type under test."""
    tree = ast.parse(formula, mode="eval").body
    translator = _Translator(subject)
    output = translator.value(tree)
    last = translator.nodes[-1]
    used = {part.id for part in ast.walk(tree) if isinstance(part, ast.Name)}
    inputs = {name: declared for name, declared in INPUTS.items() if name in used}
    return Specimen(
        name=f"{formula} in {subject}",
        nodes=tuple(translator.nodes),
        outputs=(output,) if last.op in _RESULTS else tuple(filter(None, last.outputs)),
        opset=_OPSET,
        feed={name: translator.harmless(name) for name in inputs},
        constants=translator.constants,
        dims={name: dims for name, (_, dims) in inputs.items()},
        sizing=_SIZING,
        is_chain=is_chain,
    )


class _Translator:
    def __init__(self, subject: str) -> None:
        self._types = {name: name for name in TYPES} | {"T": subject}
        self._numbers = np.random.default_rng(0)
        self.nodes: list[Node] = []
        self.constants: Feed = {}

    def harmless(self, name: str) -> NDArray[Any]:
        """Return an input on which no operator should have trouble."""
        kind, dims = INPUTS[name]
        kind, shape = self._types[kind], [int(_USUAL_SIZES.get(str(dim), dim)) for dim in dims]
        if name in _INDICES:
            return np.zeros(shape, kind)
        if name in _SIZING:
            return np.full(shape, _USUAL_SIZES["columns"], kind)
        if kind == "bool":
            return np.array(self._numbers.random(shape) < 0.7)
        if kind.startswith("float"):
            return np.array(self._numbers.uniform(0.1, 0.9, shape), kind)
        return np.array(self._numbers.integers(*((7, 11) if name == "a" else (1, 3)), shape), kind)

    def value(self, part: ast.expr, results: int = 1) -> str:
        """Add what computes a part of the formula, and give the name of its value."""
        name = f"v{part.col_offset}"
        match part:
            case ast.Name(id=given):
                return given
            case ast.Constant(value=None):
                return ""
            case ast.Subscript(value=call, slice=ast.Constant(value=int(place))):
                return self.value(call, max(place + 1, 2)).removesuffix("0") + str(place)
            case ast.Subscript(value=call, slice=ast.Tuple() as listed):
                places = ast.literal_eval(listed)
                first = self.value(call, max(places) + 1)
                outputs = self.nodes[-1].outputs
                outputs[:] = [each if at in places else "" for at, each in enumerate(outputs)]
                return first
            case ast.Call(func=ast.Name(id="W"), args=arguments):
                self.constants[name] = self._weights(arguments)
            case ast.Call(func=ast.Name(id=kind), args=[literal]) if kind in self._types:
                self.constants[name] = np.array(ast.literal_eval(literal)).astype(self._types[kind])
            case ast.Call(func=ast.Name(id=op) | ast.Attribute(attr=op)):
                inputs = [self.value(operand) for operand in part.args]
                outputs = [f"{name}_{place}" for place in range(_RESULTS.get(op, results))]
                attributes = {str(each.arg): self._attribute(each) for each in part.keywords}
                domain = "com.microsoft" if isinstance(part.func, ast.Attribute) else ""
                self.nodes.append(Node(op, "", inputs, outputs, attributes, domain))
                return outputs[0]
            case _:
                values = np.array(ast.literal_eval(part))
                kind = {"f": "float32", "b": "bool"}.get(values.dtype.kind, "int64")
                self.constants[name] = values.astype(kind)
        return name

    def _weights(self, arguments: list[ast.expr]) -> NDArray[Any]:
        kind = self._types["T"]
        if isinstance(arguments[0], ast.Name):
            kind, arguments = arguments[0].id, arguments[1:]
        shape = [ast.literal_eval(size) for size in arguments]
        if kind.startswith("float"):
            return np.array(self._numbers.normal(0, 0.4, shape), kind)
        # Processors without VNNI saturate the sums of products of whole bytes, on any provider.
        return np.array(self._numbers.integers(0 if kind[0] == "u" else -63, 64, shape), kind)

    def _attribute(self, keyword: ast.keyword) -> Any:
        match keyword.value:
            case ast.Name(id=kind):
                return TYPES.index(self._types[kind])
            case ast.Call(func=ast.Name(id=kind), args=[literal]) if kind in self._types:
                return as_constant(np.array(ast.literal_eval(literal), self._types[kind]))
            case ast.Call():
                return self._subgraph([], [keyword.value])
            case ast.Lambda(args=arguments, body=ast.Tuple(elts=results)):
                return self._subgraph([argument.arg for argument in arguments.args], results)
        return ast.literal_eval(keyword.value)

    def _subgraph(self, inputs: list[str], results: list[ast.expr]) -> Graph:
        outside, self.nodes = self.nodes, []
        outputs = [self.value(result) for result in results]
        inside, self.nodes = self.nodes, outside
        counters = {"trip": Declared("int64", []), "go": Declared("bool", [])}
        declared = {name: counters.get(name, Declared(self._types["T"], None)) for name in inputs}
        return Graph(inputs, outputs, inside, declared=declared)
