"""The changes that UORT makes to the imported `onnxruntime` package."""

from types import ModuleType


def apply(onnxruntime: ModuleType) -> None:
    """Attach the packs to `onnxruntime`."""
