"""Checks that UORT's import hook is in effect, and that the cache can be written."""

import os
import site
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from uort._cache import store
from uort._host import shell, system
from uort._install.components import Inventory
from uort._packs.catalog import CORE
from uort._packs.contract import Finding
from uort._packs.supply.commands import install_command

_HOOK_FILE = "uort.pth"


def variables() -> dict[str, str]:
    """Return the `UORT_` environment variables that are set."""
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
    """Report a cache that cannot be written, or that is a prepared folder."""
    cache = store.Store()
    if cache.prepared:
        yield _prepared(cache)
        return
    try:
        for kind in set(store.KINDS) - {"prepared"}:
            with tempfile.TemporaryFile(dir=cache.directory(kind), buffering=0) as file:
                file.write(b"uort")
    except OSError as error:
        effect = "Every process will check and compile its models again."
        if any(any(cache.records(kind)) for kind in ("verdicts", "tuning")):
            effect = "What it holds is used, but nothing new is remembered."
        problem = (
            f"The cache at {cache.folder} cannot be written: {error.strerror or error}. {effect}"
        )
        yield Finding(code="cache-unwritable", problem=problem, fix=_another_cache(cache.folder))


def _prepared(cache: store.Store) -> Finding:
    subject = f"The cache at {cache.folder} was made by `uort prepare`"
    if any(cache.records("prepared")):
        problem, fix = f"{subject}, and is only read.", "none is needed"
        return Finding(code="cache-prepared", problem=problem, fix=fix, severity="advice")
    problem = f"{subject}, but is not used: it is unreadable, or other users can write to it."
    fix = "let everyone read it and only its owner write to it, or prepare it again"
    return Finding(code="cache-refused", problem=problem, fix=fix)


def _another_cache(broken: Path) -> str:
    usual = store.folder_for("")
    user = os.geteuid() if hasattr(os, "geteuid") else "user"
    for folder in (usual, Path(tempfile.gettempdir(), f"uort-cache-{user}")):
        existing = next(path for path in (folder, *folder.parents) if os.path.exists(path))
        if folder != broken and existing.is_dir() and os.access(existing, os.W_OK):
            return shell.set_variable("UORT_CACHE_DIR", str(folder))
    return "set UORT_CACHE_DIR to a folder that only this user can write to"


def _is_site(folder: Path) -> bool:
    user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    return os.path.realpath(folder) in map(os.path.realpath, [*site.getsitepackages(), *user])
