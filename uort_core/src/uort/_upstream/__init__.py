"""Every use of `onnxruntime`'s private parts. Each is tested on 1.26 and on the newest release.

| Module | Relies on | On a release that differs |
|---|---|---|
| `sessions` | How `InferenceSession` is made, and its attributes | `unfamiliar` says so |
| `values` | The C++ objects behind `OrtValue` | The contract test for calls fails |
| `binding` | The C++ module behind the package | `unfamiliar` says so |
| `recording` | Options objects take wrapped methods | Unseen options are copied, and not cached |
| `builds` | The package's layout, and pybind11's state | The stock runtime is imported |

Where `unfamiliar` objects, UORT warns and leaves sessions as upstream makes them. This package is
imported with `onnxruntime`, so it must stay light.
"""

from typing import Any

from uort._errors import for_reader

OLDEST_RELEASE = (1, 26)

_CREATE = ("self", "providers", "provider_options", "disabled_optimizers")
_BINDING = ("InferenceSession", "get_available_providers", "get_ep_devices")


def unfamiliar(onnxruntime: Any) -> str | None:
    """Return a warning's text if this `onnxruntime` is not as UORT expects, or else None."""
    if problem := _problem(onnxruntime):
        version = getattr(onnxruntime, "__version__", "with no version")
        unused = f"UORT's packs are not used with onnxruntime {version}"
        return f"{unused}: {problem}. Fix: {for_reader('run `uort doctor`')}"
    return None


def _problem(onnxruntime: Any) -> str | None:
    try:
        release = tuple(int(part) for part in onnxruntime.__version__.split(".")[:2])
        if release < OLDEST_RELEASE:
            return "UORT needs {}.{} or newer".format(*OLDEST_RELEASE)
        code = onnxruntime.InferenceSession._create_inference_session.__code__
        wrapped_already = bool(code.co_flags & 0x04)  # As `(*args, **kwargs)`.
        if code.co_varnames[: code.co_argcount] != _CREATE and not wrapped_already:
            return "it creates sessions in a way that this release of UORT does not know"
        _ = onnxruntime.get_ep_devices, onnxruntime.SessionOptions.add_provider_for_devices
        _ = [getattr(onnxruntime.capi._pybind_state, name) for name in _BINDING]
    except (AttributeError, ValueError) as error:
        return f"it is not laid out as this release of UORT expects ({error})"
    return None
