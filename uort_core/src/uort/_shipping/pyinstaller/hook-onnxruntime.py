"""Freeze UORT into any app that imports `onnxruntime`, as `uort.pth` would attach it unfrozen.

PyInstaller runs one hook for a module, so this one also does the job of the hook that it displaces.
"""

from PyInstaller.utils.hooks import collect_dynamic_libs

from uort._host import system

binaries = collect_dynamic_libs("onnxruntime", search_patterns=["*.dll", "*.dylib", "lib*.so*"])
hiddenimports = [] if system.flag("UORT_DISABLE") else ["uort"]
