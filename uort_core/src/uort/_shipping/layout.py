"""Decides where each file goes in a bundle.

onnxruntime/
    __init__.py            boot.py
    stock/                 the stock `onnxruntime` package, unchanged
    _uort/                 the core, the packs, their libraries and their metadata
        _uort_vendor/      the core's dependencies
    licenses/, LICENSES.md
"""

import functools
import hashlib
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

from uort._errors import UortError
from uort._install import wheel_writer
from uort._install.components import Component, Digest, File, Inventory
from uort._packs import catalog, stock
from uort._packs.catalog import CORE, RUNTIME
from uort._packs.supply.targets import Target
from uort._shipping import licences, vendoring

PRIVATE = "_uort"
STOCK = "stock"

COMMAND_LINE = re.compile(
    r"uort\.pth|uort/(__main__\.py|(_cli|_shipping|testing)[/.].*)|.*/entry_points\.txt"
    r"|uort_runtime/README\.txt"
)
FOR_COMPILERS = re.compile(r"(.*/)?include/.*|.*\.(h|hpp|a|lib)")
_IN_RUNTIME = re.compile(rf"^({stock.OWN_FOLDER}/)?{RUNTIME}/")


class Layout:
    """Works out the contents of a bundle of these packs, and each file's name in it."""

    def __init__(self, inventory: Inventory, packs: Sequence[Component], target: Target) -> None:
        plain = inventory.get(RUNTIME)
        if plain and (not plain.is_build or stock.is_too_old(plain.version)):
            plain = None
        self._runtime = plain or inventory[CORE]
        """The distribution that the bundle's stock runtime comes from."""
        core = inventory.needed_by([inventory[CORE], self._runtime])
        for_packs = inventory.needed_by(packs, without=[CORE, RUNTIME])
        self.components = list(dict.fromkeys([*core, *for_packs]))
        _require_whole(inventory, self.components)
        self._target = target
        self._boots = [f for f in inventory[CORE].files() if f.name == "uort/_shipping/boot.py"]
        self._shared = {component.name for component in for_packs}
        self._vendored = {component.name for component in core} - {CORE, RUNTIME}
        self._private = {
            re.split(r"[/.]", file.name)[0]
            for name in self._vendored
            for file in inventory[name].files()
            if not file.name.startswith(inventory[name].info.name)
        }

    def files(self) -> dict[str, list[File]]:
        """Return each component's files. Raises UortError if two different ones share a name."""
        owners: dict[str, tuple[str, Digest]] = {}
        placed: dict[str, list[File]] = {}
        for component in self.components:
            placed[component.name] = []
            for file in (*self._place(component), *_notices(component)):
                owner, digest = owners.setdefault(file.name.lower(), (component.name, file.digest))
                if owner == component.name:
                    placed[owner].append(file)
                elif digest != file.digest:
                    name = file.name.removeprefix(f"{PRIVATE}/")
                    reason = f"{owner} and {component.name} both have the file {name}"
                    raise UortError(reason, "leave out a pack that needs one of them, with --packs")
        return placed

    def _place(self, component: Component) -> Iterator[File]:
        files = list(component.files())
        if component.name in self._vendored:
            code = (file for file in files if not file.name.startswith(component.info.name))
            for file in map(self._rewritten, code):
                yield _moved(file, f"{PRIVATE}/{vendoring.PACKAGE}/{file.name}")
            if component.name not in self._shared:  # A pack's library may import it unrenamed.
                return
        runtime = [file for file in files if _IN_RUNTIME.match(file.name)]
        files = [file for file in files if not _IN_RUNTIME.match(file.name)]
        if component is self._runtime:
            yield from self._stock(runtime)
        if component.name == RUNTIME:
            files = [file for file in files if file.name.startswith(component.info.name)]
        elif component.name == CORE:
            files = [self._rewritten(f) for f in files if not COMMAND_LINE.fullmatch(f.name)]
            yield generated(f"{PRIVATE}/{vendoring.PACKAGE}/__init__.py", b"")
        elif component.own:
            files = [f if f"/{RUNTIME}/" in f.name else self._rewritten(f) for f in files]
        else:  # Nothing loads these at run time, and vendors' licences seldom cover them.
            files = [file for file in files if not FOR_COMPILERS.fullmatch(file.name)]
        for file in (*files, _record(component, files)):
            yield _moved(file, f"{PRIVATE}/{file.name}")

    def _stock(self, runtime: list[File]) -> Iterator[File]:
        if not runtime:
            reason = f"{CORE} includes no ONNX Runtime for {self._target}"
            raise UortError(reason, f"install or add {RUNTIME}")
        version = self._runtime.version
        if self._runtime.name == CORE:  # Some libraries look the runtime up by its metadata.
            version = catalog.CORE_RUNTIME
            metadata = f"Metadata-Version: 2.1\nName: {RUNTIME}\nVersion: {version}\n"
            yield generated(f"{PRIVATE}/{RUNTIME}-{version}.dist-info/METADATA", metadata.encode())
        yield self._boot(version)
        for file in runtime:
            yield _moved(file, _IN_RUNTIME.sub(f"{STOCK}/", file.name))

    def _boot(self, version: str) -> File:
        target, system = self._target, self._target.markers()["sys_platform"]
        # It imports the core's private modules, so it must come from the core that is bundled.
        carried = b"".join(chunk for file in self._boots for chunk in file.chunks())
        boot = (carried or Path(__file__).with_name("boot.py").read_bytes()).decode()
        interpreter = f"Python {target.python} on {system} {target.machine}"
        return generated(
            "__init__.py",
            boot.replace("{interpreter}", interpreter).replace("{version}", version).encode(),
        )

    def _rewritten(self, file: File) -> File:
        if not file.name.endswith(".py"):
            return file
        content = b"".join(file.chunks())
        return generated(file.name, vendoring.rewrite(content, self._private))


def unpacked(components: Iterable[Component]) -> dict[str, list[File]]:
    """Lay out each component's files as an installer would, less those for compilers."""
    placed: dict[str, list[File]] = {}
    taken: set[str] = set()  # Vendors' wheels share a file or two, such as an empty `__init__.py`.
    for component in components:
        files = [file for file in component.files() if not FOR_COMPILERS.fullmatch(file.name)]
        whole = (*files, _record(component, files), *_notices(component))
        placed[component.name] = [file for file in whole if file.name not in taken]
        taken |= {file.name for file in whole}
    return placed


def generated(name: str, content: bytes) -> File:
    """Make a `File` from content in memory."""
    digest = Digest(hashlib.sha256(content).hexdigest(), len(content))
    return File(name, digest, functools.partial(io.BytesIO, content))


def beside_binaries(files: Iterable[File], libraries: Mapping[str, Path]) -> list[File]:
    """Return a copy of the libraries for each folder that holds Windows binaries.

    Windows looks beside the binary that it is loading, so this serves Python and C alike.
    """
    names = {file.name for file in files}
    folders = {PurePosixPath(name).parent for name in names if name.endswith((".dll", ".pyd"))}
    taken = {name.lower() for name in names}
    copies = []
    for name, path in libraries.items():
        library = generated(name, path.read_bytes())
        copies += [_moved(library, str(folder / name)) for folder in sorted(folders)]
    return [file for file in copies if file.name.lower() not in taken]


def _require_whole(inventory: Inventory, components: Iterable[Component]) -> None:
    for name, needer in inventory.absent.items():
        raise UortError(f"{needer} needs {name}, which is not there", f"install or add {name}")
    for component in components:
        if component.editable or not any(component.files()):
            reason = f"{component.name} has no record of its files, as in an editable install"
            raise UortError(reason, "install it from a wheel, or bundle from a --wheelhouse")


def _moved(file: File, name: str) -> File:
    return File(name, file.digest, file.open, file.origin)


def _notices(component: Component) -> Iterator[File]:
    files = [file for file in component.files() if licences.is_notice(file.name)]
    in_metadata_first = sorted(files, key=lambda f: not f.name.startswith(component.info.name))
    seen = set()
    for file in in_metadata_first:
        name = file.name.removeprefix(f"{component.info.name}/").removeprefix("licenses/")
        if file.digest not in seen and name not in seen:
            seen |= {file.digest, name}
            yield _moved(file, f"{licences.FOLDER}/{component.name}/{name}")


def _record(component: Component, files: Iterable[File]) -> File:
    rows = sorted(wheel_writer.record_row(file.name, *file.digest) for file in files)
    return generated(f"{component.info.name}/RECORD", wheel_writer.record_file(rows))
