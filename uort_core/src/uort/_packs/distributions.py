"""Lists the installed distributions, by reading their `.dist-info` folders directly.

`importlib.metadata` takes some 35 ms to import, which every program's first session would pay.
"""

import contextlib
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import zipfile

ENTRY_POINT_GROUP = "uort.packs"
MANIFEST = "uort-manifest.json"
STAND_IN_LABEL = "+uort"


class Distribution:
    """A distribution, by its `.dist-info` folder on disk or inside a wheel."""

    def __init__(self, info: "Path | zipfile.Path") -> None:
        self.info = info
        name, _, version = info.name.rpartition(".")[0].partition("-")
        self.name, self.version = canonical(name), version.partition("-")[0]

    @property
    def site(self) -> Path:
        """The folder that an installed distribution is in, or else its wheel."""
        return Path(str(self.info)).parent

    @property
    def own(self) -> bool:
        """Whether it is one of UORT's."""
        return is_own(self.name)

    @property
    def is_build(self) -> bool:
        """Whether it is a build of the `onnxruntime` package, and so claims that folder."""
        record = self.read("RECORD") if self.name.startswith(("onnxruntime", "ort-")) else ""
        return bool(re.search(r"^onnxruntime[/\\]__init__\.py,", record, re.MULTILINE))

    @property
    def is_stand_in(self) -> bool:
        """Whether it is a placeholder, which only holds the name of a build of `onnxruntime`."""
        return self.version.endswith(STAND_IN_LABEL)

    @property
    def is_plugin(self) -> bool:
        """Whether it is a vendor's plugin wheel, which UORT adopts as a pack."""
        return bool(re.fullmatch(r"onnxruntime-(ep-.+|qnn)", self.name)) and not self.is_build

    def declared_packs(self) -> dict[str, str]:
        """Return its entry points for packs: `MODULE` or `MODULE:OBJECT` for each name."""
        group = self.read("entry_points.txt").partition(f"[{ENTRY_POINT_GROUP}]")[2]
        if not group:
            return {}
        lines = re.split(r"\n\s*\[", group)[0]
        return dict(re.findall(r"^\s*([^#=\s][^=\n]*?)\s*=\s*([\w.: ]*\w)", lines, re.MULTILINE))

    def read(self, name: str) -> str:
        """Read a file in the `.dist-info` folder. It is empty if the file is absent."""
        try:
            return (self.info / name).read_bytes().decode("utf-8-sig", "replace")
        except (OSError, KeyError):
            return ""


def installed(folders: Iterable[str | Path] | None = None) -> Iterator[Distribution]:
    """Yield the distributions in these folders, or on `sys.path`, in the order of imports."""
    for folder in sys.path if folders is None else folders:
        with contextlib.suppress(OSError):
            for name in sorted(os.listdir(folder)):
                # pip renames a folder to `~...` while it removes it.
                if name.endswith((".dist-info", ".egg-info")) and not name.startswith("~"):
                    yield Distribution(Path(folder, name))


def find(name: str) -> Distribution | None:
    """Return the installed distribution with this canonical name."""
    return next((found for found in installed() if found.name == name), None)


def packs() -> list[Distribution]:
    """List the packs and the vendors' plugin wheels. The first copy wins, as on import."""
    found: dict[str, Distribution] = {}
    for distribution in installed():
        if distribution.is_plugin or distribution.declared_packs():
            found.setdefault(distribution.name, distribution)
    return list(found.values())


def canonical(name: str) -> str:
    """Return a distribution's name as installers compare it."""
    return re.sub(r"[-_.]+", "-", name).lower()


def is_own(name: str) -> bool:
    """Say whether a canonical name is in UORT's family of distributions."""
    return name.partition("-")[0] == "uort"
