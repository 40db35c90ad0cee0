"""What DirectML silently gets wrong, as the sweep in `uort.testing` finds it under Wine.

The table is incomplete: DirectML has run only about 100 of the sweep's models.
"""

from uort.packs import Weakness

_INTEGERS = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")

_COMPARISONS = ("Less", "LessOrEqual", "Greater", "GreaterOrEqual")
_SUMS = ("ReduceSum", "ReduceMean", "ReduceProd", "ReduceL1", "ReduceL2", "ReduceSumSquare")
_MAXIMA = ("ReduceMax", "ReduceMin", "ArgMax", "ArgMin", "TopK", "MaxPool", "GlobalMaxPool")
_CLAMPS = ("Min", "Max", "Clip", "Relu")
_POOLS = ("MaxPool", "AveragePool", "LpPool")
_INDEXED = ("Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND")
_CASTS = ("Cast", "CastLike")

WEAKNESSES = (
    Weakness(
        reason="it orders and converts 64-bit integers by their halves",
        when="large",
        limit=2**31 - 1,
        operators=(*_COMPARISONS, *_MAXIMA, *_CLAMPS, *_CASTS, *_SUMS),
        types=("int64", "uint64"),
    ),
    Weakness(
        reason="it does not wrap integers round", when="overflow", operators=(*_CASTS, *_SUMS)
    ),
    Weakness(
        reason="it misreads indices from the largest int32 on",
        when="large",
        limit=2**31 - 2,
        operators=("Slice",),
        types=("int64",),
    ),
    Weakness(
        reason="it casts large integers to finite float16",
        when="large",
        limit=65504,
        operators=_CASTS,
        types=_INTEGERS,
        attributes={"to": 10},
    ),
    Weakness(
        reason="it answers a division by zero",
        when="zero divisor",
        operators=("Div", "Mod"),
        types=_INTEGERS,
    ),
    Weakness(
        reason="it answers an index that is out of range", when="bad index", operators=_INDEXED
    ),
    Weakness(
        reason="it treats NaN differently", when="nan", operators=(*_CLAMPS, *_MAXIMA, "Celu")
    ),
    Weakness(reason="it casts NaN differently", when="nan", operators=_CASTS, types=_INTEGERS),
    Weakness(reason="it takes -inf to be finite", when="infinity", operators=("MaxPool",)),
    Weakness(
        reason="it computes in too few bits for large values",
        when="large",
        limit=64,
        operators=("Sinh", "Cosh", "Asinh", "Acosh"),
    ),
    Weakness(
        reason="it squares float16 in float16",
        when="large",
        limit=128,
        operators=("LayerNormalization", "InstanceNormalization"),
        types=("float16",),
    ),
    Weakness(
        reason="it mishandles empty tensors",
        when="empty",
        operators=(
            *(*_SUMS, *_MAXIMA, *_POOLS, *_INDEXED, "ReduceLogSum", "ReduceLogSumExp", "Pad"),
            *("GlobalAveragePool", "GlobalLpPool", "LayerNormalization"),
        ),
    ),
    Weakness(
        reason="it keeps a window that starts in the padding", when="late window", operators=_POOLS
    ),
    Weakness(
        reason="it averages over the part of a window that lies beyond the padding",
        when="uneven",
        operators=("AveragePool",),
        attributes={"count_include_pad": 1},
    ),
)
