"""Reads, analyses and splits ONNX models, without the heavy `onnx` package."""
