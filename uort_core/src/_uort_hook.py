"""Run by `uort.pth` when Python starts: wait for `import onnxruntime`, and only then load UORT.

Every Python program in the environment pays for this file, so it imports nothing.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec


class Finder:
    """Hands the import of `onnxruntime` to UORT, and declines every other."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name != "onnxruntime":
            return None
        try:
            from uort._dropin import importer
        except ImportError:  # UORT is being removed; onnxruntime must still work.
            return None
        return importer.find_spec()


if Finder not in sys.meta_path:
    sys.meta_path.insert(0, Finder)
