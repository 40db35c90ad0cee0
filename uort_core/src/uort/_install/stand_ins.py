"""Makes placeholders (`StandIn`): empty packages that hold the name of a build of `onnxruntime`.

A placeholder satisfies whatever requires that build, so no installer brings the build back. It
requires the pack or the build that does the job instead.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from uort._install import wheel_writer
from uort._packs.catalog import RUNTIME, Entry
from uort._packs.distributions import STAND_IN_LABEL

# The builds' own extras. A pack always brings the libraries that the first two name.
_EXTRAS = {"cuda": (), "cudnn": (), "symbolic": ("sympy",), "quantization": ("ml_dtypes",)}


class StandIn(NamedTuple):
    """A placeholder: a distribution that has metadata and no files."""

    name: str
    version: str
    requires: tuple[str, ...] = ()

    @classmethod
    def for_pack(cls, build: str, entry: Entry, stock_version: str) -> "StandIn":
        """Make the placeholder for a build that a pack replaces.

        It has the version of the runtime in use: the pack's own, or else the stock one.
        """
        release = entry.runtime or stock_version.partition("+")[0]
        return cls(build, release + STAND_IN_LABEL, (entry.distribution,))

    @classmethod
    def for_stock(cls, build: str, version: str) -> "StandIn":
        """Make the placeholder that keeps installers from putting `onnxruntime` over a build."""
        return cls(RUNTIME, version.partition("+")[0] + STAND_IN_LABEL, (f"{build}=={version}",))

    @property
    def file(self) -> str:
        """The file name of its wheel."""
        return f"{self._stem}-py3-none-any.whl"

    def write(self, folder: Path) -> Path:
        """Write its wheel into a folder. The same placeholder always gives the same bytes."""
        metadata = "".join(f"{line}\n" for line in self._metadata()).encode()
        files = {f"{self._stem}.dist-info/METADATA": metadata}
        return wheel_writer.write(folder, self._stem, "py3-none-any", files)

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
