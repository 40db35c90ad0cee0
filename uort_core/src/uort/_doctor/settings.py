"""Whether the start-up hook is read and the cache can be written."""

import os
import site
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from uort._cache import store
from uort._host import shell, system
from uort._install.catalog import CORE
from uort._install.commands import install_command
from uort._install.components import Inventory
from uort._packs.contract import Finding

_HOOK_FILE = "uort.pth"


def variables() -> dict[str, str]:
    """The environment variables that steer UORT."""
    return {name: value for name, value in sorted(os.environ.items()) if name.startswith("UORT_")}


def check_hook(installed: Inventory) -> Iterator[Finding]:
    """Find out why a plain `import onnxruntime` would not see the packs."""
    effect = "so `import onnxruntime` does not see the packs"
    if system.flag("UORT_DISABLE"):
        problem = f"UORT_DISABLE is set, {effect}."
        yield Finding(code="hook-disabled", problem=problem, fix="unset UORT_DISABLE")
    hook = sys.modules.get("_uort_hook")
    if CORE not in installed or (hook and hook.Finder in sys.meta_path):
        return
    folder = installed[CORE].site
    fix = "call `uort.enable()` before `import onnxruntime`"
    if not (folder / _HOOK_FILE).is_file():
        cause, fix = f"{folder / _HOOK_FILE} is missing", install_command(CORE, reinstall=True)
    elif sys.flags.no_site:
        cause = f"Python runs without its `site` module, which reads {_HOOK_FILE}"
    elif not _is_site(folder):
        cause = f"{folder} is not a site folder, and Python reads {_HOOK_FILE} only in those"
    else:
        cause, fix = f"{folder / _HOOK_FILE} had no effect", install_command(CORE, reinstall=True)
    problem = f"The start-up hook is not being read, {effect}: {cause}."
    yield Finding(code="hook-not-read", problem=problem, fix=fix)


def check_cache() -> Iterator[Finding]:
    """Find a cache that keeps nothing."""
    cache = store.Store()
    try:
        for kind in store.KINDS:
            with tempfile.TemporaryFile(dir=cache.directory(kind), buffering=0) as file:
                file.write(b"uort")
    except OSError as error:
        problem = (
            f"The cache at {cache.folder} cannot be written: {error.strerror or error}. "
            "Every process will check and compile its models again."
        )
        yield Finding(code="cache-unwritable", problem=problem, fix=_another_cache(cache.folder))


def _another_cache(broken: Path) -> str:
    import platformdirs

    usual = platformdirs.user_cache_path("uort", appauthor=False)
    user = os.geteuid() if hasattr(os, "geteuid") else "user"
    for folder in (usual, Path(tempfile.gettempdir(), f"uort-cache-{user}")):
        existing = next(path for path in (folder, *folder.parents) if os.path.exists(path))
        if folder != broken and existing.is_dir() and os.access(existing, os.W_OK):
            return shell.set_variable("UORT_CACHE_DIR", str(folder))
    return "set UORT_CACHE_DIR to a folder that only this user can write to"


def _is_site(folder: Path) -> bool:
    user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    return os.path.realpath(folder) in map(os.path.realpath, [*site.getsitepackages(), *user])
