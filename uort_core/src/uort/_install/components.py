"""Reads Python packages (distributions) and their files, whether installed or still in wheels."""

import base64
import csv
import functools
import hashlib
import json
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import PackageMetadata, PathDistribution
from pathlib import Path
from typing import IO, NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from uort._errors import UortError, UsageError
from uort._packs import catalog, distributions
from uort._packs.catalog import CORE

_CHUNK = 1 << 20
_WHEEL_DATA = re.compile(r"[^/]+\.data/(?:(?:purelib|platlib)/(.+)|.+)")
_INSTALLERS_OWN = re.compile(
    r"[^/]+\.dist-info/(INSTALLER|REQUESTED|direct_url\.json|uv_\w+\.json)"
)

_NOT_CARRIED = {"flatbuffers", "numpy", "pefile", "pyelftools", "rich"}
"""The core's dependencies that the application brings, or that running a model does not need."""


class Digest(NamedTuple):
    """A file's SHA-256 and size."""

    sha256: str
    size: int

    @classmethod
    def of(cls, path: Path) -> "Digest":
        """Hash a file. Other threads run meanwhile."""
        with path.open("rb", buffering=0) as file:
            return cls(hashlib.file_digest(file, "sha256").hexdigest(), file.tell())


@dataclass(frozen=True)
class File:
    """One of a distribution's files."""

    name: str
    """Its path from `site-packages`, with forward slashes."""
    digest: Digest
    """What the distribution's RECORD says that it holds."""
    open: Callable[[], IO[bytes]]
    origin: str = ""
    """Where it is read from, for messages."""

    def chunks(self) -> Iterator[bytes]:
        """Yield the file's contents. Raises UortError, by the end, if they have changed."""
        sha256, fix = hashlib.sha256(), "run `uort verify`, which names all that is damaged"
        try:
            with self.open() as file:
                while chunk := file.read(_CHUNK):
                    sha256.update(chunk)
                    yield chunk
        except (FileNotFoundError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise UortError(f"{self.origin} is missing or damaged", fix) from error
        if sha256.hexdigest() != self.digest.sha256:
            raise UortError(f"{self.origin} differs from the file that its package installed", fix)


class Component(distributions.Distribution):
    """One distribution, with its metadata and its files."""

    @classmethod
    def from_wheel(cls, wheel: zipfile.ZipFile) -> "Component":
        """Read the distribution in an open wheel."""
        for name in wheel.namelist():
            if re.fullmatch(r"[^/]+\.dist-info/METADATA", name):
                return cls(zipfile.Path(wheel, name.removesuffix("METADATA")))
        raise UortError(f"{wheel.filename} is not a wheel: it has no METADATA")

    @functools.cached_property
    def metadata(self) -> PackageMetadata:
        """Its metadata. It is read late, so an unrelated package costs no time and no error."""
        return PathDistribution(self.info).metadata

    @property
    def is_pack(self) -> bool:
        """Whether it is a pack, or a vendor's plugin wheel that UORT adopts as one."""
        return self.is_plugin or bool(self.declared_packs())

    @property
    def pin(self) -> Requirement:
        """The requirement that only this release meets."""
        return Requirement(f"{self.name}=={self.version}")

    @property
    def editable(self) -> bool:
        """Whether its files are in a source tree, and so not in its RECORD."""
        return bool(re.search(r'"editable":\s*true', self.read("direct_url.json")))

    @property
    def records_exactly(self) -> bool:
        """Whether pip or a tool like it installed it. Others patch files, and keep the RECORD."""
        return self.read("INSTALLER").lower().startswith(("pip", "uv", "poetry", "pdm"))

    def requirements(self) -> list[Requirement]:
        """List everything that it requires, on any platform and with any extra."""
        return [Requirement(line) for line in self.metadata.get_all("Requires-Dist") or ()]

    def requires(self, extra: str = "", markers: Mapping[str, str] = {}) -> list[Requirement]:
        """List what it requires with this extra, here or where markers have these values."""
        values = {**markers, "extra": extra}
        found = [r for r in self.requirements() if not r.marker or r.marker.evaluate(values)]
        for requirement in found:
            requirement.marker = None
        return found

    def rows(self) -> list[list[str]]:
        """List the rows of its RECORD. Paths are from `site-packages`, with forward slashes."""
        return list(filter(None, csv.reader(self.read("RECORD").replace("\\", "/").splitlines())))

    def fingerprint(self) -> str:
        """Return a digest of its wheel's files, which is the same whoever installed it."""
        metadata = f"{self.info.name}/"
        files = sorted(item for item in self.recorded().items() if not item[0].startswith(metadata))
        return hashlib.sha256(json.dumps(files).encode()).hexdigest()

    def recorded(self) -> dict[str, Digest]:
        """Return each file's recorded digest by name, or nothing if the RECORD is damaged."""
        try:
            return {file.name: file.digest for file in self.files()}
        except UortError:
            return {}

    def changed(self, names: Iterable[str]) -> str | None:
        """Return the first of these recorded files that is missing, or not as it was installed."""
        recorded, exact = self.recorded(), self.records_exactly
        for name in sorted(names, key=lambda name: recorded[name].size):
            path = self.site / name
            if not path.is_file() or (exact and Digest.of(path) != recorded[name]):
                return name
        return None

    def files(self) -> Iterator[File]:
        """Yield the files that its wheel puts in `site-packages`, RECORD and scripts aside."""
        try:
            for recorded, checksum, size in self.rows():
                data = _WHEEL_DATA.fullmatch(recorded)
                name = (data[1] or "") if data else recorded
                algorithm, _, encoded = checksum.partition("=")
                if algorithm == "sha256" and stays_inside(name) and _from_wheel(name):
                    digest = Digest(base64.urlsafe_b64decode(f"{encoded}==").hex(), int(size))
                    yield File(name, digest, self._opener(recorded), str(self.site / recorded))
        except (ValueError, csv.Error) as error:
            reason = f"the RECORD of {self.name} is damaged: {error}"
            raise UortError(reason, f"reinstall {self.name}") from error

    def _opener(self, name: str) -> Callable[[], IO[bytes]]:
        info = self.info
        if isinstance(info, zipfile.Path):
            return lambda: info.root.open(name)
        return lambda: (info.parent / name).open("rb")


class Inventory(Mapping[str, Component]):
    """The distributions of an environment or a wheelhouse, by canonical name."""

    def __init__(self, found: Iterable[Component], markers: Mapping[str, str] = {}) -> None:
        self._markers = markers
        self._found: dict[str, Component] = {}
        for component in found:
            self._found.setdefault(component.name, component)
        self.absent: dict[str, str] = {}
        """The requirements that `needed_by` did not find, and who has each."""

    @classmethod
    def installed(cls, folders: Iterable[Path] | None = None) -> "Inventory":
        """Read these folders, or `sys.path`. The first copy of a package wins, as on import."""
        infos = (found.info for found in distributions.installed(folders))
        return cls(Component(info) for info in infos if (info / "METADATA").is_file())

    def __getitem__(self, name: str) -> Component:
        return self._found[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._found)

    def __len__(self) -> int:
        return len(self._found)

    def packs(self) -> list[Component]:
        """List the packs, including vendors' plugin wheels."""
        return [component for component in self.values() if component.is_pack]

    def stand_ins(self, packs: Iterable[Component] | None = None) -> list[Component]:
        """List the placeholders: all of them, or those whose job these packs do."""
        found = [component for component in self.values() if component.is_stand_in]
        names = {pack.name for pack in packs or ()}
        return [c for c in found if packs is None or names & {r.name for r in c.requires()}]

    def choose(self, names: Sequence[str] | None) -> list[Component]:
        """Find packs by their distribution, pack or provider names. None stands for all."""
        if names is None:
            return self.packs()
        known = {pack.name: pack for pack in self.packs()}
        short = {re.sub("^(uort-pack|onnxruntime(-ep)?)-", "", name): name for name in known}
        chosen = []
        for given in names:
            name, entry = distributions.canonical(given.strip()), catalog.find(given)
            name = short.get(name) or (entry.distribution if entry else name)
            if name in known:
                chosen.append(known[name])
            elif name not in ("none", "cpu"):
                fix = f"choose from: {', '.join([*sorted(short), 'none'])}"
                raise UsageError(f"the pack {given!r} is not there", fix)
        return chosen

    def needed_by(self, roots: Iterable[Component], without: Iterable[str] = ()) -> list[Component]:
        """Return the roots and all that they need in order to run a model, numpy aside."""
        skipped = {"numpy", *without}
        queue = [(root, extra) for root in roots for extra in self._extras_at_hand(root)]
        for component, extra in queue:
            for needed in self._requires(component, extra):
                name = canonicalize_name(needed.name)
                if name in skipped or (component.name == CORE and name in _NOT_CARRIED):
                    continue
                if name not in self:
                    self.absent[name] = component.name
                    continue
                wanted = [(self[name], extra) for extra in ("", *sorted(needed.extras))]
                queue += [item for item in wanted if item not in queue]
        return list(dict.fromkeys(component for component, _ in queue))

    def _extras_at_hand(self, root: Component) -> Iterator[str]:
        """Yield "" for no extra, and each of a pack's extras whose libraries are all there."""
        yield ""
        extras = root.metadata.get_all("Provides-Extra") if root.own and root.is_pack else ()
        for extra in extras or ():
            if all(canonicalize_name(r.name) in self for r in self._requires(root, extra)):
                yield extra

    def _requires(self, component: Component, extra: str) -> list[Requirement]:
        if component.is_build:
            return []  # Only its model tools import anything but numpy.
        return component.requires(extra, self._markers)


def stays_inside(name: str) -> bool:
    """Say whether a relative path names something within its folder, on every system."""
    # Windows drops a name's trailing dots and spaces, so `.. ` climbs too.
    return not re.search(r"[\\:\0]", name) and all(part.strip(". ") for part in name.split("/"))


def _from_wheel(name: str) -> bool:
    return "__pycache__" not in name.split("/") and not _INSTALLERS_OWN.fullmatch(name)
