"""Which build of the `onnxruntime` package this process uses."""

from typing import NamedTuple

STOCK = "stock"


class Loaded(NamedTuple):
    """The runtime in this process."""

    name: str
    """`stock`, or the name of the runtime pack that carries it."""
    version: str
    stock_version: str | None
    reason: str


def loaded() -> Loaded:
    """Describe the runtime in this process, importing it if need be."""
    import onnxruntime

    version = onnxruntime.__version__
    return Loaded(STOCK, version, version, "no runtime pack is installed")
