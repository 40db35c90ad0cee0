"""The user's package sources. pip downloads the donor, so uv's settings are translated for it."""

import os
import re
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def invocation_folder() -> Path:
    """Where the user ran the installer, which relative paths in their settings start from."""
    folder = Path(os.environ.get("PWD", ""))
    return folder if folder.is_absolute() and folder.is_dir() else Path.cwd()


def pip_options() -> list[str]:
    """What pip must be told, beyond its own settings, when uv is the installer."""
    if "UV" not in os.environ:
        return []
    options = [option for file in _uv_files() for option in _from_file(file)]
    return [*options, *_from_environment()]


def _uv_files() -> list[Path]:
    """uv's configuration files, the one that wins last."""
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        return [invocation_folder() / chosen]
    if _is_set("UV_NO_CONFIG"):
        return []
    if sys.platform == "win32":
        homes = [os.environ.get("PROGRAMDATA", ""), os.environ.get("APPDATA", "")]
    else:
        homes = ["/etc", os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")]
    files = [Path(home, "uv", "uv.toml") for home in homes if home]
    for folder in (invocation_folder(), *invocation_folder().parents):
        if nearest := [file for file in _project_files(folder) if _settings(file)]:
            return [*files, nearest[0]]
    return files


def _project_files(folder: Path) -> list[Path]:
    return [folder / "uv.toml", folder / "pyproject.toml"]


def _settings(file: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(file.read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return {}
    if file.name == "pyproject.toml":
        table = table.get("tool", {}).get("uv", {})
    return table | dict(table.get("pip", {}))


def _from_file(file: Path) -> Iterator[str]:
    def located(source: str) -> str:
        return source if "://" in source else str(file.parent / source)

    settings = _settings(file)
    if url := settings.get("index-url"):
        yield f"--index-url={located(url)}"
    yield from (f"--extra-index-url={located(url)}" for url in settings.get("extra-index-url", ()))
    yield from (f"--find-links={located(url)}" for url in settings.get("find-links", ()))
    for index in settings.get("index", ()):
        if index.get("format") == "flat":
            yield f"--find-links={located(index['url'])}"
        elif not index.get("explicit"):
            yield f"--{'' if index.get('default') else 'extra-'}index-url={located(index['url'])}"
    if settings.get("no-index") or settings.get("offline"):
        yield "--no-index"


def _from_environment() -> Iterator[str]:
    for variable, option, separator in [
        ("UV_INDEX_URL", "index-url", None),
        ("UV_DEFAULT_INDEX", "index-url", None),
        ("UV_EXTRA_INDEX_URL", "extra-index-url", None),
        ("UV_INDEX", "extra-index-url", None),
        ("UV_FIND_LINKS", "find-links", ","),
    ]:
        for source in filter(None, os.environ.get(variable, "").split(separator)):
            unnamed = re.sub(r"^[\w.-]+=", "", source)
            yield f"--{option}={unnamed}"
    if _is_set("UV_OFFLINE"):
        yield "--no-index"


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in {"1", "true", "yes", "on"}
