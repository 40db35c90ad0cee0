"""The pack's record and hooks."""

from uort.packs import Pack, Provider, hookimpl


@hookimpl
def uort_pack() -> Pack:
    provider = Provider(name="CUDAExecutionProvider", short_name="cuda", rank=200)
    return Pack(name="cuda", providers=(provider,))
