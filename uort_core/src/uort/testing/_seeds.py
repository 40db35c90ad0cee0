"""The sweep's own seeds: formulas, each in the types that suit it. `_formulas` has the notation.

To have an operator proved in a use that the list lacks, add a formula whose outermost call is that
use. ONNX's node cases are seeds too, so these hold what those lack: integers of each width, sizes
that the model works out, older opsets, padded batches, subgraphs and `com.microsoft`.
"""

from uort.testing import _formulas
from uort.testing._specimens import Specimen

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

_LARGER = "None, None, Add(Mul(Shape(x), [1, 1, 2, 3]), [0, 0, 0, 1])"

_OPERATORS = {
    _NUMBERS: [
        "LessOrEqual(a, T(7))",
        *_each("_?(a, b)", "Add Sub Mul Div Mod Pow Min Max Equal Less LessOrEqual Greater"),
        *_each("_?(a, T(7))", "Add Sub Mul Div Mod GreaterOrEqual"),
        *_each("_?(a)", "Abs Neg Sign Transpose"),
        *_each("Cast(a, to=_?)", "int32 float32 float16 int64 uint8 bool"),
        *("Cast(Concat(a, b, axis=0), to=T)", "CastLike(Concat(a, b, axis=0), a)"),
        *("Mod(a, b, fmod=1)", "Clip(a, T(1), T(100))", "Where(mask, a, b)", "Gather(a, [0])"),
    ],
    (*_FLOATS, "int64", "int32", "uint8", "int8"): [
        *_each("_?(a, T(7))", "Min Max Equal"),
        *_each("_?(a)", "Relu NonZero Trilu"),
        *_each("Reduce_?(a, [1])", "Sum Max Min Mean Prod L1 L2 SumSquare"),
        *_each("_?(a, axis=1)", "ArgMax ArgMin"),
        *("Pow(a, T(2))", "Clip(a, s)", "CumSum(a, 1)", "MatMul(a, Transpose(b))"),
        *("Concat(a, b, axis=0)", "TopK(a, [3])[1]", "Cast(a, to=int8)"),
        *("Pad(a, [0, 1, 0, 1], s)", "Cast(a, to=uint32)", "Slice(a, [1], [-1], [1])"),
        *_each("CastLike(a, _?(1))", "int64 float32 float16"),
        *("CastLike(a, f)", "CastLike(1.5, a)", "CastLike(mask, a)"),
    ],
    _INTEGERS: [
        *_each("Bitwise_?(a, b)", "And Or Xor"),
        *_each("BitShift(a, T(3), direction='_?')", "LEFT RIGHT"),
        *("BitwiseNot(a)", "BitShift(a, b, direction='LEFT')"),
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
        *_each("_?(x, W(2, 2, 1, 2))", "Conv ConvTranspose"),
        *("Gemm(a, b, transB=1)", "Einsum(a, b, equation='ij,kj->ik')", "LRN(x, size=3)"),
        *("InstanceNormalization(x, T([1, 2]), T([0, 1]))", "LayerNormalization(a, b)"),
        *("LayerNormalization(h, W(16), W(16))", "MatMul(h, W(16, 24))", "Pow(a, T(0.5))"),
        "BatchNormalization(x, T([1, 2]), T([0, 1]), T([0, 1]), T([1, 2]))",
        *("QuantizeLinear(a, T(0.5), uint8(3))", "DequantizeLinear(uint8([3, 9]), s)"),
    ],
    _COMMON: [
        *("Gather(a, i)", "Gather(a, k, axis=1)", "Gather(T([5, 6, 7, 8]), j)", "GatherND(a, j)"),
        *("GatherElements(a, j)", "GatherElements(a, k, axis=1)", "GatherND(a, Unsqueeze(i, [0]))"),
        *("ScatterElements(a, j, Gather(b, [0]))", "ScatterND(a, [[0]], Gather(b, [0]))"),
        *_each("ScatterND(a, Unsqueeze(i, [0]), Gather(b, [0]), reduction='_?')", "none add max"),
        *_each("ScatterElements(a, j, Gather(b, [0]), reduction='_?')", "add mul min"),
        *("OneHot(j, 4, T([0, 1]))", "Trilu(a, Squeeze(i))", "Tile(a, [2, 1])"),
        *("Slice(a, i, [9223372036854775807], [1])", "Slice(a, [-1], i, [1], [-1])"),
        *_each("Pad(a, [0, 1, 0, 2], mode='_?')", "constant reflect edge wrap"),
        *("Pad(a, [0, -1, 0, 1])", "Pad(a, Concat([0, 0, 0], Clip(i, -3, 3), axis=0))"),
        *("Reshape(a, [-1])", "Flatten(a)", "Expand(s, Shape(a))", "Split(a, num_outputs=2)[1]"),
        *("ReduceSum(a)", "ReduceMax(a)", "ArgMax(a, axis=1, select_last_index=1)", "Unique(a)"),
        *("Range(s, Add(s, T(3)), T(1))", "TopK(a, Add(i, 1))[0]"),
        "Compress(a, Reshape(mask, [-1]))",
    ],
    ("bool",): [
        *_each("_?(a, b)", "And Or Xor Equal"),
        *_each("Cast(a, to=_?)", "float32 float16 int64 int32 uint8 bool"),
        *("Not(a)", "NonZero(a)", "ReduceMax(a)", "Expand(v, Shape(a))"),
        "Cast(Concat(a, b, axis=0), to=T)",
        *("Concat(a, b, axis=0)", "Slice(a, [1], [3])", "Gather(a, [0])"),
    ],
    ("uint8", "int8"): [
        *("DequantizeLinear(a, 0.5, T(3))", "MatMulInteger(a, Transpose(b))"),
        *("MaxPool(x, kernel_shape=[2, 2])", "DequantizeLinear(x, [0.5, 2.0], T([3, 0]), axis=1)"),
        "DequantizeLinear(Reshape(a, [2, -1]), [0.5, 2.0], T([3, 0]), axis=0)",
        "DequantizeLinear(Reshape(a, [-1, 2]), [0.5, 2.0], T([3, 0]), axis=-1)",
        *("DequantizeLinear(a, 0.5)", "MatMulInteger(h, W(int8, 16, 24), s, int8(0))"),
        *_each("MatMulInteger(h, W(_?, 16, 2), s, _?([0, 0]))", "int8 uint8"),
        *("QuantizeLinear(f, 0.25, T(0))", "QuantizeLinear(f, 0.1, T(3))"),
    ],
    ("int64", "int32"): [
        *_each("Div(a, T(_?))", "3 10 255 1000"),
        *_each("Mod(a, T(_?), fmod=0)", "3 -10 1000"),
        *("Einsum(a, equation='ij->i')", "Range(T(0), T(12), Cast(n, to=T))"),
        *("Range(T(0), Cast(n, to=T), T(1))", "Range(T(0), Cast(Size(a), to=T), T(1))"),
        *("ConstantOfShape(Shape(a), value=T([1]))", "DequantizeLinear(a, 0.5)"),
    ],
    ("float32",): [
        *_POOLS,
        *_each(
            "_?Pool(x, kernel_shape=[3, 3], strides=[2, 2], auto_pad='SAME_UPPER')", "Max Average"
        ),
        *("MaxPool(x, kernel_shape=[2, 2])[1]", "LpPool(x, kernel_shape=[2, 2])"),
        "MaxPool(x, kernel_shape=[2, 2], strides=[2, 2], dilations=[2, 2], ceil_mode=1)",
        *("MatMul(a, W(6, 1))", "Gemm(a, W(1, 6), transB=1)", "Add(a, W(6))", "MatMul(W(3, 4), a)"),
        "Gemm(a, W(6, 5), W(5), transA=0, transB=0)",
        "LayerNormalization(h, W(16), W(16), axis=-1, epsilon=1e-5, stash_type=1)",
        *("Gemm(a, W(5, 6), W(5), transB=1, alpha=1.0, beta=1.0)", "PRelu(x, W(2, 1, 1))"),
        *("LayerNormalization(a, Gather(b, 0))", "Expand(a, [4, 6])", "Less(a, Transpose(b))"),
        "DynamicQuantizeLinear(a)[0]",
        *("Clip(a, None, T(6))", "Where(mask, T(0), T(-9))", "CumSum(a, int32(-1))"),
        *("Pow(a, T(3))", "Pow(a, T(-0.5))", "Pow(T(2), a)", "Pow(a, 2)"),
        *_each(
            "Conv(x, W(4, 1, 3, 3), W(4), group=2, pads=[1, 1, 1, 1], _?=[2, 2])",
            "strides dilations",
        ),
        *_each(
            "_?(x, W(2, 2, 1, 5), W(2), group=1, kernel_shape=[1, 5], strides=[1, 1], "
            "dilations=[1, 1], pads=[0, 2, 0, 2])",
            "Conv ConvTranspose",
        ),
        *_each(
            "_?Pool(x, kernel_shape=[1, 5], strides=[1, 1], dilations=[1, 1], pads=[0, 2, 0, 2])",
            "Max Average",
        ),
        "Conv(x, W(6, 2, 1, 1), v)",
        *_each("_?Pool(signal, kernel_shape=[2], strides=[2])", "Max Average"),
        "ScatterND(a, Unsqueeze(Range(0, Gather(Shape(b), 0), 1), [1]), b)",
        *_each("Conv(x, W(2, 1, 3, 3), group=2, auto_pad='_?')", "SAME_UPPER SAME_LOWER VALID"),
        *_each(
            "_?(signal, W(4, 4, 3), W(4), pads=[1, 1], dilations=[1], strides=[2])",
            "Conv ConvTranspose",
        ),
        *_each("_?(Unsqueeze(x, [2]), W(2, 2, 1, 2, 2))", "Conv ConvTranspose"),
        "ConvTranspose(x, W(2, 1, 2, 2), group=2, kernel_shape=[2, 2], strides=[2, 2])",
        *_each("Einsum(h, g, equation='_?')", "bid,bjd->bij bik,bjk->bij bqd,bkd->bqk"),
        *_each("_?(x)", "RandomNormalLike RandomUniformLike"),
        "RandomNormalLike(x, dtype=float32)",
        *_each("Gather(_?, axis=2)", "h,3 x,i"),
        *("GatherElements(a, ids, axis=-1)", "GatherElements(h, Unsqueeze(ids, [2]), axis=2)"),
        *_each("_?(a, b, c)", "Sum Min Max"),
        *("Concat(a, b, c, a, axis=1)", "Concat(W(1, 1, 16), h, W(1, 2, 16), axis=1)"),
        *("Concat(h, g, h, axis=2)", "Concat(h, g, axis=-1)"),
        # Sizes that the model works out for itself.
        *(
            "Concat(Shape(a), [2], [-1], Shape(v), axis=0)",
            "Concat([1], Shape(a), Shape(v), axis=0)",
        ),
        *(
            "Concat([1], [2], Shape(v), axis=0)",
            "Reshape(h, Mul(Shape(h), [1, 1, 1]), allowzero=1)",
        ),
        "Concat(Cast(Shape(a), to=int32), int32([2]), int32([-1]), axis=0)",
        *("Reshape(b, Shape(a))", "Reshape(h, Concat(Shape(h, end=2), [2, -1], axis=0))"),
        *("ConstantOfShape(Shape(a))", "ConstantOfShape(Shape(a), value=T([2]))"),
        *("Expand(T([[1]]), Shape(a))", "Tile(T([[1, 2]]), Shape(a))", "Tile(v, Shape(v))"),
        *(
            "Slice(W(70, 70), [0, 0], Shape(a))",
            "Slice(a, Sub(Shape(a), 3), Shape(a), [0, 1], [1, 2])",
        ),
        "Slice(a, Cast(Sub(Shape(a), 2), to=int32), Cast(Shape(a), to=int32))",
        "Split(v, Concat([1], Sub(Shape(v), 1), axis=0))[1]",
        *(
            "Pad(a, Concat([0, 1], Shape(a), axis=0), T(0))",
            "Range(T(0), Cast(Size(a), to=T), T(1))",
        ),
        *("Range(Size(v), Size(a), 1)", "ReduceMean(h, Range(1, Size(Shape(h)), 1))"),
        # Resizing, as exporters write it.
        *(
            f"Resize(x, {sizes}, {how})"
            for sizes in ("T([]), [1.0, 1.0, 2.0, 2.0]", _LARGER)
            for how in (
                "mode='nearest', nearest_mode='floor', coordinate_transformation_mode='asymmetric'",
                *_each(
                    "mode='linear', nearest_mode='floor', cubic_coeff_a=-0.75, "
                    "coordinate_transformation_mode='_?'",
                    "half_pixel pytorch_half_pixel align_corners",
                ),
            )
        ),
        # Operands that were attributes in older opsets.
        *_each("Reduce_?(h, axes=[-1, 1], keepdims=0)", "Sum Max Min Mean Prod L1 L2 SumSquare"),
        *_each("Reduce_?(h, axes=[0, 2])", "Sum Max Min Mean Prod L2"),
        *_each("Unsqueeze(a, axes=_?)", "[0,1] [-1,2]"),
        *_each("Squeeze(Reshape(a, [1, 1, 1, -1, 1]), axes=_?)", "[0,1] [-1,2]"),
        *("Squeeze(Reshape(s, [1, 1]))", "Clip(a, min=0.0, max=6.0)", "Clip(a, min=-1.0, max=1.0)"),
        *(
            "Split(h, split=[1, 15], axis=2)[1]",
            "Split(h, axis=-1)[1]",
            "Split(h, [8, 4, 4], axis=2)[2]",
        ),
        *("Slice(h, starts=[0, 1, 2], ends=[1, -1, 99], axes=[0, 1, 2])", "Dropout(a, ratio=0.5)"),
        *_each("Pad(a, pads=[0, 1, 0, 2], mode='_?')", "constant reflect"),
        *_each("_?(x, [1.0, 1.0, 2.0, 2.0], mode='nearest')", "Upsample Resize"),
        # Padded batches, boxes and subgraphs.
        *(
            f"{op}(Transpose(h, perm=[1, 0, 2]), W(1, {gates}, 16), W(1, {gates}, 4), "
            f"W(1, {2 * gates}), {rest}, hidden_size=4)[1]"
            for op, gates in (("LSTM", 16), ("GRU", 12), ("RNN", 4))
            for rest in ("None", "lengths")
        ),
        "LSTM(h, W(2, 16, 16), W(2, 16, 4), W(2, 32), direction='bidirectional', hidden_size=4)[0]",
        "LSTM(h, W(1, 16, 16), W(1, 16, 4), W(1, 32), None, Slice(g, [0, 0], [1, 4], [0, 2]), "
        "Slice(g, [1, 4], [2, 8], [0, 2]), hidden_size=4)[2]",
        "ReverseSequence(h, Cast(lengths, to=int64), batch_axis=0, time_axis=1)",
        "RoiAlign(x, Reshape(Mul(s, T([1, 1, 5, 5])), [1, 4]), i, output_height=2, output_width=2)",
        "If(flag, then_branch=Neg(a), else_branch=Concat(a, b, axis=0))",
        "If(Equal(Size(v), 6), then_branch=Neg(a), else_branch=Tanh(a))",
        "If(flag, then_branch=lambda: (Neg(a), Abs(b), Exp(s)), "
        "else_branch=lambda: (Tanh(a), Neg(b), Neg(s)))[2]",
        "Loop(n, True, a, body=lambda trip, go, y: (Identity(go), Tanh(y), Neg(y)))[1]",
        # The operators of optimised transformers.
        *_each("ms._?(h)", "Gelu FastGelu QuickGelu"),
        *_each("ms._?(h, W(16))", "FastGelu BiasGelu"),
        *("ms.QuickGelu(h, alpha=1.0)", "ms.QuickGelu(h, alpha=1.702)"),
        *_each("ms.SkipLayerNormalization(h, g, W(16), W(16)_?, epsilon=1e-5)", ",W(16) ,None"),
        "ms.SkipLayerNormalization(h, g, W(16), W(16), epsilon=1e-5)[0, 3]",
        "ms.SkipSimplifiedLayerNormalization(h, g, W(16), epsilon=1e-5)[0, 3]",
        "ms.SkipSimplifiedLayerNormalization(h, g, W(16), epsilon=1e-5)",
        "SimplifiedLayerNormalization(h, W(16), axis=-1, epsilon=1e-5, stash_type=1)",
        "ms.FusedMatMul(h, g, transB=1, alpha=0.25)",
        "ms.EmbedLayerNormalization(ids, ids, W(20, 8), W(80, 8), W(2, 8), W(8), W(8), ids)[0]",
        *_each(
            "ms.Attention(h, W(16, 48), W(48), _?, num_heads=2)", "None lengths Add(ids,int32(1))"
        ),
        *_each("ms.MultiHeadAttention(h, g, g, None, _?, num_heads=2)", "None lengths"),
        "ms.RotaryEmbedding(h, Cast(ids, to=int64), W(70, 4), W(70, 4))",
        *(
            f"ms.MatMulNBits(h, W(uint8, 8, 1, {2 * bits}), W(8), K=16, N=8, bits={bits}, "
            f"block_size=16{level})"
            for bits in (4, 8)
            for level in ("", ", accuracy_level=0")
        ),
    ],
}

_NOTHING_LEFT = ("Transpose(NonZero(Greater(v, T(2))))", "Unsqueeze(Range(3, n, 1), [1])")
_CHAINS = {
    _INTEGERS: [
        *("Mod(Mul(a, b), T(97))", "Div(Add(a, b), T(2))", "Cast(Sub(a, b), to=float32)"),
        *("Equal(Add(a, T(1)), b)", "ReduceSum(Mul(a, a))", "Greater(CumSum(a, 1), b)"),
        *(
            "Mul(Cast(a, to=int64), 1000000)",
            "Div(Cast(a, to=float32), 255.0)",
            "Mul(Mul(a, b), c)",
        ),
        "If(flag, then_branch=Mod(a, T(10)), else_branch=Mul(a, a))",
    ],
    _FLOATS: [
        *("Softmax(Add(a, b))", "Softmax(Where(mask, a, T(-1e999)))", "Relu(Mul(a, b))"),
        *("Relu(Log(a))", "Max(Sqrt(a), b)", "Clip(Div(a, b), T(0), T(6))"),
        *("Cast(Mul(a, T(1000)), to=int64)", "Cast(Exp(a), to=int64)", "Cast(Floor(a), to=int32)"),
        *("Cast(ReduceSum(a), to=int64)", "Mod(Cast(a, to=int64), 10)"),
    ],
    _COMMON: [
        *(
            "Gather(T([5, 6, 7, 8]), Add(Mul(j, 2), 1))",
            "Gather(T([5, 6, 7, 8]), ArgMax(a, axis=1))",
        ),
        *("Gather(T([5, 6, 7, 8]), Cast(a, to=int64))", "Gather(Transpose(Add(a, b)), i)"),
        *("Gather(T([5, 6, 7, 8]), Range(0, Gather(Shape(a), 1), 1))", "Mul(Size(a), Size(a))"),
    ],
    ("int64", "int32"): [
        *("Sub(Add(a, b), b)", "Where(Less(a, T(5)), a, Neg(a))", "ReduceSum(Cast(mask, to=T))"),
    ],
    ("float32",): [
        *("Relu(Squeeze(Slice(a, [1], [99], [0]), [0]))", "Relu(Reshape(a, [-1, 2]))"),
        *("Concat(Pad(a, [0, 1, 0, 0]), W(1, 7), axis=0)", "Conv(Unsqueeze(a, [0]), W(1, 4, 1))"),
        # Tensors that come out empty inside the graph.
        *(
            use.replace("_?", f"GatherND(v, {indices})")
            for indices in _NOTHING_LEFT
            for use in (
                *("_?", "Gather(_?, [0])", "ReduceMax(_?)", "ReduceSum(_?)", "Softmax(_?)"),
                *("Concat(_?, v, axis=0)", f"ScatterND(v, {indices}, Neg(_?))"),
            )
        ),
        *_each("_?(Slice(v, [3], [99]))", "ReduceMax ReduceMean Softmax"),
        # What providers fuse into one kernel.
        "Relu(BatchNormalization(Conv(x, W(2, 2, 3, 3)), W(2), W(2), W(2), T([1, 2])))",
        *("Mul(x, Sigmoid(Conv(x, W(2, 2, 1, 1))))", "Mul(a, HardSigmoid(a))"),
        "Div(Mul(a, Clip(Add(a, T(3)), T(0), T(6))), T(6))",
        "Mul(Mul(h, T(0.5)), Add(Erf(Div(h, T(1.4142135))), T(1)))",
        "Div(Sub(h, ReduceMean(h, [-1])), Sqrt(Add("
        "ReduceMean(Pow(Sub(h, ReduceMean(h, [-1])), T(2)), [-1]), T(1e-5))))",
        *(
            f"MatMul(Softmax({scores}), g)".replace("_?", "MatMul(h, Transpose(g, perm=[0, 2, 1]))")
            for scores in (
                "Add(_?, Unsqueeze(a, [1]))",
                "Where(Unsqueeze(mask, [1]), _?, T(-1e999))",
            )
        ),
        "Mul(Cast(MatMulInteger(DynamicQuantizeLinear(h)[0], W(int8, 16, 8), "
        "DynamicQuantizeLinear(h)[2]), to=T), DynamicQuantizeLinear(h)[1])",
        "MatMul(DequantizeLinear(QuantizeLinear(h, 0.5, uint8(9)), 0.5, uint8(9)), "
        "DequantizeLinear(W(int8, 16, 8), 0.01))",
    ],
}


def formulas() -> list[Specimen]:
    """List each formula in each of its types. Chains test operators together, and prove none."""
    return [
        _formulas.specimen(formula, kind, is_chain=table is _CHAINS)
        for table in (_OPERATORS, _CHAINS)
        for kinds, written in table.items()
        for formula in written
        for kind in kinds
    ]
