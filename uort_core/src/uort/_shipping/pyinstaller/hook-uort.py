"""Freeze the core and the packs. `hooksconfig={"uort": {"packs": [...]}}` takes only some."""

import glob
from pathlib import Path
from typing import Any

from PyInstaller.utils.hooks import get_hook_config

from uort._host.binaries import is_library
from uort._shipping import frozen


def hook(hook_api: Any) -> None:
    """Tell PyInstaller which modules and files UORT and the chosen packs need."""
    needs = frozen.needs(get_hook_config(hook_api, "uort", "packs"))
    hook_api.add_imports(*needs.modules)
    hook_api.add_datas(needs.files)
    # A library that is loaded through a link in the app's top folder looks there for its plugins.
    for source, _ in needs.files:
        if is_library(Path(source)):
            hook_api.add_bindepend_symlink_suppression_pattern(glob.escape(source))
