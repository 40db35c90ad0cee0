"""Freezes UORT into any app that imports `onnxruntime`, as `uort.pth` would attach it unfrozen.

PyInstaller runs one hook for a module, so this one also does the job of the hook that it displaces.
"""

from pathlib import Path

from uort._packs import stock
from uort._shipping import frozen

# PyInstaller's own helper would ask `find_spec`, which can name a pack's runtime.
_package = Path(stock.folder() or "")
binaries = [
    (str(file), str("onnxruntime" / file.parent.relative_to(_package)))
    for pattern in ("*.dll", "*.dylib", "lib*.so*")
    for file in _package.glob(f"capi/**/{pattern}")
]
hiddenimports = ["uort"] if frozen.is_wanted() else []
