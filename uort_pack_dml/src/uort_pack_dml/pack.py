"""The pack's record and hooks."""

from uort.packs import Pack, Provider, hookimpl


@hookimpl
def uort_pack() -> Pack:
    provider = Provider(name="DmlExecutionProvider", short_name="dml", rank=300)
    return Pack(name="dml", providers=(provider,))
