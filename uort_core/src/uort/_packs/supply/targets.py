"""Describes the platform and Python that something is made for, in each tool's own terms."""

import functools
import platform as host
import re
import sys
import sysconfig
from dataclasses import dataclass

from packaging import tags
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from uort._errors import UsageError
from uort._packs.supply import hardware

_OLDEST_PYTHON = 11
_OLDEST_GLIBC = 28
_NEWEST_GLIBC = 40
_OLD_MANYLINUX = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}

_SHORTHANDS = {
    "linux_x86_64": f"manylinux_2_{_OLDEST_GLIBC}_x86_64",
    "linux_aarch64": f"manylinux_2_{_OLDEST_GLIBC}_aarch64",
    "macosx_arm64": "macosx_14_0_arm64",
}
_PLATFORM = re.compile(
    r"win_(amd64|arm64)|manylinux_2_(\d+)_(x86_64|aarch64)|macosx_(\d+)_\d+_(x86_64|arm64)"
)


@dataclass(frozen=True)
class Target:
    """A wheel's platform tag, such as `win_amd64`, and a CPython version, such as `3.12`."""

    platform: str
    python: str

    @classmethod
    def parse(cls, platform: str | None = None, python: str | None = None) -> "Target":
        """Parse the target that a user named. What they left out comes from this interpreter."""
        name = re.sub(r"[-.]", "_", (platform or _this_platform()).strip().lower())
        name = _SHORTHANDS.get(name, name)
        found = _PLATFORM.fullmatch(name)
        if not found or (found[2] and int(found[2]) < _OLDEST_GLIBC):
            choices = ", ".join(["win_amd64", "win_arm64", *_SHORTHANDS])
            fix = f"use {choices}, or a tag from manylinux_2_{_OLDEST_GLIBC}_x86_64 on"
            raise UsageError(f"UORT has no wheels for the platform {platform or name!r}", fix)
        python = python or f"3.{sys.version_info.minor}"
        version = re.fullmatch(r"3\.?(\d{1,2})(\.\d+)?", python.strip())
        if not version or int(version[1]) < _OLDEST_PYTHON:
            fix = f"name 3.{_OLDEST_PYTHON} or later, as in `--python-version 3.12`"
            raise UsageError(f"UORT does not run on Python {python!r}", fix)
        return cls(name, f"3.{int(version[1])}")

    def __str__(self) -> str:
        return f"Python {self.python} on {self.platform}"

    @property
    def windows(self) -> bool:
        """Whether the target runs Windows."""
        return self._system == "win"

    @property
    def machine(self) -> str:
        """Its processor: `x86_64` or `aarch64`."""
        return "aarch64" if self.platform.endswith(("arm64", "aarch64")) else "x86_64"

    @property
    def catalog_name(self) -> str:
        """Its system and processor, as the catalog names them."""
        system = {"win": "windows", "manylinux": "linux", "macosx": "macos"}[self._system]
        return f"{system}-{self.machine}"

    def is_this_python(self) -> bool:
        """Say whether it has this interpreter's system, processor and version."""
        this = hardware.this_platform(), f"3.{sys.version_info.minor}"
        return (self.catalog_name, self.python) == this

    def build_settings(self) -> list[str]:
        """Return the settings that tell a pack's build backend the target."""
        return [f"platform={self.platform}", f"python-version={self.python}"]

    def markers(self) -> dict[str, str]:
        """Return the values that environment markers have on the target."""
        arm = self.machine == "aarch64"
        os_name, sys_platform, system, machine = {
            "win": ("nt", "win32", "Windows", "ARM64" if arm else "AMD64"),
            "manylinux": ("posix", "linux", "Linux", self.machine),
            "macosx": ("posix", "darwin", "Darwin", "arm64" if arm else "x86_64"),
        }[self._system]
        return {
            "os_name": os_name,
            "sys_platform": sys_platform,
            "platform_system": system,
            "platform_machine": machine,
            "python_version": self.python,
            "python_full_version": f"{self.python}.0",
        }

    def rank(self, wheel: str) -> int | None:
        """Rank a wheel's file name for the target: lower is better, and None is unusable."""
        try:
            offered = parse_wheel_filename(wheel)[3]
        except InvalidWheelFilename:
            return None
        return min((self._tags[tag] for tag in offered if tag in self._tags), default=None)

    def uv_options(self) -> list[str]:
        """Return the options that tell `uv pip compile` the target."""
        system = {"win": "pc-windows-msvc", "macosx": "apple-darwin"}.get(self._system)
        system = system or f"manylinux_2_{self._glibc if self._glibc > 30 else _OLDEST_GLIBC}"
        return [f"--python-platform={self.machine}-{system}", f"--python-version={self.python}"]

    def uv_variables(self) -> dict[str, str]:
        """Return what `uv pip compile` takes only from environment variables."""
        if self._system != "macosx":
            return {}
        return {"MACOSX_DEPLOYMENT_TARGET": ".".join(self.platform.split("_")[1:3])}

    def pip_options(self) -> list[str]:
        """Return the options that tell `pip download` the target."""
        platforms = [f"--platform={platform}" for platform in self._platforms()]
        return [*platforms, f"--python-version={self.python}", "--implementation=cp"]

    @property
    def _system(self) -> str:
        return self.platform.partition("_")[0]

    @property
    def _glibc(self) -> int:
        return min(int(self.platform.split("_")[2]), _NEWEST_GLIBC)

    def _platforms(self) -> list[str]:
        if self.windows:
            return [self.platform]
        if self._system == "macosx":
            _, major, minor, machine = self.platform.split("_", 3)
            return list(tags.mac_platforms((int(major), int(minor)), machine))
        names: list[str] = []
        for glibc in range(self._glibc, 4, -1):
            names += filter(None, [f"manylinux_2_{glibc}", _OLD_MANYLINUX.get(glibc)])
        return [f"{name}_{self.machine}" for name in (*names, "linux")]

    @functools.cached_property
    def _tags(self) -> dict[tags.Tag, int]:
        version = (3, int(self.python.partition(".")[2]))
        cpython = f"cp3{version[1]}"
        ordered = [
            *tags.cpython_tags(version, [cpython], self._platforms()),
            *tags.compatible_tags(version, cpython, self._platforms()),
        ]
        return {tag: rank for rank, tag in enumerate(ordered)}


def _this_platform() -> str:
    """Name this platform. Linux gets the oldest supported glibc, to suit other machines."""
    if host.system() == "Darwin":
        return f"macosx_{host.mac_ver()[0].partition('.')[0]}_0_{host.machine()}"
    return sysconfig.get_platform()
