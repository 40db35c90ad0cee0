"""The pack's record and hooks."""

from pathlib import Path

from uort.packs import Pack, Provider, hookimpl

LIBRARIES = Path(__file__).parent / "lib"
PLUGIN = next(LIBRARIES.glob("*onnxruntime_providers_openvino_plugin*"))


@hookimpl
def uort_pack() -> Pack:
    provider = Provider(name="OpenVINOExecutionProvider", short_name="openvino", plugin=PLUGIN)
    return Pack(name="openvino", providers=(provider,), library_dirs=(LIBRARIES,))
