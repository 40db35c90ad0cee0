"""Plans `uort uninstall`: what leaves, and what comes back as it was before `uort install`."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from packaging.specifiers import SpecifierSet

from uort._errors import UortError, UsageError
from uort._install import ledger
from uort._install.components import Component
from uort._install.ledger import Ledger, Original
from uort._install.steps import Plan, PlanStep
from uort._install.survey import Survey
from uort._packs import catalog
from uort._packs.catalog import CORE, RUNTIME
from uort._packs.distributions import canonical, is_own
from uort._packs.supply import pip_command
from uort._packs.supply.provenance import Location
from uort._packs.supply.settings import Sources, local_path


def make(names: Sequence[str], survey: Survey, sources: Sources) -> Plan:
    """Plan to remove these packs, or all of UORT. Raises UortError if something needs them."""
    entries = _still_true(ledger.read(survey.site), survey)
    leaving = _with_dependants(_asked_for(names, survey, entries), survey)
    restored = [*_builds_to_restore(leaving, survey, entries)]
    restored += _others_to_restore(leaving, survey, entries)
    unused = _unused_dependencies(leaving, restored, survey, entries)
    leaving |= {c.name: "it came with UORT" for c in unused if _came_with_uort(c, entries)}

    coming_back = {step.name for step in restored}
    steps = [PlanStep("remove", n, reason) for n, reason in leaving.items() if n not in coming_back]
    notes = []
    if left := sorted(component.name for component in unused if component.name not in leaving):
        command = pip_command.line("uninstall", *left)
        notes.append(
            "Some packages stay, since you may have installed them yourself. To remove them: "
            f"{command}"
        )
    if CORE in leaving and not (restored or survey.builds()):
        notes.append(f"No {RUNTIME} is left, as the one in use came with {CORE}.")
    return Plan([*steps, *restored], sources, notes, uninstalls=True)


def _still_true(entries: Ledger, survey: Survey) -> Ledger:
    """Return the entries for distributions that nobody has changed since."""
    versions = {name: found.version for name, found in survey.installed.items()}
    return {name: change for name, change in entries.items() if change.after == versions.get(name)}


def _asked_for(names: Sequence[str], survey: Survey, entries: Ledger) -> dict[str, str]:
    """Return the distributions to remove, each with the reason."""
    if names:
        return {pack.name: "it was asked for" for pack in survey.installed.choose(names)}
    if CORE not in survey.installed:
        raise UsageError(f"{CORE} is not installed here")
    return {
        name: "`uort install` added it" if found.is_plugin else "it is part of UORT"
        for name, found in survey.installed.items()
        if found.own or found.is_stand_in or (found.is_plugin and _was_added(name, entries))
    }


def _with_dependants(asked: dict[str, str], survey: Survey) -> dict[str, str]:
    """Add the packs and placeholders that require what is being removed."""
    leaving, queue = dict(asked), list(asked)
    for name in queue:
        found = survey.installed[name]
        if owner := survey.other_owner(found):
            raise UortError(f"{name} belongs to {owner}", "remove it there")
        for pin in () if found.is_stand_in else survey.pins[name]:
            holder = pin.holder
            if holder.name in leaving or holder.name == survey.project:
                continue
            if not (holder.own or holder.is_stand_in or holder.is_pack):
                raise UortError(str(pin), f"uninstall {holder.name} first")
            leaving[holder.name] = f"it needs {name}"
            queue.append(holder.name)
    return leaving


def _builds_to_restore(
    leaving: Collection[str], survey: Survey, entries: Ledger
) -> Iterator[PlanStep]:
    """Restore the builds whose placeholders go, unless they were never there or needed."""
    for name in leaving:
        if not survey.installed[name].is_stand_in:
            continue
        pins = [pin for pin in survey.pins[name] if pin.holder.name not in leaving]
        if name in entries and (original := entries[name].before):
            yield _restoring(name, original, "UORT had replaced it with a placeholder")
        elif name != RUNTIME and (pins or name not in entries):
            versions = SpecifierSet(",".join(str(pin.requirement.specifier) for pin in pins))
            reason = (
                str(pins[0])
                if pins
                else "UORT had replaced it, and its earlier version is not known"
            )
            yield PlanStep("restore", f"{name}{versions}", reason)


def _others_to_restore(
    leaving: Collection[str], survey: Survey, entries: Ledger
) -> Iterator[PlanStep]:
    """Yield the libraries that were changed or removed for the sake of packs that now leave."""
    staying = [pack for pack in survey.installed.packs() if pack.name not in leaving]
    in_use = {component.name for component in survey.installed.needed_by(staying)}
    for entry in filter(None, (catalog.BY_DISTRIBUTION.get(pack.name) for pack in staying)):
        in_use |= {RUNTIME, *entry.clashes}
    for name, (original, version) in entries.items():
        if original is None or original.version == version or name in {*leaving, *in_use}:
            continue
        found = survey.installed.get(name)
        if is_own(name) or (found and found.is_stand_in):
            continue
        pins = (pin for pin in survey.pins[name] if pin.holder.name not in leaving)
        if all(pin.allows(original.version) for pin in pins):
            reason = f"`uort install` {f'changed it to {version}' if version else 'removed it'}"
            yield _restoring(name, original, reason)


def _restoring(name: str, original: Original, reason: str) -> PlanStep:
    path = local_path(original.source) if original.source else None
    location = Location(path) if path and path.exists() else None
    if original.source and not path:
        location = Location(url=original.source)
    requirement = f"{name}=={original.version}"
    return PlanStep("restore", requirement, reason, location=location, original=original)


def _unused_dependencies(
    leaving: Collection[str], restored: Sequence[PlanStep], survey: Survey, entries: Ledger
) -> list[Component]:
    """Return what only the distributions that leave require, directly or through one another."""
    # An extra's libraries are in the ledger, although no requirement that is in force names them.
    added = [name for name in entries if CORE in leaving and _was_added(name, entries)]
    candidates = _with_requirements([*leaving, *added], survey) - {*leaving}
    staying = [
        name
        for name, found in survey.installed.items()
        if name not in leaving
        if name not in candidates or found.own or found.is_build or not survey.may_change(found)
    ]
    for step in restored:
        # Without a record of what a build requires, keep what every build does.
        requires = step.original.requires if step.original else catalog.RUNTIME_REQUIRES
        staying += [step.name, *map(canonical, requires)]
    unused = candidates - _with_requirements(staying, survey, without=leaving)

    # One that stays because the user may have asked for it keeps what it requires.
    doubtful = {name for name in unused if not _came_with_uort(survey.installed[name], entries)}
    unused -= _with_requirements(doubtful, survey) - doubtful
    return [survey.installed[name] for name in sorted(unused)]


def _with_requirements(
    names: Iterable[str], survey: Survey, without: Collection[str] = ()
) -> set[str]:
    """Return these installed packages and all they require, but not by way of `without`."""
    required = defaultdict(list)
    for name, pins in survey.pins.items():
        for pin in pins:
            required[pin.holder.name].append(name)
    found: set[str] = set()
    queue = list(names)
    for name in queue:
        if name in survey.installed and name not in found and name not in without:
            found.add(name)
            queue += required[name]
    return found


def _was_added(name: str, entries: Ledger) -> bool:
    return name in entries and entries[name].before is None


def _came_with_uort(component: Component, entries: Ledger) -> bool:
    """Say whether it is here only as a dependency, which pip alone records."""
    if component.name in entries:
        return _was_added(component.name, entries)
    by_pip = component.read("INSTALLER").strip() == "pip"
    return by_pip and not (component.info / "REQUESTED").exists()
