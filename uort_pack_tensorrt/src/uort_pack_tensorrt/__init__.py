"""UORT's TensorRT pack: the TensorRT provider for the CUDA pack, and TensorRT-RTX."""
