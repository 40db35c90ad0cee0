"""Chooses the vendor's wheel (the donor) that suits a target, and downloads it once."""

import hashlib
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import platformdirs
from packaging import tags

from uort_build.errors import BuildError
from uort_build.from_core import uv_settings

Settings = Mapping[str, str] | None

PIP = "pip>=23.2"
"""What a build needs in order to download a donor."""

_PLATFORM = re.compile(r"win_(amd64|arm64)|(linux|manylinux_2_\d+|macosx)_\w+")


@dataclass(frozen=True)
class Target:
    """The machine to build for. What is left out is this machine's."""

    platform: str | None = None
    """A wheel platform tag, such as `win_amd64`. `linux_aarch64` stands for any glibc."""
    python: str | None = None
    """A CPython version, such as `3.12`, or `3.14t` for a free-threaded build."""

    SETTINGS: ClassVar = ("platform", "python-version")

    @classmethod
    def of(cls, settings: Settings) -> "Target":
        """Return the target that a build's config settings name."""
        return cls(*map((settings or {}).get, cls.SETTINGS))

    def __post_init__(self) -> None:
        if self.python and not re.fullmatch(r"3\.(1[1-9]|[2-9]\d)t?", self.python):
            raise BuildError(
                f"python-version must be 3.11 or later, such as 3.12, not {self.python!r}."
            )
        if self.platform and not _PLATFORM.fullmatch(self.platform):
            raise BuildError(
                "platform must be a wheel tag such as win_amd64, win_arm64, linux_x86_64, "
                f"linux_aarch64 or macosx_14_0_arm64, not {self.platform!r}."
            )

    def __str__(self) -> str:
        python = self.python or sysconfig.get_python_version()
        return f"Python {python} on {self.platform or sysconfig.get_platform()}"

    def accepts(self, wheel_tags: str) -> bool:
        """Say whether a wheel with these tags, such as `py3-none-win_amd64`, installs there."""
        return any(
            self._runs(tag.interpreter, tag.abi) and self._loads(tag.platform)
            for tag in tags.parse_tag(wheel_tags)
        )

    def _runs(self, interpreter: str, abi: str) -> bool:
        if (interpreter, abi) == ("py3", "none"):
            return True
        if self.python:
            return abi == "cp" + self.python.replace(".", "")
        return any((tag.interpreter, tag.abi) == (interpreter, abi) for tag in tags.sys_tags())

    def _loads(self, platform: str) -> bool:
        if not self.platform:
            return platform in tags.platform_tags()
        has, needs = _glibc(self.platform), _glibc(platform)
        if has and needs:
            return has[0] == needs[0] and has[1] >= needs[1]
        return platform == self.platform


def _glibc(platform: str) -> tuple[str, float] | None:
    """Return the architecture and the glibc minor version that a Linux platform tag names."""
    if match := re.fullmatch(r"(?:linux|manylinux_2_(\d+))_(\w+)", platform):
        return match[2], float(match[1] or "inf")
    return None


@dataclass(frozen=True)
class Donor:
    """A release of a vendor's distribution, with each of its wheels pinned."""

    name: str
    version: str
    platforms: str
    """Where it runs, in words."""
    sha256: Mapping[str, str]
    """Each wheel's digest, by the tags in its file name."""

    def tags_for(self, target: Target) -> str | None:
        """Return the tags of the wheel that suits the target, if there is one."""
        return next(filter(target.accepts, self.sha256), None)

    def fetch(self, wheel_tags: str) -> Path:
        """Return the path of the wheel with these tags, downloading it unless it is cached."""
        name = f"{self.name.replace('-', '_')}-{self.version}-{wheel_tags}.whl"
        cached = cache_folder() / name
        if cached.exists() and _digest(cached) == self.sha256[wheel_tags]:
            return cached
        cached.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cached.parent) as scratch:
            wheel = self._download(wheel_tags, Path(scratch))
            if (found := _digest(wheel)) != self.sha256[wheel_tags]:
                raise BuildError(
                    f"{wheel.name} is not the file that UORT pins: its SHA-256 is {found}, "
                    f"not {self.sha256[wheel_tags]}. Check the package index that served it."
                )
            wheel.replace(cached)
        return cached

    def _download(self, wheel_tags: str, folder: Path) -> Path:
        requirement = f"{self.name}=={self.version}"
        command = [
            *(sys.executable, "-P", "-m", "pip", "download", requirement, f"--dest={folder}"),
            *("--no-deps", "--only-binary=:all:", "--no-cache-dir", "--no-input"),
            *_tag_options(wheel_tags),
        ]
        variables = {**os.environ, **_pip_variables()}
        if subprocess.run(command, cwd=_invocation_folder(), env=variables).returncode:
            raise BuildError(
                f"Could not download {requirement} ({wheel_tags}), whose files this wheel carries. "
                "A build sees your installer's configuration and environment, not its command "
                "line: set PIP_INDEX_URL or PIP_FIND_LINKS to where that wheel is."
            )
        return next(folder.glob("*.whl"))


def cache_folder() -> Path:
    """Return where donors are kept between builds."""
    chosen = os.environ.get("UORT_BUILD_CACHE_DIR")
    if chosen:
        return _invocation_folder() / chosen / "donors"
    return platformdirs.user_cache_path("uort-build", appauthor=False) / "donors"


def _invocation_folder() -> Path:
    """Where the user ran the installer, which relative paths in their settings start from."""
    folder = Path(os.environ.get("PWD", ""))
    return folder if folder.is_absolute() and folder.is_dir() else Path.cwd()


def _pip_variables() -> dict[str, str]:
    """Give pip uv's sources if uv is the installer. A command line would show their passwords."""
    # The donor is not installed, so a constraint on its name is not about it.
    variables = {"PIP_CONSTRAINT": os.devnull}
    if "UV" not in os.environ:
        return variables
    uv = uv_settings.read(_invocation_folder())
    if uv.index_url:
        variables["PIP_INDEX_URL"] = uv.index_url
    if uv.no_index:
        variables["PIP_NO_INDEX"] = "1"
    lists = {"PIP_EXTRA_INDEX_URL": uv.extra_index_urls, "PIP_FIND_LINKS": uv.find_links}
    for name, urls in lists.items():
        if urls:
            variables[name] = " ".join([*urls, os.environ.get(name, "")])
    return variables


def _tag_options(wheel_tags: str) -> Iterable[str]:
    interpreter, abi, platforms = wheel_tags.split("-")
    if interpreter.startswith("cp"):
        yield from ("--implementation=cp", f"--python-version={interpreter[2:]}", f"--abi={abi}")
    yield from (f"--platform={platform}" for platform in platforms.split("."))


def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
