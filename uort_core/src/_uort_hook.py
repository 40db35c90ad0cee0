"""Run by `uort.pth` when Python starts: waits for `import onnxruntime`, and only then loads UORT.

Every Python program in the environment pays for this file, so it imports nothing.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec


class Finder:
    """Hands the import of `onnxruntime` to UORT, and cx_Freeze's search for that package's hook."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        """Answer for `onnxruntime` and cx_Freeze's hook, and leave the rest to other finders."""
        if name == "sitecustomize":
            # Python asks for this once every site folder is on the path. The core's own runtime
            # goes behind them all, so that tools which search the path find any other build first.
            sys.path.sort(key=lambda entry: str(entry).endswith("uort_runtime"))
        if name not in ("onnxruntime", "cx_Freeze.hooks._onnxruntime_"):
            return None
        try:
            from uort._dropin import importer
        except ImportError:  # UORT is being removed; onnxruntime must still work.
            return None
        return importer.find_spec() if name == "onnxruntime" else importer.cx_freeze_spec(name)


if Finder not in sys.meta_path:
    sys.meta_path.insert(0, Finder)
