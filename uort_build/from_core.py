"""What the backend takes from the core's source: the version, and two modules that both need.

The core is not installed during a build, so its files are loaded by path. Every sdist has a copy
of them at the same place as in a checkout.
"""

import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = ["FILES", "ROOT", "VERSION", "uv_settings", "wheel_writer"]

ROOT = Path(__file__).resolve().parents[1]
"""The checkout, or the unpacked sdist."""

FILES: list[Path] = []
"""The files that are loaded here."""


def _load(name: str) -> ModuleType:
    file = ROOT / "uort_core/src/uort" / name
    spec = importlib.util.spec_from_file_location(f"{__name__}.{file.stem}", file)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    FILES.append(file)
    return module


VERSION: str = _load("_version.py").__version__

if TYPE_CHECKING:
    from uort._install import wheel_writer
    from uort._packs.supply import uv_settings
else:
    wheel_writer = _load("_install/wheel_writer.py")
    uv_settings = _load("_packs/supply/uv_settings.py")
