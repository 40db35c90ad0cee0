"""Freeze the core and the packs. `hooksconfig={"uort": {"packs": [...]}}` takes only some."""

from typing import Any

from PyInstaller.utils.hooks import get_hook_config

from uort._shipping import frozen


def hook(hook_api: Any) -> None:
    needs = frozen.needs(get_hook_config(hook_api, "uort", "packs"))
    hook_api.add_imports(*needs.modules)
    hook_api.add_datas(needs.files)
