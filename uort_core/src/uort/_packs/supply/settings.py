"""Says where wheels may come from: what the user asked for, and how pip and uv are set up."""

import configparser
import contextlib
import os
import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from uort._errors import UsageError
from uort._packs.supply import uv_settings


@dataclass(frozen=True, kw_only=True)
class Sources:
    """An installer's options for finding wheels. A URL among them may hold a password."""

    find_links: tuple[str, ...] = ()
    index_url: str | None = None
    extra_index_urls: tuple[str, ...] = ()
    no_index: bool = False
    own_from_index: bool = False
    """Whether an index may supply those of UORT's own wheels that are not at hand."""
    certificates: str | None = None
    constraints: tuple[str, ...] = ()
    """The lines of a constraints file."""

    def with_settings(self) -> "Sources":
        """Return these sources with pip's and uv's settings added, as neither reads the other's."""
        for link in self.find_links:
            if (path := local_path(link)) and not path.exists():
                raise UsageError(f"--find-links names {path}, which does not exist")
        pip, uv = _pip_settings(), uv_settings.read(Path.cwd())
        links = [*self.find_links, *uv.find_links, *pip.get("find-links", "").split()]
        links = [link for link in links if not (path := local_path(link)) or os.path.exists(path)]
        extra = [*self.extra_index_urls, *uv.extra_index_urls]
        extra += pip.get("extra-index-url", "").split()
        files = [*uv.constraint_files, *pip.get("constraint", "").split()]
        constraints = [*self.constraints, *uv.constraints, *(f"-c {as_url(f)}" for f in files)]
        return replace(
            self,
            find_links=tuple(dict.fromkeys(map(as_url, links))),
            index_url=self.index_url or uv.index_url or pip.get("index-url"),
            extra_index_urls=tuple(dict.fromkeys(map(as_url, extra))),
            no_index=self.no_index or uv_settings.is_on(pip.get("no-index")),
            certificates=self.certificates or pip.get("cert"),
            constraints=tuple(dict.fromkeys(constraints)),
        )

    def folders(self) -> list[Path]:
        """Return the `find_links` that are on this machine."""
        return list(filter(None, map(local_path, self.find_links)))

    def wheels(self) -> list[Path]:
        """Return the wheels in those folders."""
        return [wheel for folder in self.folders() for wheel in sorted(folder.glob("*.whl"))]


def breaks_system_packages() -> bool:
    """Say whether pip or uv is set up to change an externally managed Python."""
    values = _pip_settings().get("break-system-packages"), os.getenv("UV_BREAK_SYSTEM_PACKAGES")
    return any(map(uv_settings.is_on, values))


def without_passwords(text: str) -> str:
    """Return the text with the user and password of each web address in it masked."""
    return re.sub(r"(https?://)[^/\s]*@", r"\1****@", text)


def as_url(location: str) -> str:
    """Return a path as a `file:` URL, which has no spaces and means the same in any folder."""
    path = local_path(location)
    return path.as_uri() if path else location


def local_path(location: str) -> Path | None:
    """Return the file or folder that a path or a `file:` URL names; None for any other URL."""
    if not location.startswith("file:"):
        return None if "://" in location else Path(os.path.abspath(os.path.expanduser(location)))
    from urllib.request import url2pathname

    url = urlsplit(location)
    host = f"//{url.netloc}" if url.netloc not in ("", "localhost") else ""
    return Path(url2pathname(host + url.path))


def _pip_settings() -> dict[str, str]:
    """Read pip's settings without pip, which an environment that uv made does not have."""
    import platformdirs

    site = platformdirs.site_config_dir("pip", appauthor=False, multipath=True).split(os.pathsep)
    users = [os.path.expanduser(older) for older in ("~/.pip", "~/pip", "~/.config/pip")]
    with contextlib.suppress(RuntimeError):  # The user has no home.
        users.append(platformdirs.user_config_dir("pip", appauthor=False, roaming=True))
    folders = (*site, "/etc", *users, sys.prefix)
    files = [os.path.join(folder, name) for folder in folders for name in ("pip.conf", "pip.ini")]
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    parser = configparser.RawConfigParser()
    for file in () if chosen == os.devnull else (*files, chosen):
        with contextlib.suppress(configparser.Error, ValueError):
            parser.read(file, encoding="utf-8-sig")
    sections = filter(parser.has_section, ("global", "download", "install"))
    found = [item for section in sections for item in parser.items(section)]
    found += [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {name.lower().replace("_", "-"): value for name, value in found if value}
