"""The environment variables that configure ONNX Runtime's TensorRT provider.

The provider reads them only when it is given no options at all. UORT gives it some of its own, such
as a compile cache, and so passes the variables on as the options that they stand for.
"""

import os

# Most options are their variable's name in lower case, with `trt_` for `ORT_TENSORRT_`.
_REGULAR = (
    "AUXILIARY_STREAMS",
    "BF16_ENABLE",
    "BUILD_HEURISTICS_ENABLE",
    "BUILDER_OPTIMIZATION_LEVEL",
    "CONTEXT_MEMORY_SHARING_ENABLE",
    "CUDA_GRAPH_ENABLE",
    "DLA_CORE",
    "DLA_ENABLE",
    "DUMP_SUBGRAPHS",
    "ENGINE_CACHE_ENABLE",
    "ENGINE_CACHE_PATH",
    "ENGINE_DECRYPTION_ENABLE",
    "ENGINE_DECRYPTION_LIB_PATH",
    "EXTRA_PLUGIN_LIB_PATHS",
    "FORCE_SEQUENTIAL_ENGINE_BUILD",
    "FP16_ENABLE",
    "INT8_CALIBRATION_TABLE_NAME",
    "INT8_ENABLE",
    "INT8_USE_NATIVE_CALIBRATION_TABLE",
    "LAYER_NORM_FP32_FALLBACK",
    "MAX_PARTITION_ITERATIONS",
    "MAX_WORKSPACE_SIZE",
    "MIN_SUBGRAPH_SIZE",
    "ONNX_MODEL_FOLDER_PATH",
    "OP_TYPES_TO_EXCLUDE",
    "PROFILE_MAX_SHAPES",
    "PROFILE_MIN_SHAPES",
    "PROFILE_OPT_SHAPES",
    "SPARSITY_ENABLE",
    "TACTIC_SOURCES",
    "TIMING_CACHE_ENABLE",
    "WEIGHT_STRIPPED_ENGINE_ENABLE",
)

OPTIONS = {
    **{f"ORT_TENSORRT_{name}": f"trt_{name.lower()}" for name in _REGULAR},
    "ORT_TENSORRT_CACHE_PATH": "trt_engine_cache_path",  # This beats the older name above.
    "ORT_TENSORRT_CACHE_PREFIX": "trt_engine_cache_prefix",
    "ORT_TENSORRT_DETAILED_BUILD_LOG_ENABLE": "trt_detailed_build_log",
    "ORT_TENSORRT_FORCE_TIMING_CACHE_ENABLE": "trt_force_timing_cache",
    "ORT_TENSORRT_GLOBAL_CACHE_PATH": "trt_timing_cache_path",
    "ORT_DUMP_EP_CONTEXT_MODEL": "trt_dump_ep_context_model",
    "ORT_EP_CONTEXT_EMBED_MODE": "trt_ep_context_embed_mode",
}
"""The option behind each variable."""


def in_use() -> dict[str, str]:
    """Return the variables that are set, with their values. An empty one is not set."""
    return {name: os.environ[name] for name in OPTIONS if os.environ.get(name)}
