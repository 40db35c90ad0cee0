"""Checks a wheelhouse, a bundle or an installation against the SHA-256 of each of its files."""

import os
import stat
from collections.abc import Container, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from uort._errors import UsageError
from uort._install.components import Digest, Inventory
from uort._packs.catalog import CORE
from uort._shipping import manifest
from uort._shipping.manifest import Manifest

_THREADS = 8
_SITES = (".", "Lib/site-packages", "lib/python3*/site-packages")
_WINDOWS_JUNCTION = 0xA0000003


class Problem(NamedTuple):
    """A file that is not as recorded."""

    state: Literal["missing", "changed", "extra"]
    path: str
    detail: str = ""
    distribution: str | None = None
    """In an installation, the distribution that the file belongs to."""


@dataclass(frozen=True)
class Verification:
    """The result of `verify`: what was checked, and what is wrong with it."""

    kind: str
    path: Path
    files: int
    size: int
    problems: list[Problem]
    unchecked: tuple[str, ...] = ()
    """The installed distributions that have no record of their files, as editable ones do not."""


def verify(path: Path | None = None) -> Verification:
    """Check what is at `path`, or else the installation that this interpreter uses."""
    if path is None:
        return _installation(None)
    if path.name == manifest.NAME:
        path = path.parent
    if not path.is_dir():
        raise UsageError(f"{path} {'is not a folder' if path.exists() else 'does not exist'}")
    for folder in (path, path / "onnxruntime"):
        if (folder / manifest.NAME).exists():
            record = Manifest.read(folder)
            problems = compare(folder, record.files)
            return Verification(record.kind, folder, len(record.files), record.size, problems)
    for site in _SITES:
        if infos := sorted(path.glob(f"{site}/uort_core-*.dist-info")):
            return _installation([infos[0].parent])
    raise UsageError(
        f"{path} has neither {manifest.NAME} nor an installed uort-core",
        "name a wheelhouse, a bundle, or a virtual environment",
    )


def compare(folder: Path, expected: Mapping[str, Digest]) -> list[Problem]:
    """List the ways in which a folder differs from its manifest.

    Only what a walk of the folder finds is opened, and the walk follows no link. So whatever the
    manifest says, nothing outside the folder is read.
    """
    found = dict(walk(folder))
    problems = [Problem("extra", name) for name in strays(folder, expected)]
    problems += [Problem("missing", name) for name in expected.keys() - found.keys()]
    present = {name: digest for name, digest in expected.items() if name in found}
    odd = {name for name in present if not found[name]}
    problems += [Problem("changed", name, "it is not a plain file") for name in odd]
    problems += _check(folder, {name: present[name] for name in present.keys() - odd})
    return sorted(problems, key=lambda problem: problem.path)


def strays(folder: Path, expected: Container[str], prefix: str = "") -> list[str]:
    """List the files under `folder/prefix` that are not expected, by their paths from `folder`."""
    present = (prefix + name for name, _ in walk(folder / prefix))
    unlisted = (name for name in present if name not in expected and name != manifest.NAME)
    return sorted(name for name in unlisted if not _is_alias(folder, name, expected))


def _is_alias(folder: Path, name: str, expected: Container[str]) -> bool:
    """Whether it is a link such as `libx.so` to `libx.so.1.2`, as some plugins make on import."""
    link = folder / name
    if ".so" not in link.name or not link.is_symlink():
        return False
    target = os.readlink(link)
    suffix = target.removeprefix(link.name)
    return target.startswith(f"{link.name}.") and "/" not in suffix and name + suffix in expected


def walk(folder: Path) -> Iterator[tuple[str, bool]]:
    """Yield each path under a folder, less folders and bytecode, and whether it is a plain file."""
    pending = [""]
    while pending:
        prefix = pending.pop()
        with os.scandir(folder / prefix) as entries:
            for entry in entries:
                status = entry.stat(follow_symlinks=False)
                junction = getattr(status, "st_reparse_tag", 0) == _WINDOWS_JUNCTION
                if junction or not stat.S_ISDIR(status.st_mode):
                    if not (prefix.endswith("__pycache__/") and entry.name.endswith(".pyc")):
                        yield prefix + entry.name, stat.S_ISREG(status.st_mode)
                else:
                    pending.append(f"{prefix}{entry.name}/")


def _check(folder: Path, expected: Mapping[str, Digest]) -> list[Problem]:
    """Hash the files in parallel, the largest first so that the threads finish together."""
    queue = sorted(expected, key=lambda name: expected[name].size)
    problems = []

    def drain() -> None:
        while name := _next(queue):
            if problem := _check_file(folder, name, expected[name]):
                problems.append(problem)

    with ThreadPoolExecutor(_THREADS) as pool:
        try:
            for thread in [pool.submit(drain) for _ in range(min(_THREADS, os.cpu_count() or 1))]:
                thread.result()
        finally:
            queue.clear()  # Ctrl-C waits only for the files in hand.
    return problems


def _next(queue: list[str]) -> str | None:
    try:
        return queue.pop()
    except IndexError:
        return None


def _check_file(folder: Path, name: str, expected: Digest) -> Problem | None:
    try:
        status = (folder / name).stat()
        if not stat.S_ISREG(status.st_mode):
            return Problem("changed", name, "it is not a plain file")
        if status.st_size != expected.size:
            return Problem("changed", name, f"it has {status.st_size:,} bytes of {expected.size:,}")
        if Digest.of(folder / name) != expected:
            return Problem("changed", name, "its SHA-256 differs")
    except (FileNotFoundError, NotADirectoryError):
        return Problem("missing", name)
    except OSError as error:
        return Problem("changed", name, f"it cannot be read: {error.strerror}")
    return None


def _installation(folders: list[Path] | None) -> Verification:
    """Check the core, the runtime, the packs and their libraries against their RECORD files."""
    installed = Inventory.installed(folders)
    if CORE not in installed:
        raise UsageError(f"{CORE} is not installed here", "name a wheelhouse or a bundle")
    problems, unchecked = [], []
    digests: list[Digest] = []
    extra: dict[Path, dict[str, str]] = {}
    roots = [installed[CORE], *(each for each in installed.values() if each.is_build)]
    for component in installed.needed_by([*roots, *installed.packs(), *installed.stand_ins()]):
        expected = {file.name: file.digest for file in component.files()}
        if component.editable or not expected:
            unchecked.append(component.name)
            continue
        digests += expected.values()
        found = _check(component.site, expected)
        problems += [problem._replace(distribution=component.name) for problem in found]
        packages = {name.partition("/")[0] for name in expected} - {component.info.name}
        for package in filter(lambda name: (component.site / name).is_dir(), packages):
            unlisted = strays(component.site, expected, f"{package}/")
            extra.setdefault(component.site, {}).update(dict.fromkeys(unlisted, component.name))
    for name, needer in installed.absent.items():
        problems.append(Problem("missing", name, f"{needer} needs this distribution", name))
    for site, names in extra.items():
        # Several distributions can share one folder, as vendors' libraries do.
        for other in installed.values():
            for file in other.files() if names and other.site == site else ():
                names.pop(file.name, None)
        problems += [Problem("extra", name, "", owner) for name, owner in names.items()]
    return Verification(
        "installation",
        installed[CORE].site,
        len(digests),
        sum(digest.size for digest in digests),
        sorted(problems, key=lambda problem: problem.path),
        tuple(unchecked),
    )
