"""Writes a bundle: ONNX Runtime, UORT and its packs as one folder that needs only numpy."""

import contextlib
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from uort._errors import UortError, UsageError
from uort._install.components import Component, File, Inventory
from uort._install.workspace import workspace
from uort._packs.catalog import CORE, RUNTIME
from uort._packs.supply.targets import Target
from uort._shipping import folders, layout, licences, manifest, msvc, verify
from uort._shipping.manifest import Manifest
from uort._shipping.progress import Progress

_MSVC = "msvc-runtime"


class BundleSummary(NamedTuple):
    """A finished bundle: where it is, its files, and its components' licences."""

    folder: Path
    manifest: Manifest
    components: list[licences.LicenceRow]


def build(
    parent: Path,
    packs: Sequence[str] | None = None,
    *,
    wheelhouse: Path | None = None,
    msvc_runtime: Path | None = None,
    progress: Progress = Progress(),  # noqa: B008
) -> BundleSummary:
    """Write `parent/onnxruntime` from a wheelhouse, or else from this environment.

    `packs` defaults to all that are there. A `parent` named `onnxruntime` is itself the bundle.
    """
    parent = parent.absolute()
    folder = parent if parent.name == RUNTIME else parent / RUNTIME
    with _source(wheelhouse) as (inventory, target):
        chosen = inventory.choose(packs)
        plan = layout.Layout(inventory, [*chosen, *inventory.stand_ins(chosen)], target)
        contents = plan.files()
        entries = [licences.row(component) for component in plan.components]
        if msvc_runtime:
            libraries = msvc.libraries(msvc_runtime, target)
            contents[_MSVC] = layout.beside_binaries(_all(contents.values()), libraries)
            entries.append(licences.LicenceRow(_MSVC, "14", "Visual Studio licence", licences.MSVC))
        contents[CORE].append(
            layout.generated(licences.SUMMARY, licences.summary(entries).encode())
        )
        record = Manifest(
            kind="bundle",
            platform=target.platform,
            python=target.python,
            requested=tuple(sorted(c.name for c in plan.components if c.is_pack)),
            files={file.name: file.digest for file in _all(contents.values())},
        )
        with workspace(folder.parent) as scratch:
            folders.replace(folder, contents, record, scratch, progress)
    return BundleSummary(folder, record, entries)


@contextlib.contextmanager
def _source(wheelhouse: Path | None) -> Iterator[tuple[Inventory, Target]]:
    with contextlib.ExitStack() as opened:
        if wheelhouse is None:
            target = Target.parse()
            inventory = Inventory.installed()
        else:
            record = _wheelhouse(wheelhouse)
            target = Target.parse(record.platform, record.python)
            wheels = (wheelhouse / name for name in record.files if name.endswith(".whl"))
            found = [_open(wheel, opened) for wheel in wheels]
            inventory = Inventory(found, target.markers())
        if CORE not in inventory:
            raise UsageError(f"{wheelhouse or 'this environment'} has no {CORE}", f"add {CORE}")
        yield inventory, target


def _wheelhouse(folder: Path) -> Manifest:
    fix = "name a folder that `uort wheelhouse` made"
    if not (folder / manifest.NAME).is_file():
        raise UsageError(f"{folder} is not a wheelhouse: it has no {manifest.NAME}", fix)
    record = Manifest.read(folder)
    if record.kind != "wheelhouse":
        raise UsageError(f"{folder} is a {record.kind}", fix)
    for problem in verify.compare(folder, record.files):
        if problem.state != "extra" and problem.path.endswith(".whl"):
            reason = f"{folder / problem.path} is {problem.state} since the wheelhouse was made"
            raise UortError(reason, "copy it again, or rerun `uort wheelhouse`")
    return record


def _open(wheel: Path, opened: contextlib.ExitStack) -> Component:
    try:
        return Component.from_wheel(opened.enter_context(zipfile.ZipFile(wheel)))
    except zipfile.BadZipFile as error:
        raise UortError(f"{wheel} is damaged: {error}", "rerun `uort wheelhouse`") from error


def _all(groups: Iterable[list[File]]) -> list[File]:
    return [file for files in groups for file in files]
