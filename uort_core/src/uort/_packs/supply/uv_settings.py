"""Reads uv's settings for finding wheels, so that pip, or a uv in another folder, can follow them.

The build backend loads this file before the core is installed, so it imports only the standard
library.
"""

import os
import re
import sys
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote


@dataclass
class UvSettings:
    """What uv's configuration files and variables say. Every location is a URL."""

    index_url: str = ""
    extra_index_urls: list[str] = field(default_factory=list)
    find_links: list[str] = field(default_factory=list)
    no_index: bool = False
    constraint_files: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    """Requirements such as `numpy<2.3`, from `constraint-dependencies`."""


def read(folder: Path) -> UvSettings:
    """Return the settings of a uv that is run in `folder`."""
    found = UvSettings()
    _add_variables(found, folder)
    for file in _files(folder):
        _add_file(found, file)
    return found


def is_on(value: str | None) -> bool:
    """Say whether pip and uv take a setting's text for true."""
    return (value or "").lower() in ("1", "true", "yes", "on")


def _add_variables(found: UvSettings, folder: Path) -> None:
    def listed(*variables: str, separator: str | None = None) -> list[str]:
        values = (os.environ.get(variable, "") for variable in variables)
        return [item for value in values for item in value.split(separator) if item]

    def index(item: str) -> str:
        named = re.fullmatch(r"([\w.-]+)=(.+)", item)
        return _signed_in(named[1], _url(named[2], folder)) if named else _url(item, folder)

    found.index_url = next(map(index, listed("UV_DEFAULT_INDEX", "UV_INDEX_URL")), "")
    found.extra_index_urls += map(index, listed("UV_INDEX", "UV_EXTRA_INDEX_URL"))
    found.find_links += _urls(listed("UV_FIND_LINKS", separator=","), folder)
    found.constraint_files += _urls(listed("UV_CONSTRAINT"), folder)
    found.no_index = is_on(os.environ.get("UV_OFFLINE"))


def _add_file(found: UvSettings, file: Path) -> None:
    table = _table(file)
    for index in table.get("index", ()):
        url = _signed_in(index.get("name", ""), _url(index["url"], file.parent))
        if index.get("format") == "flat":
            found.find_links.append(url)
        elif index.get("default"):
            found.index_url = found.index_url or url
        elif not index.get("explicit"):
            found.extra_index_urls.append(url)
    if "index-url" in table:
        found.index_url = found.index_url or _url(table["index-url"], file.parent)
    found.extra_index_urls += _urls(table.get("extra-index-url", ()), file.parent)
    found.find_links += _urls(table.get("find-links", ()), file.parent)
    found.constraints += table.get("constraint-dependencies", ())
    found.no_index |= bool(table.get("no-index") or table.get("offline"))


def _files(folder: Path) -> list[Path]:
    """uv's configuration files: the project's, the user's and the system's."""
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        return [folder / chosen]
    if is_on(os.environ.get("UV_NO_CONFIG")):
        return []
    if sys.platform == "win32":
        homes = [os.environ.get("APPDATA", ""), os.environ.get("PROGRAMDATA", "")]
    else:
        homes = [os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "/etc"]
    names = ("uv.toml", "pyproject.toml")
    nearest = filter(_table, (each / name for each in (folder, *folder.parents) for name in names))
    project = next(nearest, None)
    files = [Path(home, "uv", "uv.toml") for home in homes if home]
    return [project, *files] if project else files


def _table(file: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError):
        return {}
    if file.name == "pyproject.toml":
        table = table.get("tool", {}).get("uv", {})
    return table | dict(table.get("pip", {}))


def _urls(locations: Iterable[str], folder: Path) -> list[str]:
    return [_url(location, folder) for location in locations]


def _url(location: str, folder: Path) -> str:
    return location if "://" in location else Path(os.path.abspath(folder / location)).as_uri()


def _signed_in(name: str, url: str) -> str:
    """The URL of a named index, with the user and password that uv's variables give for it."""
    prefix = "UV_INDEX_" + re.sub(r"\W", "_", name).upper()
    user, password = (os.environ.get(f"{prefix}_{part}", "") for part in ("USERNAME", "PASSWORD"))
    if not (name and (user or password)):
        return url
    return url.replace("://", f"://{quote(user, safe='')}:{quote(password, safe='')}@", 1)
