"""UORT's CUDA pack: the CUDA build of ONNX Runtime, on NVIDIA's own wheels.

This source is built twice, as `uort_pack_cuda` for CUDA 13 and `uort_pack_cuda12` for CUDA 12.
"""
