"""Sets of ONNX operators that the analysis treats alike."""

COMPARING = {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN", "IsInf"}
LOGICAL = {"And", "Or", "Xor", "Not"}
BITWISE = {"BitwiseAnd", "BitwiseOr", "BitwiseXor"}
BROADCASTING = {
    *("Add", "Sub", "Mul", "Div", "Mod", "Pow", "Min", "Max", "Sum", "Mean", "Where", "PRelu"),
    *("BitShift", *BITWISE, *COMPARING, *LOGICAL),
}
FROM_0_TO_1 = {"Sigmoid", "HardSigmoid", "Softmax", "Hardmax", "Bernoulli", "EyeLike"}
WITHIN_1 = {"Sign", "Tanh", "Sin", "Cos", "Erf", "Softsign", "LpNormalization"}
UNCHANGED = {"Identity", "Cast", "CastLike"}
NORMALISING_ROWS = {"LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"}
SKIPPING = {"SkipLayerNormalization", "SkipSimplifiedLayerNormalization"}
LOSSES = {"NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"}
KEEPING_SHAPE = {
    *("FastGelu", "BiasGelu", "QuickGelu", "Swish", "ThresholdedRelu", "Shrink", "Tan", "Asin"),
    *("Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh", *NORMALISING_ROWS, *SKIPPING),
    *("Abs", "Neg", "Floor", "Ceil", "Round", "Sqrt", "Exp", "Log", "Reciprocal", "Clip", "Relu"),
    *("LeakyRelu", "Elu", "Selu", "Celu", "Gelu", "Mish", "HardSwish", "Softplus", "LogSoftmax"),
    *("BatchNormalization", "InstanceNormalization", "GroupNormalization"),
    *("LRN", "Dropout", "Trilu", "CumSum"),
    *("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "BitwiseNot"),
    *("Scatter", "ScatterElements", "ScatterND", "RandomNormalLike", "RandomUniformLike"),
    *("ReverseSequence", *FROM_0_TO_1, *WITHIN_1, *UNCHANGED),
}
WINDOWED = {"Conv", "ConvInteger", "MaxPool", "AveragePool", "LpPool"}
GATHERING = {"Gather", "GatherElements", "GatherND"}
SCATTERING = {"Scatter", "ScatterElements", "ScatterND"}

REARRANGING = {
    *("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile", "Identity"),
    *("DepthToSpace", "SpaceToDepth", "ReverseSequence", "Dropout", "Optional"),
    *("OptionalGetElement", "SplitToSequence", "ConcatFromSequence"),
}
"""The result holds every element of the first operand, and no other."""

CHOOSING = {
    *("Slice", "Split", "Compress", "TopK", "Unique", "ReduceMax", "ReduceMin", "MaxPool"),
    *("GlobalMaxPool", "SequenceAt", "SequenceErase", *GATHERING),
}
"""The result holds some elements of the first operand."""

DEQUANTISING = {"Mul", "MatMulInteger", "ConvInteger", "DequantizeLinear"}
FILTERING = {"NonZero", "Compress", "NonMaxSuppression"}
"""The values of the operands decide how large the result is, and it may well be empty."""

SIZE_OPERANDS = {
    **dict.fromkeys(("Reshape", "Expand", "Tile", "Split", "Squeeze", "Unsqueeze", "TopK"), (1,)),
    "ConstantOfShape": (0,),
    "OneHot": (1,),
    "Pad": (1, 3),
    "Range": (1,),
    "Resize": (2, 3),
    "Slice": (1, 2, 3, 4),
}
"""The operands that decide how large the result is."""

MEASURING = {"Shape", "Size", "SequenceLength"}


def steering(op: str) -> tuple[int, ...]:
    """Return the positions of the operands that hold sizes or axes, rather than elements."""
    return (1,) if op.startswith(("Reduce", "Cum")) else SIZE_OPERANDS.get(op, ())
