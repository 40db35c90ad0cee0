"""The pack's record and hooks."""

from uort.packs import Pack, Provider, hookimpl


@hookimpl
def uort_pack() -> Pack:
    provider = Provider(name="TensorrtExecutionProvider", short_name="tensorrt", rank=100)
    return Pack(name="tensorrt", providers=(provider,))
