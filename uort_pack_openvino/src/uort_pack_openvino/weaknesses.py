"""What OpenVINO silently gets wrong, as `python -m uort.testing --sweep openvino` finds it.

These are the limits on the operators in proved.json. After a change here, prove the operators
that it touches again: `python -m uort.testing openvino --prove proved.json --operators NAME...`.

One difference has no entry. OpenVINO drops a cast from float32 to float16 and back, so 1e6 stays
finite. A guard against that would divert masks.
"""

from uort.packs import Weakness

_BYTES = ("int8", "uint8")
_WIDE = ("int32", "uint32", "int64", "uint64")
_INTEGERS = (*_BYTES, "int16", "uint16", *_WIDE)
_FLOATS = ("float16", "float32")

_ARITHMETIC = ("Add", "Sub", "Mul", "Div", "Mod", "Pow", "Abs", "Neg", "BitShift", "PRelu")
_COMPARISONS = ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
_LOGICAL = ("And", "Or", "Xor", "BitwiseAnd", "BitwiseOr", "BitwiseXor")
_CLAMPS = ("Min", "Max", "Clip", "Relu")
_CASTS = ("Cast", "CastLike")
_SUMS = ("ReduceSum", "ReduceMean", "ReduceProd", "ReduceL1", "ReduceL2", "ReduceSumSquare")
_LOGARITHMS = ("ReduceLogSum", "ReduceLogSumExp")
_MAXIMA = ("ReduceMax", "ReduceMin", "MaxPool", "GlobalMaxPool")
_RANKING = ("ArgMax", "ArgMin", "Hardmax", "Unique")
_PRODUCTS = ("MatMul", "Gemm", "Einsum", "MatMulNBits", "FusedMatMul", "MultiHeadAttention")
_CONVOLUTIONS = ("Conv", "ConvTranspose", "ConvInteger", "CausalConvWithState")
_POOLS = ("MaxPool", "AveragePool", "LpPool")
_RECURRENT = ("LSTM", "GRU", "RNN")
_NORMS = (
    *("BatchNormalization", "InstanceNormalization", "GroupNormalization", "LayerNormalization"),
    *("SimplifiedLayerNormalization", "SkipLayerNormalization", "SkipSimplifiedLayerNormalization"),
    "LRN",
)
_LOSSES = ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
_GATHERS = ("Gather", "GatherElements", "GatherND")
_SCATTERS = ("Scatter", "ScatterElements", "ScatterND")
_BLOCKS = ("DepthToSpace", "SpaceToDepth")
_WINDOWS = ("BlackmanWindow", "HammingWindow", "HannWindow")

_OF_INTEGERS = (
    # Add and Mul are exact alone, but not once they are fused with a neighbour.
    Weakness(
        reason="it rounds integers to 24 bits",
        when="large",
        limit=2**24,
        operators=(
            *(*_ARITHMETIC, *_COMPARISONS, *_SUMS, *_PRODUCTS, *_MAXIMA, *_CLAMPS),
            *("Trilu", "Resize"),
        ),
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
        reason="it subtracts by negating, which -128 does not survive",
        when="large",
        limit=127,
        operators=("Sub",),
        types=("int8",),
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
        reason="it shifts negative numbers towards zero", when="negative", operators=("BitShift",)
    ),
    Weakness(
        reason="it shifts by a negative amount differently",
        when="negative",
        operators=("BitShift",),
        operand=1,
    ),
    Weakness(
        reason="it answers a division by zero",
        when="zero divisor",
        operators=("Div", "Mod"),
        types=_INTEGERS,
    ),
    Weakness(
        reason="it casts NaN differently",
        when="nan",
        operators=(*_CASTS, "Pow"),
        types=(*_INTEGERS, "bool"),
    ),
)

_OF_FLOATS = (
    Weakness(
        reason="it treats NaN differently",
        when="nan",
        operators=(
            *(*_CLAMPS, *_MAXIMA, *_RANKING, *_CONVOLUTIONS, *_RECURRENT, *_LOSSES, "Range"),
            *("ScatterElements", "ScatterND", "Sign", "Exp", "Celu", "ThresholdedRelu", "LRN"),
            *("HardSigmoid", "Shrink", "Softmax", "LogSoftmax", "ReduceLogSumExp", "GridSample"),
            *("QuantizeLinear", "DynamicQuantizeLinear"),
        ),
    ),
    Weakness(
        reason="it treats infinities differently",
        when="infinity",
        operators=(
            *(*_CONVOLUTIONS, *_NORMS, *_RECURRENT, *_LOSSES, "Mod", "Pow", "ThresholdedRelu"),
            *("Shrink", "ReduceMin", "ReduceProd", "MaxPool", "Range", "GridSample", "Unique"),
        ),
    ),
    Weakness(
        reason="it takes the greatest of a row of -inf to be finite",
        when="masked row",
        operators=("ReduceMax", "GlobalMaxPool"),
    ),
    Weakness(reason="it overflows early", when="large", limit=88, operators=("Exp",)),
    Weakness(
        reason="its sums overflow at other points",
        when="large",
        limit=1e15,
        operators=(*_CONVOLUTIONS, *_NORMS, *_PRODUCTS, *_RECURRENT, *_LOSSES),
        types=_FLOATS,
    ),
    Weakness(
        reason="it loses small numbers beside large ones",
        when="large",
        limit=1e6,
        operators=("LRN", "GridSample"),
    ),
    Weakness(
        reason="it rounds the quotient within a remainder",
        when="large",
        limit=2**15,
        operators=("Mod",),
        types=_FLOATS,
    ),
    *(
        Weakness(
            reason="it divides by multiplying with a reciprocal, which overflows",
            when="tiny",
            limit=1e-37,
            operators=operators,
            types=("float32",),
            operand=divisor,
        )
        for operators, divisor in ((("Div", "Mod"), 1), (_LOSSES, 2))
    ),
    Weakness(
        reason="it rounds and saturates differently in floats with few digits",
        operators=_CASTS,
        types=("bfloat16", "float8e4m3fn", "float8e5m2", "float8e8m0", "float4e2m1"),
    ),
    Weakness(
        reason="it gives a scale of 0, not 1, for a tensor of zeros",
        when="exposed",
        operators=("DynamicQuantizeLinear",),
    ),
    Weakness(
        reason="it counts the steps between floats differently",
        when="variable",
        operators=("Range",),
        types=_FLOATS,
    ),
    Weakness(reason="it loses a box at the threshold", operators=("NonMaxSuppression",)),
)

_OF_SIZES = (
    Weakness(
        reason="it answers an index that is out of range",
        when="bad index",
        operators=(
            *(*_GATHERS, *_SCATTERS, *_LOSSES, *_SUMS, *_LOGARITHMS),
            *("ReduceMax", "ReduceMin", "CumSum"),
        ),
    ),
    Weakness(
        reason="it answers, or dies of, a step of zero",
        when="zero divisor",
        operators=("Range", "Slice"),
    ),
    Weakness(
        reason="it answers a shape that does not fit the tensor",
        when="variable",
        operators=("Reshape",),
        operand=1,
    ),
    Weakness(
        reason="it sometimes gives an earlier call's input for a cast that changes nothing",
        when="handed on",
        operators=_CASTS,
    ),
    Weakness(
        reason="it may add a bias on top of an earlier call's",
        when="variable",
        operators=("Conv",),
        operand=2,
    ),
    Weakness(
        reason="it answers a negative size",
        when="negative",
        operators=("ConstantOfShape", *_WINDOWS),
    ),
    Weakness(
        reason="it mishandles empty tensors",
        when="empty",
        operators=(
            *(*_MAXIMA, *_RANKING, *_POOLS, *_GATHERS, *_SCATTERS, *_PRODUCTS, *_CONVOLUTIONS),
            *(*_BLOCKS, *_NORMS, *_RECURRENT, *_LOSSES, "GlobalAveragePool", "GlobalLpPool"),
            *("MatMulInteger", "Pad", "Split", "Flatten", "Reshape", "Resize", "Compress", "Range"),
        ),
    ),
    # On one thread it swallows the error, and gives the previous call's answer.
    Weakness(
        reason="it mishandles sizes that do not match",
        when="uneven",
        operators=(
            *(*_ARITHMETIC, *_COMPARISONS, *_LOGICAL, *_PRODUCTS, *_CONVOLUTIONS, *_NORMS),
            *(*_LOSSES, *_RECURRENT, *_GATHERS, *_SCATTERS, *_BLOCKS, "MatMulInteger", "Min"),
            *("Max", "Sum", "Mean", "Where", "Expand", "Split", "Concat", "Reshape", "Squeeze"),
            *("QuantizeLinear", "DequantizeLinear", "BiasGelu", "FastGelu", "Resize"),
        ),
    ),
    Weakness(
        reason="it repeats an earlier answer when a window is longer than the input",
        when="short axis",
        operators=("Conv", "ConvInteger", *_POOLS),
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
    Weakness(
        reason="it reflects padding that is longer than the input",
        when="short axis",
        operators=("Pad",),
        attributes={"mode": "reflect"},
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
    Weakness(reason="it gives an earlier call's rows for a loop of no trips", operators=("Loop",)),
)

WEAKNESSES = (*_OF_INTEGERS, *_OF_FLOATS, *_OF_SIZES)
