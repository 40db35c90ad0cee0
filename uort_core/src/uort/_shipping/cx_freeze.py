"""Freezes UORT and its packs into an app that imports `onnxruntime`, when cx_Freeze builds it.

cx_Freeze looks for hooks only in its own package. So `_uort_hook` hands it this module when it asks
for `cx_Freeze.hooks._onnxruntime_`.
"""

from pathlib import Path
from typing import Any

from cx_Freeze.module import ModuleHook  # type: ignore[import-not-found]

from uort._shipping import frozen


class Hook(ModuleHook):  # type: ignore[misc]
    """The hook for cx_Freeze, which calls the method named after the module that it has found."""

    def onnxruntime(self, finder: Any, module: Any) -> None:
        """Add UORT's modules, its packs' files and its start-up script to the app."""
        if not frozen.is_wanted():
            return
        needs = frozen.needs()
        for name in needs.modules:
            finder.include_module(name)
        for source, folder in needs.files:
            target = Path("lib", folder, Path(source).name)
            finder.include_files(source, target, copy_dependent_files=False)
        # What the packs import stays. They go in as plain files, or their libraries are patched.
        for package in {Path(folder).parts[0] for _, folder in needs.files if folder != "."}:
            if package in needs.modules:
                finder.exclude_module(package)
        _start_with_uort(finder)


def _start_with_uort(finder: Any) -> None:
    """Add UORT's start to each executable's init script, which is included after its own."""
    include = finder.include_file_as_module

    def include_with_start(path: Any, name: str | None = None) -> Any:
        module = include(path, name)
        if name and name.startswith("__init__"):
            source = Path(path).read_bytes() + b"\n" + frozen.START.read_bytes()
            module.code = compile(source, module.code.co_filename, "exec")
        return module

    finder.include_file_as_module = include_with_start
