"""Chooses the packs that an environment should have, from what was asked for and what is there."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from packaging.version import Version

from uort._errors import UsageError
from uort._install.components import Component
from uort._install.survey import Survey
from uort._packs import catalog, stock
from uort._packs.catalog import Entry
from uort._packs.distributions import canonical, is_own
from uort._packs.supply import hardware
from uort._packs.supply.commands import uort_install
from uort._packs.supply.hardware import Accelerator
from uort._version import __version__


class Selected(NamedTuple):
    """A pack that the environment should have, and why."""

    entry: Entry
    reason: str
    extras: str = ""
    """Its extras as they follow a name, such as `[full]`."""


class Selection(NamedTuple):
    """The packs to have, by main provider, and the provider that replaces each build."""

    packs: dict[str, Selected]
    builds: dict[str, str]


def select(names: Sequence[str], survey: Survey) -> Selection:
    """Choose the named packs or those that the machine needs, and those that replace builds.

    A provider's name, such as `cuda`, stands for whichever of its packs suits best.
    """
    replaceable = survey.replaceable()
    present = {*survey.installed, *survey.locked}
    builds = {b: p for b, p in replaceable.items() if b in present or survey.pins[b]}
    others = [build for build in survey.builds() if not survey.may_change(build)]
    packs: dict[str, Selected] = {}
    by_provider = []
    for given in names:
        name, extras = re.split(r"(\[[a-z]+(?:,[a-z]+)*\]$|$)", given.strip(), maxsplit=1)[:2]
        if (name := canonical(name)) in replaceable:
            builds[name] = replaceable[name]
        elif (entry := _named(name, survey)).provider == entry.name and not is_own(name):
            by_provider.append(Selected(entry, "it was asked for", extras))
        else:
            _add(packs, Selected(entry, "it was asked for", extras))
    for asked in sorted(by_provider, key=lambda asked: bool(asked.entry.requires)):
        if asked.entry.provider not in packs:
            best = _best(asked.entry.provider, packs, survey, keep=bool(asked.entry.requires))
            _add(packs, asked._replace(entry=best))
    # Programs get no pack with a build that is too old, and UORT may not replace this one.
    stuck = any(stock.is_too_old(build.version) for build in others[:1])
    for build, provider in () if stuck else builds.items():
        if provider not in packs:
            _add(packs, Selected(_best(provider, packs, survey), f"it does the job of {build}"))
    _add_installed(packs, survey, every=not names)
    if not (names or stuck):
        for entry in hardware.smallest(idle(survey, packs).values(), survey.platform):
            _add(packs, Selected(entry, f"it drives the {survey.driven_by(entry)[0].name}"))
    untouched = {build.name for build in others}
    builds = {b: p for b, p in builds.items() if b not in untouched and p in packs}
    return Selection({name: _with_extra(pack, survey) for name, pack in packs.items()}, builds)


def idle(survey: Survey, providers: Collection[str]) -> dict[Accelerator, list[Entry]]:
    """Return the devices that none of these providers drives, each with the packs to recommend."""
    kept = survey.kept_builds()  # A pack's own runtime would be imported in the place of one.
    offers = [
        e for e in survey.offers() if _goes_with_pytorch(e, survey) and not (kept and e.runtime)
    ]
    return hardware.idle(survey.accelerators, providers, survey.platform, offers)


def hints(survey: Survey) -> list[str]:
    """Explain why no pack was chosen for this machine, and suggest any for its processor."""
    names = [device.name for device in survey.accelerators]
    found = [
        f"No pack suits the {' or the '.join(names)}." if names else "No GPU or NPU was found."
    ]
    if survey.pytorch_cuda and names:
        found.append(f"A CUDA pack must be for CUDA {survey.pytorch_cuda}, as PyTorch is.")
    for_cpu = (entry.name for entry in survey.offers() if "cpu" in entry.kinds)
    return found + [f"`{uort_install(name)}` is often faster on the CPU." for name in for_cpu]


def remarks(selected: Selected, survey: Survey) -> list[str]:
    """List what speaks against a pack on this machine, as notes for the plan."""
    entry, found = selected.entry, []
    meant_for = [d for d in survey.accelerators if d.vendor_id in entry.vendors]
    if meant_for and not survey.driven_by(entry):
        device = meant_for[0]
        driver = device.driver_version and f" with driver {device.driver_version}"
        found.append(f"{entry.distribution} will not run on the {device.name}{driver}.")
    if not _goes_with_pytorch(entry, survey):
        found.append(
            f"PyTorch is built for CUDA {survey.pytorch_cuda} and {entry.distribution} for CUDA "
            f"{entry.cuda}, so one program cannot use the GPU through both."
        )
    if entry.extra and not (meant_for or selected.extras):
        command = uort_install(f"{entry.name}[{entry.extra.name}]")
        found.append(
            f"No such GPU was found here. If it will run on an older GPU, run `{command}`."
        )
    for kept in survey.kept_builds() if entry.runtime else ():
        found.append(f"{kept.name} stays in use, so {entry.provider} will run in a worker process.")
    return found


def is_behind(found: Component) -> bool:
    """Say whether one of UORT's own distributions is of an earlier release than the core."""
    return found.own and Version(found.version) < Version(__version__)


def _with_extra(selected: Selected, survey: Survey) -> Selected:
    """Add the extra that one of the pack's devices needs."""
    extra = selected.entry.extra
    if extra is None or selected.extras:
        return selected
    for device in survey.driven_by(selected.entry):
        known = device.capability
        if known in extra.capabilities if known else device.device_id in extra.device_ids:
            return selected._replace(extras=f"[{extra.name}]")
    return selected


def _add_installed(packs: dict[str, Selected], survey: Survey, *, every: bool) -> None:
    """Add every installed pack, or else those that are outdated or build on a chosen one.

    One gives way to another pack for its provider that suits better.
    """
    # A name on PyPI can be an empty placeholder for a plugin that its maker serves elsewhere.
    real = {name for name, found in survey.installed.items() if found.version != "0.0.0"}
    present = [entry for entry in catalog.CATALOG if entry.distribution in real]
    for entry in sorted(present, key=lambda entry: bool(entry.requires)):
        outdated = is_behind(survey.installed[entry.distribution])
        if entry.provider not in packs and (every or outdated or _base(entry).provider in packs):
            best = _best(entry.provider, packs, survey)
            reason = "it is installed" if best is entry else f"it suits better than {entry.name}"
            _add(packs, Selected(best, reason))


def _named(name: str, survey: Survey) -> Entry:
    entry = catalog.find(name)
    usable = [e.name for e in catalog.CATALOG if e in survey.offers() or not is_own(e.distribution)]
    if entry is None:
        raise UsageError(f"there is no pack named {name!r}", f"choose from: {', '.join(usable)}")
    if entry.name not in usable:
        reason = f"there is no {entry.distribution} for {survey.platform}"
        raise UsageError(reason, f"choose from: {', '.join(usable)}")
    if entry.manual and entry.distribution not in survey.installed:
        raise UsageError(f"UORT does not install {entry.distribution}", entry.manual)
    return entry


def _best(provider: str, packs: dict[str, Selected], survey: Survey, keep: bool = True) -> Entry:
    """Choose the provider's best pack. With `keep`, an installed one wins if it will do."""

    def merit(entry: Entry) -> tuple[int, ...]:
        base = _base(entry)
        chosen = any(selected.entry is base for selected in packs.values())
        pins = [pin for build in base.replaces for pin in survey.pins[build]]
        meets_pins = not base.runtime or all(pin.allows(base.runtime) for pin in pins)
        driven, kept = len(survey.driven_by(base)), keep and base.distribution in survey.installed
        # With no GPU to go by, as when an image is built, the environment's CUDA release stays.
        as_now = not driven and base.cuda == survey.cuda_in_use
        with_pytorch = _goes_with_pytorch(base, survey)
        return chosen, meets_pins, driven > 0, with_pytorch, kept, driven, as_now

    alternatives = [entry for entry in catalog.CATALOG if entry.provider == provider]
    return max([e for e in alternatives if e in survey.offers()] or alternatives, key=merit)


def _base(entry: Entry) -> Entry:
    return catalog.BY_DISTRIBUTION.get(entry.requires, entry)


def _add(packs: dict[str, Selected], selected: Selected) -> None:
    entry = selected.entry
    if entry.requires:
        _add(packs, Selected(_base(entry), f"{entry.distribution} needs it"))
    if (other := packs.setdefault(entry.provider, selected)).entry is not entry:
        both = " and ".join(f"{s.entry.distribution} ({s.reason})" for s in (other, selected))
        raise UsageError(f"{both} cannot share an environment", "choose one of them")


def _goes_with_pytorch(entry: Entry, survey: Survey) -> bool:
    return not entry.cuda or survey.pytorch_cuda in (0, entry.cuda)
