"""UORT's TensorRT pack: the TensorRT provider for the CUDA pack, and TensorRT-RTX.

This source is built twice, as `uort_pack_tensorrt` for CUDA 13 and `uort_pack_tensorrt_cuda12`.
"""
