"""What the sweep tries: formulas in each type that suits them, and edge values for their inputs."""

import itertools
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uort.testing import _formulas

Feed = dict[str, NDArray[Any]]

_FLOATS = ("float32", "float16")
_INTEGERS = ("int64", "int32", "uint8", "int8", "int16", "uint16", "uint32", "uint64")
_NUMBERS = (*_FLOATS, "float64", *_INTEGERS)
_COMMON = ("float32", "int64", "int32", "uint8")


def _each(pattern: str, words: str) -> list[str]:
    return [pattern.replace("_?", word) for word in words.split()]


_WINDOWS = ((2, 2, 0, 0), (2, 2, 1, 1), (3, 2, 0, 0), (3, 2, 1, 1), (1, 2, 0, 0), (3, 3, 0, 2))
_POOLS = [
    f"{pool} kernel_shape={[size] * 2}, strides={[stride] * 2}, pads={[*[at] * 2, *[end] * 2]}, "
    f"ceil_mode={up})"
    for pool in ("MaxPool(x,", "AveragePool(x,", "AveragePool(x, count_include_pad=1,")
    for size, stride, at, end in _WINDOWS
    for up in (0, 1)
]

_FORMULAS = {
    _NUMBERS: [
        *_each("_?(a, b)", "Add Sub Mul Div Mod Pow Min Max Equal Less LessOrEqual Greater"),
        *_each("_?(a, T(7))", "Add Sub Mul Div Mod Min Max Equal GreaterOrEqual"),
        *_each("_?(a)", "Abs Neg Sign Relu Transpose NonZero Trilu"),
        *_each("Reduce_?(a, [1])", "Sum Max Min Mean Prod L1 L2 SumSquare"),
        *_each("_?(a, axis=1)", "ArgMax ArgMin"),
        *_each("Cast(a, to=_?)", "float32 float16 int64 int32 uint8 int8 uint32 bool"),
        *("Mod(a, b, fmod=1)", "Pow(a, T(2))", "Clip(a, T(1), T(100))", "Clip(a, s)"),
        *("Where(mask, a, b)", "CumSum(a, 1)", "MatMul(a, Transpose(b))", "Concat(a, b, axis=0)"),
        *("TopK(a, [1])[0]", "TopK(a, [1])[1]", "Gather(a, [0])", "Pad(a, [0, 1, 0, 1], s)"),
    ],
    _INTEGERS: [
        *_each("Bitwise_?(a, b)", "And Or Xor"),
        *_each("BitShift(a, T(3), direction='_?')", "LEFT RIGHT"),
        *("BitwiseNot(a)", "BitShift(a, b, direction='LEFT')", "Mod(Mul(a, b), T(97))"),
        *("Div(Add(a, b), T(2))", "Cast(Sub(a, b), to=float32)", "Mul(Mul(a, b), c)"),
        *("Equal(Add(a, T(1)), b)", "ReduceSum(Mul(a, a))", "Greater(CumSum(a, 1), b)"),
        *("Mul(Cast(a, to=int64), 1000000)", "Div(Cast(a, to=float32), 255.0)"),
        "If(flag, then_branch=Mod(a, T(10)), else_branch=Mul(a, a))",
    ],
    _FLOATS: [
        *_each("_?(a)", "Exp Log Sqrt Reciprocal Floor Ceil Round Erf Tanh Sigmoid Sin Cos Tan"),
        *_each("_?(a)", "Asin Acos Atan Sinh Cosh Asinh Acosh Atanh IsNaN IsInf Softsign Softplus"),
        *_each("_?(a)", "Elu Selu Celu LeakyRelu ThresholdedRelu HardSigmoid HardSwish Mish Gelu"),
        *_each("_?(a)", "Softmax LogSoftmax Hardmax Shrink LpNormalization"),
        *_each("_?(a, b)", "Sum Mean PRelu GreaterOrEqual"),
        *_each("Reduce_?(a, [1])", "LogSum LogSumExp"),
        *_each("Global_?Pool(x)", "Average Max Lp"),
        *_each("Resize(x, None, [1.0, 1.0, 2.0, 1.5], mode='_?')", "nearest linear cubic"),
        *_each("_?(x, T([[[[1, 2]], [[3, -4]]], [[[0, 1]], [[1, 0]]]]))", "Conv ConvTranspose"),
        *("Gemm(a, b, transB=1)", "Einsum(a, b, equation='ij,kj->ik')", "LRN(x, size=3)"),
        *("InstanceNormalization(x, T([1, 2]), T([0, 1]))", "LayerNormalization(a, b)"),
        "LayerNormalization(Reshape(a, [-1, 2]), T([1, 2]), T([0, 1]))",
        *("BatchNormalization(x, T([1, 2]), T([0, 1]), T([0, 1]), T([1, 2]))", "Pow(a, T(0.5))"),
        *("Softmax(Add(a, b))", "Softmax(Where(mask, a, T(-1e999)))", "Relu(Mul(a, b))"),
        *("Relu(Log(a))", "Max(Sqrt(a), b)", "Clip(Div(a, b), T(0), T(6))"),
        *("QuantizeLinear(a, T(0.5), uint8(3))", "DynamicQuantizeLinear(a)[2]"),
        *("Cast(Mul(a, T(1000)), to=int64)", "Cast(Exp(a), to=int64)", "Cast(Floor(a), to=int32)"),
        *("Cast(ReduceSum(a), to=int64)", "Mod(Cast(a, to=int64), 10)"),
    ],
    _COMMON: [
        *("Gather(a, i)", "Gather(a, k, axis=1)", "Gather(T([5, 6, 7, 8]), j)", "GatherND(a, j)"),
        *("GatherElements(a, j)", "GatherElements(a, k, axis=1)", "GatherND(a, Unsqueeze(i, [0]))"),
        *("ScatterElements(a, j, Gather(b, [0]))", "ScatterND(a, [[0]], Gather(b, [0]))"),
        *_each("ScatterND(a, Unsqueeze(i, [0]), Gather(b, [0]), reduction='_?')", "none add max"),
        *_each("ScatterElements(a, j, Gather(b, [0]), reduction='_?')", "add mul min"),
        *(
            "OneHot(j, 4, T([0, 1]))",
            "Slice(a, i, [9223372036854775807], [1])",
            "Trilu(a, Squeeze(i))",
        ),
        *("Slice(a, [-1], i, [1], [-1])", "Compress(a, Reshape(mask, [-1]))", "Tile(a, [2, 1])"),
        *_each("Pad(a, [0, 1, 0, 2], mode='_?')", "constant reflect edge wrap"),
        *("Pad(a, [0, -1, 0, 1])", "Pad(a, Concat([0, 0, 0], Clip(i, -3, 3), axis=0))"),
        *("Reshape(a, [-1])", "Flatten(a)", "Expand(s, Shape(a))", "Split(a, num_outputs=2)[1]"),
        *("ReduceSum(a)", "ReduceMax(a)", "ArgMax(a, axis=1, select_last_index=1)", "Unique(a)"),
        *(
            "Gather(T([5, 6, 7, 8]), Add(Mul(j, 2), 1))",
            "Gather(T([5, 6, 7, 8]), ArgMax(a, axis=1))",
        ),
        *("Gather(T([5, 6, 7, 8]), Cast(a, to=int64))", "Gather(Transpose(Add(a, b)), i)"),
        *("Gather(T([5, 6, 7, 8]), Range(0, Gather(Shape(a), 1), 1))", "Mul(Size(a), Size(a))"),
        *("Range(s, Add(s, T(3)), T(1))", "TopK(a, Add(i, 1))[0]"),
    ],
    ("bool",): [
        *_each("_?(a, b)", "And Or Xor Equal"),
        *("Not(a)", "NonZero(a)", "ReduceMax(a)", "ReduceSum(Cast(a, to=int64))"),
    ],
    ("uint8", "int8"): [
        *("DequantizeLinear(a, 0.5, T(3))", "MatMulInteger(a, Transpose(b))"),
        "MaxPool(x, kernel_shape=[2, 2])",
    ],
    ("int64", "int32"): [
        *_each("Div(a, T(_?))", "3 10 255 1000"),
        *_each("Mod(a, T(_?))", "3 -10 1000"),
        *("Sub(Add(a, b), b)", "Where(Less(a, T(5)), a, Neg(a))", "Einsum(a, equation='ij->i')"),
    ],
    ("float32",): [
        *_POOLS,
        "LayerNormalization(a, Gather(b, 0))",
        *(
            "MatMul(a, T([[1], [2], [3]]))",
            "Gemm(a, T([[1, 2, 3]]), transB=1)",
            "Add(a, T([1, 2, 3]))",
        ),
        *("Relu(Squeeze(Slice(a, [1], [99], [0]), [0]))", "Relu(Reshape(a, [-1, 2]))"),
        "Concat(Pad(a, [0, 1, 0, 0]), T([[1, 2, 3, 4]]), axis=0)",
        *("Expand(a, [2, 3])", "Less(a, Transpose(b))"),
        "Conv(Unsqueeze(a, [0]), T([[[1], [2]]]))",
        *_each(
            "_?Pool(x, kernel_shape=[3, 3], strides=[2, 2], auto_pad='SAME_UPPER')", "Max Average"
        ),
        *("MaxPool(x, kernel_shape=[2, 2])[1]", "LpPool(x, kernel_shape=[2, 2])"),
        "MaxPool(x, kernel_shape=[2, 2], strides=[2, 2], dilations=[2, 2], ceil_mode=1)",
    ],
}

SUBJECTS = [
    (formula, kind)
    for kinds, formulas in _FORMULAS.items()
    for formula in formulas
    for kind in kinds
]
"""Each model of the sweep: a formula and the type under test."""

_POWERS = (7, 8, 15, 16, 24, 31, 32, 53, 63, 64)
_WHOLE = sorted(
    {0, -1, -7, 100, 4097, 46341, 20261225, 1766672861, 2**40}
    | {sign * 2**power + step for power in _POWERS for sign in (1, -1) for step in (-1, 1)}
    | {-(2**7), -(2**15), -(2**31), -(2**63), 2**24, 2**31}
)
_REAL = (
    np.nan,
    np.inf,
    -np.inf,
    0,
    -1,
    0.5,
    -2.5,
    2.5,
    100,
    -100,
    300,
    6e4,
    2**24,
    3e9,
    -3e9,
    1e20,
)
_INDICES = (-1, -2, -3, -5, -99, 1, 2, 3, 4, 99, 2**31 - 1, 2**32, 2**32 + 1, -(2**40))
_USUAL = (2, 3)
_SIZES = ((1, 1), (4, 4), (5, 7), (6, 6), (8, 9), (13, 13), (3, 67), (0, 3), (2, 0))
_LONG = (1, 70_001)


def feeds(formula: str, subject: str, seed: int) -> Iterator[tuple[str, Feed]]:
    """Inputs for one model, each with its description. The first is harmless."""
    rng = random.Random(f"{seed} {formula} {subject}")
    inputs = _formulas.inputs(formula, subject)

    def harmless(rows: int, columns: int) -> Feed:
        sizes: dict[int | str, Any] = {"rows": rows, "columns": columns}
        numbers = np.random.default_rng(rng.getrandbits(32))
        return {
            name: _harmless(name, kind, [sizes.get(dim, dim) for dim in dims], numbers)
            for name, (kind, dims) in inputs.items()
        }

    usual = (4, 6) if "x" in inputs else _USUAL
    yield "harmless values", harmless(*usual)
    for name, (kind, _) in inputs.items():
        for value in [v for v in _INDICES if _holds(kind, v)] if name in "ijk" else _edges(kind):
            # A long row goes through a provider's vector code, and a short one past it.
            feed = harmless(*rng.choice([usual, usual, (4, 35)]))
            feed[name].flat[rng.randrange(feed[name].size)] = value
            yield f"{value} in {name}", feed
    values = [name for name in inputs if name in "abcxs"]
    for value in _edges(subject):
        feed = harmless(*usual)
        for place, name in enumerate(values):
            feed[name][...] = value
            if feed[name].dtype.kind in "iu":  # Neighbours, which rounding makes equal.
                feed[name].flat[place::2] = value - 1 if value > 0 else value + 1
        yield f"{value} throughout", feed
    for most in (most for most in (9, 127, 255, 4000, 2**24) if _holds(subject, most)):
        for least in (least for least in (1, -most) if _holds(subject, least)):
            feed = harmless(4, 35)
            for name in values:
                spread = [rng.uniform(least, most + 1) for _ in range(feed[name].size)]
                feed[name].flat[:] = [value if abs(value) >= 1 else 1 for value in spread]
            yield f"values from {least} to {most}", feed
    for size in _SIZES:
        yield f"the size {size}", harmless(*size)
    if "Reduce" in formula or "Sum" in formula or "Size" in formula:
        for value in itertools.islice((v for v in (65535, 255, 1) if _holds(subject, v)), 2):
            feed = harmless(*_LONG)
            yield f"{value} in a long row", feed | {n: np.full_like(feed[n], value) for n in values}


def _harmless(name: str, kind: str, shape: list[int], numbers: np.random.Generator) -> NDArray[Any]:
    if name in "ijk":
        return np.zeros(shape, kind)
    if kind == "bool":
        return np.array(numbers.random(shape) < 0.7)
    if kind.startswith("float"):
        return np.array(numbers.uniform(0.1, 0.9, shape), kind)
    return np.array(numbers.integers(*((7, 11) if name == "a" else (1, 3)), shape), kind)


def _edges(kind: str) -> list[Any]:
    if kind == "float64":
        return [1 + 2**-40, 1e300, 2.0**53 - 1]
    return [value for value in (_REAL if "float" in kind else _WHOLE) if _holds(kind, value)]


def _holds(kind: str, value: float) -> bool:
    if "float" in kind:
        return not float(np.finfo(kind).max) < abs(value) < np.inf
    return kind != "bool" and np.iinfo(kind).min <= value <= np.iinfo(kind).max
