"""What the sweep has found in adopted plugins, which have no pack to say it.

WebGPU still differs where float16 overflows inside a graph, and where a boolean mask hides a whole
row from a Softmax.
"""

from uort._packs.weaknesses import Weakness

_INTEGERS = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
_INDEXED = ("Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND")
_SUMS = ("ReduceSum", "ReduceMean", "ReduceProd", "ReduceL1", "ReduceL2", "ReduceSumSquare")
_MAXIMA = ("ReduceMax", "ReduceMin", "MaxPool", "GlobalMaxPool", "TopK")

_WEBGPU = (
    Weakness(
        reason="it answers an index that is out of range", when="bad index", operators=_INDEXED
    ),
    Weakness(
        reason="it answers a division by zero",
        when="zero divisor",
        operators=("Div", "Mod"),
        types=_INTEGERS,
    ),
    Weakness(
        reason="it computes powers of integers in floats", operators=("Pow",), types=("int32",)
    ),
    Weakness(
        reason="it sums integers in 32 bits",
        when="large",
        limit=2**31 - 2,
        operators=(*_SUMS, "Trilu", "Range"),
        types=("int32", "int64"),
    ),
    Weakness(
        reason="it does not wrap integers round", when="overflow", operators=("Cast", "CastLike")
    ),
    Weakness(
        reason="it casts NaN differently",
        when="nan",
        operators=("Cast", "CastLike"),
        types=_INTEGERS,
    ),
    Weakness(
        reason="it treats NaN differently",
        when="nan",
        operators=(*_MAXIMA, "Relu", "Clip", "HardSigmoid", "Softmax", "LpNormalization", "Range"),
    ),
    Weakness(
        reason="it treats infinities differently",
        when="infinity",
        operators=("Pow", "MaxPool", "Range"),
    ),
    Weakness(
        reason="it takes the greatest of a row of -inf to be finite",
        when="masked row",
        operators=_MAXIMA,
    ),
    Weakness(
        reason="it mishandles empty tensors",
        when="empty",
        operators=(
            *(*_INDEXED, "MatMul", "Einsum", "Softmax", "ConvTranspose"),
            *("InstanceNormalization", "LayerNormalization"),
        ),
    ),
    Weakness(
        reason="it reflects padding that is longer than the input",
        when="short axis",
        operators=("Pad",),
        attributes={"mode": "reflect"},
    ),
    Weakness(
        reason="it computes in too few bits for large values",
        when="large",
        limit=64,
        operators=("ReduceLogSumExp", "Asinh", "Acosh", "InstanceNormalization"),
    ),
    Weakness(
        reason="it sums float16 in float16",
        when="large",
        limit=2**13,
        operators=(*_SUMS, "ReduceLogSum", "GlobalAveragePool", "Conv", "ConvTranspose", "CumSum"),
        types=("float16",),
    ),
    Weakness(reason="it overflows in float16", operators=("ReduceLogSumExp",), types=("float16",)),
    Weakness(
        reason="it counts the steps between floats differently",
        when="variable",
        operators=("Range",),
        types=("float32",),
    ),
)

BY_PROVIDER = {"WebGpuExecutionProvider": _WEBGPU}
