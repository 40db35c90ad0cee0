"""Plans `uort install`. Planning changes nothing and uses no network."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.version import Version

from uort._errors import UortError, UsageError
from uort._install import selection
from uort._install.components import Component
from uort._install.selection import Selected, Selection
from uort._install.stand_ins import StandIn
from uort._install.steps import Plan, PlanStep
from uort._install.survey import Survey
from uort._packs import catalog, runtimes, stock
from uort._packs.catalog import CORE, RUNTIME
from uort._packs.distributions import STAND_IN_LABEL, canonical, is_own
from uort._packs.supply import provenance
from uort._packs.supply.provenance import Location
from uort._packs.supply.settings import Sources, local_path
from uort._upstream import OLDEST_RELEASE
from uort._version import __version__


def make(names: Sequence[str], survey: Survey, sources: Sources) -> Plan:
    """Plan the installation of these packs, or of those that the machine needs.

    Raises UortError if something stands in the way.
    """
    if CORE not in survey.installed:
        raise UsageError(f"{CORE} is not installed here", "install it with pip or uv first")
    selected = selection.select(names, survey)
    packs = list(selected.packs.values())
    stand_ins = list(_stand_ins(selected, survey))
    steps = [*_additions(packs, survey)]
    steps += _removals(packs, {step.name for step in steps}, survey)
    steps += _replacements(stand_ins, survey)
    steps += _upgrades({step.name for step in steps}, bool(packs), survey, sources)
    steps += _repairs(steps, survey)
    steps = [_located(step, survey, sources) for step in steps]
    notes = [note for pack in packs for note in selection.remarks(pack, survey)]
    notes += _build_notes(steps, survey)
    if not (packs or steps or stand_ins or notes):
        notes = selection.hints(survey)
    notes += _frozen_file_notes(steps, survey, sources)
    wanted = [Requirement(step.requirement) for step in steps if step.action.endswith("install")]
    if house := provenance.wheelhouse(wanted, provenance.wheel_folders(sources)):
        sources = replace(sources, find_links=(*sources.find_links, str(house)), no_index=True)
    return Plan(steps, sources, notes, packs, stand_ins)


def not_at_hand(requirement: str) -> UsageError:
    """Return the error for one of UORT's distributions that is nowhere to be found."""
    return UsageError(
        f"{requirement} was not found where {CORE} came from, nor in any known folder of wheels",
        "name a folder that has its wheel with --find-links, or install the core from a clone",
    )


def _additions(packs: list[Selected], survey: Survey) -> Iterator[PlanStep]:
    """Add the packs that are absent, outdated or damaged, and any missing dependency."""
    staying = [(survey.installed[CORE], "")]
    for entry, reason, extras in packs:
        found, size = survey.installed.get(entry.distribution), entry.megabytes.get(survey.platform)
        pin = f"=={__version__}" if is_own(entry.distribution) else ""
        if found and selection.is_behind(found):
            reason = _behind_because(found)
        if found is None or selection.is_behind(found):
            yield PlanStep("install", f"{entry.distribution}{extras}{pin}", reason, size)
        elif survey.may_change(found) and (not found.rows() or found.changed(found.recorded())):
            requirement = f"{found.name}{extras}=={found.version}"
            yield PlanStep("reinstall", requirement, "it is damaged", size)
        else:
            staying += [(found, extra) for extra in Requirement(found.name + extras).extras or [""]]
    for holder, extra in staying:
        for needed in survey.unmet(holder.requires(extra)):
            if not is_own(canonical(needed.name)):
                yield PlanStep("install", str(needed), f"{holder.name} needs it")


def _removals(packs: list[Selected], added: Collection[str], survey: Survey) -> Iterator[PlanStep]:
    """Yield what clashes with a pack, and whatever of UORT's own requires that."""
    removed: dict[str, str] = {}
    for entry, _, _ in packs:
        clashing = [name for name in entry.clashes if name in survey.installed]
        leaving = dict.fromkeys(clashing, f"it clashes with {entry.distribution}")
        holds = []
        for name in clashing:
            found = survey.installed[name]
            if survey.holds(found) and (owner := survey.other_owner(found)):
                holds.append((f"{owner} installed {name}", name))
            for pin in survey.pins[name]:
                rewritten = pin.holder.is_stand_in or (
                    is_own(name) and pin.holder.name == survey.project
                )
                if not (pin.holder.own or rewritten):
                    holds.append((str(pin), pin.holder.name))
                elif pin.holder.own and pin.holder.name not in leaving:
                    leaving[pin.holder.name] = f"it needs {name}"
                    clashing.append(pin.holder.name)
        if holds and entry.distribution in added:
            obstacle, holder = holds[0]
            rivals = filter(None, map(catalog.BY_DISTRIBUTION.get, entry.clashes))
            others = "".join(f"install {rival.distribution}, or " for rival in rivals)
            reason = f"{obstacle}, which cannot share an environment with {entry.distribution}"
            raise UortError(reason, f"{others}replace {holder}")
        if not holds:
            removed = leaving | removed
    for name, reason in removed.items():
        if survey.may_change(survey.installed[name]):
            yield PlanStep("remove", name, reason)


def _stand_ins(selected: Selection, survey: Survey) -> Iterator[StandIn]:
    """Yield each placeholder that is needed. Raises if its version breaks a requirement."""
    kept, plain = survey.kept_builds(), survey.installed.get(RUNTIME)
    if len(kept) > 1 and kept[0].site == kept[1].site:
        reason = f"{kept[0].name} and {kept[1].name} share the folder {RUNTIME}"
        raise UortError(reason, "uninstall one of them, and run this again")
    wanted = []
    plain_is_ours = survey.may_change(plain) if plain else bool(survey.pins[RUNTIME])
    if kept and survey.holds(kept[0]) and plain_is_ours:
        wanted.append(StandIn.for_stock(kept[0].name, kept[0].version))
    serving = kept[0] if kept else plain
    version = catalog.CORE_RUNTIME
    if serving and not stock.is_too_old(serving.version):
        version = serving.version
    for build, provider in selected.builds.items():
        wanted.append(StandIn.for_pack(build, selected.packs[provider].entry, version))
    for stand_in in wanted:
        server, release = Requirement(stand_in.requires[0]).name, Version(stand_in.version).public
        for pin in survey.pins[stand_in.name]:
            if not (pin.allows(stand_in.version) or pin.holder.is_stand_in):
                stale = server if stand_in.name == RUNTIME else pin.holder.name
                reason = f"{pin}, but {server} provides ONNX Runtime {release}"
                raise UortError(reason, f"upgrade or uninstall {stale}, and run this again")
        yield stand_in


def _replacements(stand_ins: list[StandIn], survey: Survey) -> Iterator[PlanStep]:
    for stand_in in stand_ins:
        found = survey.installed.get(stand_in.name)
        if found is None or found.version != stand_in.version:
            reason = f"an empty package, as {Requirement(stand_in.requires[0]).name} does its job"
            reason += f"; it replaces {found.version}" if found else ""
            yield PlanStep(
                "stand in",
                f"{stand_in.name}=={stand_in.version}",
                reason,
                location=Location(survey.stand_in_folder / stand_in.file),
                stand_in=stand_in,
            )


def _upgrades(
    planned: Collection[str], has_packs: bool, survey: Survey, sources: Sources
) -> Iterator[PlanStep]:
    """Yield a runtime that is too old for the packs, and a `uort-all` that holds them back."""
    for name, found in survey.installed.items():
        if name in planned or not survey.may_change(found):
            continue
        if name == RUNTIME and has_packs and found.is_build and stock.is_too_old(found.version):
            requirement = "{}>={}.{}".format(RUNTIME, *OLDEST_RELEASE)
            reason = f"{found.version} is too old for UORT's packs"
            yield PlanStep("install", requirement, reason, catalog.RUNTIME_MEGABYTES)
        elif name in catalog.COLLECTIONS and selection.is_behind(found):
            step = PlanStep("install", f"{name}=={__version__}", _behind_because(found))
            if _find(step, sources):
                yield step
            else:
                yield PlanStep("remove", name, "it requires the packs of an earlier release")


def _behind_because(found: Component) -> str:
    return f"it is {found.version}, and {CORE} is {__version__}"


def _repairs(steps: list[PlanStep], survey: Survey) -> Iterator[PlanStep]:
    """Reinstall what a removed package had overwritten, and a runtime whose files are gone."""
    planned = {step.name for step in steps}
    leaving = [step.name for step in steps if step.action in ("remove", "stand in")]
    found = filter(None, map(survey.installed.get, leaving))
    writers = {path: component.name for component in found for path in component.recorded()}
    for component in survey.installed.values():
        reason = component.name not in planned and _damage(component, writers, survey)
        if reason and survey.may_change(component):
            version = component.version.removesuffix(STAND_IN_LABEL)
            size = catalog.RUNTIME_MEGABYTES if component.name == RUNTIME else None
            yield PlanStep("reinstall", f"{component.name}=={version}", reason, size)


def _damage(component: Component, writers: dict[str, str], survey: Survey) -> str | None:
    if component.name == RUNTIME and component.is_stand_in and not survey.kept_builds():
        return "it is only a placeholder, and the build behind it is gone"
    if component.is_build and not (component.site / RUNTIME / "__init__.py").is_file():
        return "its files are gone"
    if writers and (changed := component.changed(writers.keys() & component.recorded())):
        return f"{writers[changed]} has overwritten its files"
    return None


def _build_notes(steps: list[PlanStep], survey: Survey) -> Iterator[str]:
    """Yield what to know about the builds that stay."""
    planned = {step.name for step in steps}
    for build in survey.builds():
        owner = survey.other_owner(build)
        if owner and build.name != RUNTIME:
            yield f"{build.name} {build.version} belongs to {owner}, and is left as it is."
        if stock.is_too_old(build.version) and build.name not in planned:
            yield (
                f"{build.name} {build.version} is too old for UORT. Programs get it without the "
                f"packs, unless {runtimes.VARIABLE}={runtimes.CORE} is set."
            )


def _frozen_file_notes(steps: list[PlanStep], survey: Survey, sources: Sources) -> Iterator[str]:
    """Say what a requirements file from `pip freeze` needs, to install safely elsewhere."""
    if survey.project is not None:
        return
    for step in filter(lambda step: step.stand_in, steps):
        yield (
            f"`pip freeze` will name {step.name} by its wheel in this environment. On another "
            f"machine, leave that line out and run `uort install {step.name}` there."
        )
    changing, folders = {step.name for step in steps}, provenance.wheel_folders(sources)
    bare = [
        found.name
        for found in survey.installed.values()
        if found.own and not found.read("direct_url.json") and found.name not in changing
        # A change records the origin of each one whose wheel is at hand.
        if not (steps and provenance.in_folders(found.pin, folders))
    ]
    if bare:
        yield (
            f"`pip freeze` lists {', '.join(bare)} by name alone, and anyone could publish "
            "such a package on PyPI. Begin a requirements file that lists it with the lines "
            "`--no-index` and `--find-links WHEELHOUSE`."
        )


def _located(step: PlanStep, survey: Survey, sources: Sources) -> PlanStep:
    """Find where a step's package comes from.

    UORT's own, and a build that is kept, never come from an index unless the user says so.
    """
    kept = step.name in {build.name for build in survey.kept_builds()}
    if step.action != "reinstall" and not (step.action == "install" and is_own(step.name)):
        return step
    location = _find(step, sources)
    remote_links = any(local_path(link) is None for link in sources.find_links)
    if location or remote_links or sources.own_from_index or not (kept or is_own(step.name)):
        return replace(step, location=location)
    if kept:
        reason = f"{step.name} must be reinstalled, as {step.reason}, and its wheel is not at hand"
        raise UsageError(reason, "name the folder that has the wheel with --find-links")
    raise not_at_hand(step.requirement)


def _find(step: PlanStep, sources: Sources) -> Location | None:
    wanted = Requirement(step.requirement)
    others = provenance.wheel_folders(sources) if is_own(step.name) else []
    return provenance.locate(wanted, sources.folders(), others)
