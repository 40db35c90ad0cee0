"""UORT: every ONNX Runtime execution provider in one environment."""

from uort._version import __version__

__all__ = ["__version__"]
