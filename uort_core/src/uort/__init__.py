"""UORT: every ONNX Runtime execution provider in one environment.

Start with `create_session`, and ask `explain` where a session runs. Code written for
`import onnxruntime` sees the installed packs with no change.

Names load on first use, because `import onnxruntime` imports this package.
"""

from uort._errors import (
    FallbackWarning,
    InputError,
    ModelError,
    ProviderError,
    UortError,
    UsageError,
)
from uort._version import __version__

TYPE_CHECKING = False
if TYPE_CHECKING:
    from uort._doctor.diagnosis import diagnose
    from uort._dropin.importer import enable
    from uort._host.libraries import preload
    from uort._sessions.api import Environment, close, create_session, explain, is_available
    from uort._sessions.predictor import Predictor
    from uort._tuning.api import tune
    from uort._worker.probe import probe

__all__ = [
    "Environment",
    "FallbackWarning",
    "InputError",
    "ModelError",
    "Predictor",
    "ProviderError",
    "UortError",
    "UsageError",
    "__version__",
    "close",
    "create_session",
    "diagnose",
    "enable",
    "explain",
    "is_available",
    "preload",
    "probe",
    "tune",
]

_HOMES = {
    "Environment": "_sessions.api",
    "Predictor": "_sessions.predictor",
    "close": "_sessions.api",
    "create_session": "_sessions.api",
    "diagnose": "_doctor.diagnosis",
    "enable": "_dropin.importer",
    "explain": "_sessions.api",
    "is_available": "_sessions.api",
    "preload": "_host.libraries",
    "probe": "_worker.probe",
    "tune": "_tuning.api",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'uort' has no attribute {name!r}")
    import importlib

    from uort._packs import stock

    stock.put_own_on_path()  # For where `.pth` files are not read.
    return getattr(importlib.import_module(f"uort.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
