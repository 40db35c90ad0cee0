"""What OpenVINO silently gets wrong, as `python -m uort.testing --sweep openvino` finds it."""

from uort.packs import Weakness

_BYTES = ("int8", "uint8")
_WIDE = ("int32", "uint32", "int64", "uint64")
_INTEGERS = (*_BYTES, "int16", "uint16", *_WIDE)
_FLOATS = ("float16", "float32")

_ARITHMETIC = ("Add", "Sub", "Mul", "Div", "Mod", "Pow", "Abs", "Neg", "BitShift")
_COMPARISONS = ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
_SUMS = ("ReduceSum", "ReduceMean", "ReduceProd", "ReduceL1", "ReduceL2", "ReduceSumSquare")
_PRODUCTS = ("MatMul", "Gemm", "Einsum")
_MAXIMA = ("ReduceMax", "ReduceMin", "MaxPool", "GlobalMaxPool")
_RANKING = ("ArgMax", "ArgMin", "TopK", "Hardmax", "Unique")
_CLAMPS = ("Min", "Max", "Clip", "Relu")
_POOLS = ("MaxPool", "AveragePool", "LpPool")
_GATHERS = ("Gather", "GatherElements", "GatherND")
_SCATTERS = ("Scatter", "ScatterElements", "ScatterND")
_CASTS = ("Cast", "CastLike")

WEAKNESSES = (
    # Add and Mul are exact alone, but not once they are fused with a neighbour.
    Weakness(
        reason="it rounds integers to 24 bits",
        when="large",
        limit=2**24,
        operators=(*_ARITHMETIC, *_COMPARISONS, *_SUMS, *_PRODUCTS, *_MAXIMA, *_CLAMPS, "Trilu"),
        types=_WIDE,
    ),
    Weakness(
        reason="it computes uint32 as int32", when="large", limit=2**31 - 1, types=("uint32",)
    ),
    Weakness(
        reason="it misreads indices from the largest int32 on",
        when="large",
        limit=2**31 - 2,
        operators=("Slice",),
        types=_WIDE,
    ),
    Weakness(
        reason="it does not wrap integers round",
        when="overflow",
        operators=(*_ARITHMETIC, *_CASTS),
        types=_INTEGERS,
    ),
    Weakness(
        reason="it casts the least int32 to false",
        when="large",
        limit=2**31 - 1,
        operators=_CASTS,
        types=("int32",),
    ),
    Weakness(
        reason="it rounds the quotients of 8-bit integers to the nearest",
        operators=("Div", "BitShift"),
        types=_BYTES,
    ),
    Weakness(
        reason="it answers a division by zero",
        when="zero divisor",
        operators=("Div", "Mod"),
        types=_INTEGERS,
    ),
    Weakness(
        reason="it answers an index that is out of range",
        when="bad index",
        operators=(*_GATHERS, *_SCATTERS, "TopK"),
    ),
    Weakness(
        reason="it treats NaN differently",
        when="nan",
        operators=(
            *(*_CLAMPS, *_MAXIMA, *_RANKING, "ScatterElements", "ScatterND", "Range", "Sign"),
            *("Exp", "Celu", "ThresholdedRelu", "HardSigmoid", "Shrink", "QuantizeLinear"),
            *("Softmax", "LogSoftmax", "ReduceLogSumExp", "DynamicQuantizeLinear"),
        ),
    ),
    Weakness(
        reason="it rounds the quotient within a remainder",
        when="large",
        limit=2**15,
        operators=("Mod",),
        types=_FLOATS,
    ),
    Weakness(reason="it overflows early", when="large", limit=88, operators=("Exp",)),
    Weakness(
        reason="it rounds and saturates differently in floats with few digits",
        operators=_CASTS,
        types=("bfloat16", "float8e4m3fn", "float8e5m2", "float8e8m0", "float4e2m1"),
    ),
    Weakness(
        reason="it casts NaN differently", when="nan", operators=_CASTS, types=(*_INTEGERS, "bool")
    ),
    Weakness(
        reason="it treats infinities differently",
        when="infinity",
        operators=("Mod", "Pow", "ThresholdedRelu", "Shrink", "ReduceMin", "MaxPool", "Range"),
    ),
    Weakness(
        reason="it takes the greatest of a row of -inf to be finite",
        when="masked row",
        operators=("ReduceMax", "GlobalMaxPool"),
    ),
    Weakness(
        reason="it mishandles empty tensors",
        when="empty",
        operators=(
            *(*_MAXIMA, *_RANKING, *_POOLS, *_GATHERS, *_SCATTERS, *_PRODUCTS, "MatMulInteger"),
            *("Conv", "ConvTranspose", "GlobalAveragePool", "GlobalLpPool", "Pad", "Split"),
        ),
    ),
    Weakness(
        reason="it repeats an earlier answer when a window is longer than the input",
        when="short axis",
        operators=("Conv", *_POOLS),
    ),
    Weakness(
        reason="it reflects padding that is longer than the input",
        when="short axis",
        operators=("Pad",),
        attributes={"mode": "reflect"},
    ),
    Weakness(
        reason="it keeps a window that starts in the padding",
        when="late window",
        operators=("MaxPool",),
    ),
    Weakness(
        reason="it averages over the part of a window that lies beyond the padding",
        when="uneven",
        operators=("AveragePool",),
        attributes={"count_include_pad": 1},
    ),
    # On one thread it swallows the error, and gives the previous call's answer.
    Weakness(
        reason="it mishandles sizes that do not match",
        when="uneven",
        operators=(
            *("Split", "GatherElements", "Reshape", "Squeeze", "LayerNormalization"),
            *("MatMul", "MatMulInteger", "Gemm", "Conv", "Concat", "Expand", "Where", "PRelu"),
            *(*_ARITHMETIC, *_COMPARISONS, "Min", "Max", "Sum", "Mean", "And", "Or", "Xor"),
        ),
    ),
    Weakness(
        reason="it corrupts memory on negative padding",
        when="negative",
        operators=("Pad",),
        operand=1,
    ),
    Weakness(
        reason="it pads with the value of an earlier call",
        when="variable",
        operators=("Pad",),
        operand=2,
    ),
    Weakness(
        reason="it counts the steps between floats differently",
        when="variable",
        operators=("Range",),
        types=_FLOATS,
    ),
)
