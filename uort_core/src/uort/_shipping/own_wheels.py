"""Gathers UORT's own wheels from the user's folders or installation, never from an index.

Anyone could publish a package under one of UORT's names. So the resolver gets a private index,
ranked first, with a page for each such name: an empty page ends the search as surely as a full one.
"""

import html
import re
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from uort._errors import UortError
from uort._install import wheel_writer
from uort._install.components import Component
from uort._install.stand_ins import StandIn
from uort._packs import catalog
from uort._packs.catalog import RUNTIME
from uort._packs.distributions import is_own
from uort._packs.supply.targets import Target
from uort._shipping.progress import Progress


def project(wheel: str) -> str:
    """Return the canonical name of the distribution that a wheel's file name begins with."""
    return canonicalize_name(wheel.partition("-")[0])


def gather(
    names: Iterable[str],
    wheels: Iterable[Path],
    installed: Mapping[str, Component],
    target: Target,
    scratch: Path,
    progress: Progress,
) -> dict[str, list[Path]]:
    """Find the target's wheels for each of UORT's packages that `names` might lead to.

    Of two wheels with one file name the first is taken. Where there is none, an installed
    distribution that suits the target is packed up again.
    """
    suitable: dict[str, Path] = {}
    for wheel in wheels:
        if is_own(project(wheel.name)) and target.rank(wheel.name) is not None:
            suitable.setdefault(wheel.name, wheel)
    found: dict[str, list[Path]] = {}
    queue = list(names)
    for name in queue:
        if name in found or not is_own(name):
            continue
        found[name] = [wheel for wheel in suitable.values() if project(wheel.name) == name]
        if not found[name] and name in installed and can_repack(installed[name], target):
            progress.step(f"Packing the installed {name} into a wheel")
            found[name] = [_repack(installed[name], scratch)]
        queue += [needed for wheel in found[name] for needed in _required_names(wheel)]
    for wheel in suitable.values():  # Someone else's distribution may ask for these.
        if project(wheel.name) not in queue:
            found.setdefault(project(wheel.name), []).append(wheel)
    return found


def with_stand_ins(
    own: dict[str, list[Path]],
    requested: Iterable[str],
    wheels: list[Path],
    installed: Mapping[str, Component],
    target: Target,
    scratch: Path,
    progress: Progress,
) -> dict[str, list[Path]]:
    """Add placeholders for the builds that packs replace, and those packs, to `own`."""
    asked = list(requested)
    for name in asked:
        asked += {n for wheel in own.get(name, ()) for n in _required_names(wheel)} - {*asked}
    stock = [wheel.name.split("-")[1] for wheel in wheels if project(wheel.name) == RUNTIME]
    stock = stock or [catalog.CORE_RUNTIME]
    offers = [e for e in catalog.CATALOG if e.replaces and target.catalog_name in e.megabytes]
    packs = [entry.distribution for entry in offers]
    found = gather(
        packs,
        [*wheels, *(w for ws in own.values() for w in ws)],
        installed,
        target,
        scratch,
        progress,
    )
    for build in {build for entry in offers for build in entry.replaces}:
        able = [entry for entry in offers if build in entry.replaces]
        chosen = [e for e in able if e.distribution in asked] or [
            e for e in able if found[e.distribution]
        ]
        stand_in = StandIn.for_pack(build, [*chosen, *able][0], max(stock, key=Version))
        found[build] = [stand_in.write(scratch)]
    return found | own


def write_page(page: Path, wheels: Iterable[Path]) -> None:
    """Write an HTML page that lists wheels as a package index does."""
    links = (f'<a href="{w.absolute().as_uri()}">{html.escape(w.name)}</a>\n' for w in wheels)
    page.parent.mkdir(parents=True, exist_ok=True)
    page.write_text(f"<!DOCTYPE html>\n<body>\n{''.join(links)}</body>\n", encoding="utf-8")


def can_repack(component: Component, target: Target) -> bool:
    """Say whether an installed distribution would make a wheel for the target."""
    wheel = "{}-{}.whl".format(*_stem_and_tags(component))
    return not component.editable and target.rank(wheel) is not None


def _required_names(wheel: Path) -> list[str]:
    try:
        with zipfile.ZipFile(wheel) as archive:
            return [canonicalize_name(r.name) for r in Component.from_wheel(archive).requirements()]
    except zipfile.BadZipFile as error:
        raise UortError(f"{wheel} is damaged: {error}", "build or copy it again") from error


def _stem_and_tags(component: Component) -> tuple[str, str]:
    tags = re.findall(r"^Tag: *(\S+)-(\S+)-(\S+)", component.read("WHEEL"), re.MULTILINE)
    parts = [".".join(dict.fromkeys(part)) for part in zip(*tags, strict=True)]
    return f"{component.name.replace('-', '_')}-{component.version}", "-".join(parts)


def _repack(component: Component, folder: Path) -> Path:
    files = {file.name: file.chunks() for file in component.files()}
    return wheel_writer.write(folder, *_stem_and_tags(component), files)
