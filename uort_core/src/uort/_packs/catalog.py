"""Where to get the providers that are not installed. Data only: no rule depends on these names."""

from typing import NamedTuple


class Entry(NamedTuple):
    """A provider, and the distribution that brings it."""

    name: str
    short_name: str
    distribution: str


CATALOG = (
    Entry("TensorrtExecutionProvider", "tensorrt", "uort-pack-tensorrt"),
    Entry("NvTensorRTRTXExecutionProvider", "tensorrt-rtx", "uort-pack-tensorrt"),
    Entry("CUDAExecutionProvider", "cuda", "uort-pack-cuda"),
    Entry("DmlExecutionProvider", "dml", "uort-pack-dml"),
    Entry("OpenVINOExecutionProvider", "openvino", "uort-pack-openvino"),
    Entry("WebGpuExecutionProvider", "webgpu", "onnxruntime-ep-webgpu"),
    Entry("QNNExecutionProvider", "qnn", "onnxruntime-qnn"),
    Entry("MLXExecutionProvider", "mlx", "onnxruntime-ep-mlx"),
)

ALIASES = {"directml": "dml", "trt": "tensorrt", "rtx": "tensorrt-rtx"}
