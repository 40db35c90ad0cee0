"""Builds a wheelhouse: a folder of wheels from which UORT installs with no network."""

import contextlib
import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from uort._errors import UortError, UsageError
from uort._install.components import Component, Digest, Inventory
from uort._install.tools import Tools
from uort._install.workspace import workspace
from uort._packs.catalog import REPLACED_BUILDS
from uort._packs.distributions import is_own
from uort._packs.supply.settings import Sources, local_path
from uort._packs.supply.targets import Target
from uort._shipping import manifest, own_wheels, verify
from uort._shipping.downloads import Fetcher
from uort._shipping.manifest import Manifest
from uort._shipping.progress import Progress
from uort._shipping.resolution import Resolver, Wheel

LOCK = "requirements.txt"
EVERYTHING = "uort-all"

_LOCK_HEADER = "# uort lock file, format"
_LOCK_FORMAT = 1
_WHEEL = re.compile(r"[\w.]+-[\w.+!]+-[\w.-]+\.whl")


class WheelhouseSummary(NamedTuple):
    """A finished wheelhouse, and what this run changed in it."""

    manifest: Manifest
    added: list[str]
    removed: list[str]


def build(
    folder: Path,
    requirements: Sequence[str] = (),
    *,
    platform: str | None = None,
    python: str | None = None,
    sources: Sources = Sources(),  # noqa: B008
    upgrade: bool = False,
    progress: Progress = Progress(),  # noqa: B008
) -> WheelhouseSummary:
    """Gather the requirements' wheels in `folder`, along with those that it was made for before."""
    folder = folder.absolute()
    asked = _by_name(requirements)
    before = _previous(folder)
    target = _target(folder, before, platform, python)
    tools = Tools(progress.step)
    sources = sources.with_settings()
    installed = Inventory.installed()
    wanted = _by_name(before.requested if before else ()) | asked
    wanted = wanted or _by_name(_default(sources, installed, target))
    with workspace(folder) as scratch:
        listed = _listed(before)
        intact = _intact(folder, listed)
        kept = [folder / name for name in intact]
        at_hand = [*sources.wheels(), *kept]
        own = own_wheels.gather(wanted, at_hand, installed, target, scratch, progress)
        progress.step(f"Resolving {' '.join(wanted.values())} for {target}")

        def resolve(own: dict[str, list[Path]]) -> list[Wheel]:
            resolver = Resolver(
                tools.uv, target, own, [] if upgrade else kept, () if upgrade else listed, scratch
            )
            if kept and not upgrade:  # A wheelhouse that lacks nothing needs no network.
                with contextlib.suppress(UortError):
                    offline = dataclasses.replace(sources, no_index=True)
                    return resolver.resolve(list(wanted.values()), offline)
            return resolver.resolve(list(wanted.values()), sources)

        try:
            wheels = resolve(own)
        except UortError:
            if all(map(is_own, wanted)):  # Only others' packages lead to a build of onnxruntime.
                raise
            wheels = []
        # Placeholders come only where they may matter, since packing up an installed pack is slow.
        if not wheels or any(wheel.name in REPLACED_BUILDS for wheel in wheels):
            found = own, wanted, at_hand, installed, target, scratch, progress
            wheels = resolve(own_wheels.with_stand_ins(*found))

        files = _already_there(folder, wheels, intact, progress)
        missing = [wheel for wheel in wheels if wheel.file not in files]
        progress.expect(sum(map(_size, missing)))
        fetcher = Fetcher(folder, scratch, progress)
        for wheel in missing:
            if local_path(wheel.location):
                fetcher.copy(wheel)
        if remote := [wheel for wheel in missing if not local_path(wheel.location)]:
            fetcher.download(remote, tools.pip, target, sources)
        files |= fetcher.added

        (scratch / LOCK).write_bytes(_lock(wheels, files, target).encode())
        record = Manifest(
            kind="wheelhouse",
            platform=target.platform,
            python=target.python,
            requested=tuple(wanted.values()),
            files={**files, LOCK: Digest.of(scratch / LOCK)},
        )
        record.write(scratch)
        for name in (LOCK, manifest.NAME):
            (scratch / name).replace(folder / name)
    # Only wheels that an earlier run put here are removed, and none from a folder that is a source.
    superseded = sorted(listed.keys() - files.keys() - _names_in(folder, sources.wheels()))
    for name in superseded:
        (folder / name).unlink(missing_ok=True)
    return WheelhouseSummary(record, sorted(fetcher.added), superseded)


def _by_name(requirements: Iterable[str]) -> dict[str, str]:
    named: dict[str, Requirement] = {}
    for text in requirements:
        fix = "name a distribution, as in `uort-core` or `numpy<2.3`; folders go in --find-links"
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            raise UsageError(f"{text!r} is not a requirement", fix) from None
        if requirement.url or text.endswith(".whl"):
            raise UsageError(f"{text!r} is a file or a URL, and a package's name is needed", fix)
        first = named.setdefault(canonicalize_name(requirement.name), requirement)
        first.extras |= requirement.extras
        first.specifier &= requirement.specifier
    return {name: str(requirement) for name, requirement in named.items()}


def _default(sources: Sources, installed: Mapping[str, Component], target: Target) -> list[str]:
    """`uort-all`, unless all there is to go on is an installation that lacks it."""
    at_hand = {own_wheels.project(wheel.name) for wheel in sources.wheels()}
    own = [c for c in installed.values() if c.own and own_wheels.can_repack(c, target)]
    if EVERYTHING in at_hand or sources.own_from_index or not own:
        return [EVERYTHING]
    return [component.name for component in own]


def _previous(folder: Path) -> Manifest | None:
    if (folder / LOCK).exists():
        with (folder / LOCK).open("rb") as file:
            start = file.read(100).replace(b"\0", b"")
        if _LOCK_HEADER.encode() not in start and not (folder / manifest.NAME).exists():
            raise UsageError(
                f"{folder / LOCK} exists, and UORT did not write it", "use another folder"
            )
    if not (folder / manifest.NAME).exists():
        return None
    record = Manifest.read(folder)
    if record.kind != "wheelhouse":
        raise UsageError(f"{folder} is a {record.kind}", "use another folder")
    return record


def _target(
    folder: Path, before: Manifest | None, platform: str | None, python: str | None
) -> Target:
    target = Target.parse(platform, python)
    if before and (held := Target(before.platform, before.python)) != target:
        options = f"--platform {held.platform} --python-version {held.python}"
        reason = f"{folder} holds wheels for {held}, not for {target}"
        raise UsageError(reason, f"use another folder, or add to this one with `{options}`")
    return target


def _listed(before: Manifest | None) -> dict[str, Digest]:
    """Return the wheels from earlier runs."""
    files = before.files if before else {}
    return {name: files[name] for name in files if _WHEEL.fullmatch(name)}


def _intact(folder: Path, wheels: Mapping[str, Digest]) -> dict[str, Digest]:
    damaged = {problem.path for problem in verify.compare(folder, wheels)} if wheels else set()
    return {name: digest for name, digest in wheels.items() if name not in damaged}


def _already_there(
    folder: Path, wheels: Iterable[Wheel], intact: Mapping[str, Digest], progress: Progress
) -> dict[str, Digest]:
    """Return the wheels that need no fetching, including those that an interrupted run finished."""
    present = {}
    for wheel in wheels:
        path, source = folder / wheel.file, local_path(wheel.location)
        if path.is_symlink() or not path.is_file():
            continue
        digest = intact.get(wheel.file) or Digest.of(path)
        if source:
            same = source.samefile(path) or Digest.of(source) == digest
        else:
            same = wheel.sha256 == digest.sha256 or (not wheel.sha256 and wheel.file in intact)
        if same:
            present[wheel.file] = digest
            progress.finish(wheel.file, digest.size, "kept")
    return present


def _size(wheel: Wheel) -> int:
    path = local_path(wheel.location)
    return path.stat().st_size if path else wheel.size or 0


def _names_in(folder: Path, wheels: Iterable[Path]) -> set[str]:
    return {wheel.name for wheel in wheels if wheel.parent.samefile(folder)}


def _lock(wheels: Iterable[Wheel], files: Mapping[str, Digest], target: Target) -> str:
    lines = [
        f"{_LOCK_HEADER} {_LOCK_FORMAT}, for {target}. In this folder:",
        f"#     python -m pip install --no-index --find-links . --require-hashes -r {LOCK}",
        *(f"{w.name}=={w.version} --hash=sha256:{files[w.file].sha256}" for w in wheels),
    ]
    return "\n".join(lines) + "\n"
