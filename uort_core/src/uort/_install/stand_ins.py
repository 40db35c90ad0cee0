"""Stand-ins: distributions that hold the name of a build of `onnxruntime`, and none of its files.

One satisfies whatever requires that build, and itself requires what does the build's job.
"""

import hashlib
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from uort._install.components import Digest, record_line
from uort._packs.catalog import RUNTIME, Entry
from uort._packs.distributions import STAND_IN_LABEL

# The builds' own extras. A pack always brings the libraries that the first two name.
_EXTRAS = {"cuda": (), "cudnn": (), "symbolic": ("sympy",), "quantization": ("ml_dtypes",)}


class StandIn(NamedTuple):
    """A distribution of metadata alone."""

    name: str
    version: str
    requires: tuple[str, ...] = ()

    @classmethod
    def for_pack(cls, build: str, entry: Entry, stock_version: str) -> "StandIn":
        """It has the version of the runtime that serves: the pack's own, or else the stock one."""
        release = entry.runtime or stock_version.partition("+")[0]
        stock = () if entry.runtime else (f"{RUNTIME}=={release}",)
        return cls(build, release + STAND_IN_LABEL, (entry.distribution, *stock))

    @classmethod
    def for_stock(cls, build: str, version: str) -> "StandIn":
        """Holds the name `onnxruntime`, so that no installer puts it over a build that is kept."""
        return cls(RUNTIME, version.partition("+")[0] + STAND_IN_LABEL, (f"{build}=={version}",))

    @property
    def file(self) -> str:
        """Its wheel's name."""
        return f"{self._stem}-py3-none-any.whl"

    def write(self, folder: Path) -> Path:
        """Make its wheel. The same stand-in always gives the same bytes."""
        info = f"{self._stem}.dist-info"
        files = {
            f"{info}/METADATA": _lines(self._metadata()),
            f"{info}/WHEEL": _lines(
                [
                    "Wheel-Version: 1.0",
                    "Generator: uort",
                    "Root-Is-Purelib: true",
                    "Tag: py3-none-any",
                ]
            ),
        }
        digests = {n: Digest(hashlib.sha256(b).hexdigest(), len(b)) for n, b in files.items()}
        rows = [",".join(record_line(name, digest)) for name, digest in digests.items()]
        files[f"{info}/RECORD"] = _lines([*rows, f"{info}/RECORD,,"])
        folder.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(folder / self.file, "w") as wheel:
            for name, content in files.items():
                member = zipfile.ZipInfo(name)
                member.create_system, member.external_attr = 3, 0o100644 << 16
                wheel.writestr(member, content)
        return folder / self.file

    @property
    def _stem(self) -> str:
        return f"{self.name.replace('-', '_')}-{self.version}"

    def _metadata(self) -> Iterable[str]:
        yield from ("Metadata-Version: 2.1", f"Name: {self.name}", f"Version: {self.version}")
        yield f"Summary: UORT's stand-in for {self.name}, which has none of its files"
        yield from (f"Requires-Dist: {requirement}" for requirement in self.requires)
        for extra, names in _EXTRAS.items():
            yield f"Provides-Extra: {extra}"
            yield from (f'Requires-Dist: {name}; extra == "{extra}"' for name in names)


def _lines(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()
