"""Finds the stock runtime: the build of `onnxruntime` that a program gets with no runtime pack.

That is the installed build, whoever made it. Where there is none, it is the official CPU build that
the core carries in `site-packages/uort_runtime`. `uort.pth` puts that folder on `sys.path`, so that
editors and freezers find it as well.

This module is imported with `onnxruntime`, so it must stay light.
"""

import contextlib
import os
import re
import sys
import threading
from importlib.machinery import ModuleSpec

from uort._upstream import OLDEST_RELEASE

OWN_FOLDER = "uort_runtime"

CORE_SITE = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
"""The folder that holds the `uort` package."""

_search = threading.local()


def find_spec() -> ModuleSpec | None:
    """Ask Python's own finders for `onnxruntime`, with the core's build as the last resort.

    That holds even against a folder which the program has appended to `sys.path`.
    """
    own = _own_entries()
    others = [entry for entry in sys.path if entry not in own]
    finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
    _search.active = True
    try:
        specs = (f.find_spec("onnxruntime", path) for path in (others, own) for f in finders)
        # A folder that an uninstaller has emptied gives a spec with no origin.
        return next((spec for spec in specs if spec and spec.origin), None)
    finally:
        _search.active = False


def is_searching() -> bool:
    """Say whether this thread is inside `find_spec`, where UORT's own finder must not answer."""
    return getattr(_search, "active", False)


def folder() -> str | None:
    """Return the stock runtime's package folder."""
    spec = find_spec()
    return os.path.dirname(spec.origin) if spec and spec.origin else None


def own_folder() -> str | None:
    """Return the package folder of the build that the core carries."""
    packages = (os.path.join(entry, "onnxruntime") for entry in _own_entries())
    return next(filter(os.path.isdir, packages), None)


def is_own(package: str | os.PathLike[str]) -> bool:
    """Say whether a package folder holds the build that the core carries."""
    return os.path.basename(os.path.dirname(package)) == OWN_FOLDER


def put_own_on_path() -> None:
    """Make the core's build importable where `uort.pth` was not read."""
    entry = os.path.join(CORE_SITE, OWN_FOLDER)
    if entry not in sys.path and os.path.isdir(entry):
        sys.path.append(entry)


def version_in(package: str | os.PathLike[str]) -> str | None:
    """Return the release of the `onnxruntime` package in a folder, read without importing it."""
    return assigned("__version__", os.path.join(package, "__init__.py"))


def built_as(package: str | os.PathLike[str], fact: str = "package_name") -> str | None:
    """Read what a build records of itself: its distribution's name, or another fact."""
    return assigned(fact, os.path.join(package, "capi", "build_and_package_info.py"))


def is_too_old(version: str | None) -> bool:
    """Say whether a release of ONNX Runtime is older than any that UORT works with."""
    release = re.match(r"(\d+)\.(\d+)", version or "")
    return release is not None and (int(release[1]), int(release[2])) < OLDEST_RELEASE


def _own_entries() -> list[str]:
    return [e for e in sys.path if isinstance(e, str) and os.path.basename(e) == OWN_FOLDER]


def assigned(name: str, file: str | os.PathLike[str]) -> str | None:
    """Read the text that a Python file assigns to a name near its top, without running it."""
    with contextlib.suppress(OSError), open(file, "rb") as source:
        if match := re.search(rb"^%b = .([\w.+-]+)" % name.encode(), source.read(4096), re.M):
            return match[1].decode()
    return None
