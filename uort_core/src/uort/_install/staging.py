"""Downloads, builds and unpacks all that a plan installs, in a scratch folder.

Whatever can fail for want of a network, a compiler or room on the disk does so here, while the
environment is still untouched.
"""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from packaging.requirements import Requirement

from uort._errors import UortError
from uort._install import wheel_writer
from uort._install.components import Component, Digest, Inventory
from uort._install.installers import Installer
from uort._install.steps import Plan, PlanStep
from uort._install.survey import Pin, Survey
from uort._packs.catalog import RUNTIME
from uort._packs.distributions import canonical, is_own
from uort._packs.supply import provenance


def stage(plan: Plan, survey: Survey, installer: Installer, scratch: Path) -> list[Component]:
    """Unpack the plan's distributions and their missing dependencies, and return them."""
    staged: list[Component] = []
    needed: list[Requirement] = []
    for step in plan.steps:
        wanted = Requirement(step.requirement)
        if step.action == "install" and not (step.location or is_own(step.name)):
            needed.append(wanted)
        elif step.action != "remove":
            component = _stage_step(step, plan, installer, scratch / step.name)
            staged.append(component)
            if step.action != "reinstall" or component.own:
                needed += [r for extra in wanted.extras or [""] for r in component.requires(extra)]

    provided = {component.name for component in staged} | {each.name for each in plan.stand_ins}
    changing = {step.name for step in plan.steps}
    if any(build.name not in (RUNTIME, *changing) for build in survey.builds()):
        provided.add(RUNTIME)  # A plugin that requires it must not bring it over another build.
    needed = [r for r in needed if not (is_own(name := canonical(r.name)) or name in provided)]
    versions = _resolve(needed, provided, plan, survey, installer, scratch)
    if pins := [f"{name}=={version}" for name, version in versions.items()]:
        installer.unpack(pins, scratch / "dependencies")
        staged += _unpacked(scratch / "dependencies", versions)
    return staged


def origins(components: Iterable[Component], plan: Plan, scratch: Path) -> dict[Path, Path]:
    """Write files that tell `pip freeze` where UORT's packages came from; return their moves.

    An installer records no origin for what it found by name. A frozen requirements file would then
    send pip to an index, where anyone could publish under that name.
    """
    files = {}
    folders = provenance.wheel_folders(plan.sources)
    for component in components:
        if not component.own or component.read("direct_url.json"):
            continue
        if wheel := provenance.in_folders(component.pin, folders):
            info, origin = component.info.name, scratch / f"{component.name}.origin"
            origin.write_text(json.dumps({"url": wheel.as_uri(), "archive_info": {}}), "utf-8")
            row = wheel_writer.record_row(f"{info}/direct_url.json", *Digest.of(origin))
            record = scratch / f"{component.name}.record"
            record.write_bytes(wheel_writer.record_file([*component.rows(), row]))
            files[component.site / info / "direct_url.json"] = origin
            files[component.site / info / "RECORD"] = record
    return files


def _stage_step(step: PlanStep, plan: Plan, installer: Installer, prefix: Path) -> Component:
    """Unpack one distribution. Given by location, it keeps a record of where it came from."""
    wanted = Requirement(step.requirement)
    source = str(step.location or f"{wanted.name}{wanted.specifier}")
    from_index = bool(step.location) or not is_own(step.name) or plan.sources.own_from_index
    installer.unpack([source], prefix, from_index=from_index)
    (component,) = _unpacked(prefix, [step.name])
    if step.original and component.fingerprint() != step.original.fingerprint:
        reason = f"the index has another build of {step.requirement} than the one that was here"
        raise UortError(reason, "name the source of that one with --index-url or --find-links")
    return component


def _unpacked(prefix: Path, names: Iterable[str]) -> list[Component]:
    # Where `site-packages` lies under a prefix depends on the system and on who built Python.
    sites = [path for depth in range(1, 5) for path in prefix.glob("*/" * depth + "*-packages")]
    found = Inventory.installed(sorted(sites, key=lambda site: len(site.parts)))
    for name in names:
        if name not in found:
            fix = "take it out of uv's override-dependencies and exclude-dependencies"
            raise UortError(f"the installer left out {name}", fix)
    return [found[name] for name in names]


def _resolve(
    needed: Sequence[Requirement],
    provided: set[str],
    plan: Plan,
    survey: Survey,
    installer: Installer,
    scratch: Path,
) -> dict[str, str]:
    """Resolve the releases to add or change. The installer never sees UORT's own names."""
    if not (lacking := survey.unmet(needed)):
        return {}
    held = _held_pins(provided, plan, survey)
    ranges = {f"{r.name}{r.specifier}" for r in (*needed, *(pin.requirement for pin in held))}
    ranges |= {f"{each.name}=={each.version}" for each in survey.untouchable()}
    constraints = scratch / "constraints.txt"
    constraints.write_text("\n".join(sorted(ranges)), encoding="utf-8")
    try:
        versions = installer.resolve(list(map(str, lacking)), constraints)
    except UortError as error:
        raise _explained(error, lacking, held, survey) from None
    return {name: version for name, version in versions.items() if name not in provided}


def _held_pins(provided: set[str], plan: Plan, survey: Survey) -> list[Pin]:
    """Return the requirements that are met now.

    An installer would break those that it is not given.
    """
    changing = {step.name for step in plan.steps}
    return [
        pin
        for name, pins in survey.pins.items()
        for pin in pins
        if not (is_own(name) or name in provided or pin.holder.name in changing)
        and not pin.holder.is_stand_in
        and name in survey.installed
        and pin.allows(survey.installed[name].version)
    ]


def _explained(
    error: UortError, lacking: list[Requirement], held: list[Pin], survey: Survey
) -> UortError:
    """Name whoever stands in the way of a requirement."""
    asked = {canonical(requirement.name): requirement for requirement in lacking}
    for each in survey.untouchable():
        if wanted := asked.get(each.name):
            owner = survey.other_owner(each)
            reason = f"UORT needs {wanted}, and {each.name} {each.version} belongs to {owner}"
            return UortError(reason, f"change it with {owner}")
    for pin in held:
        if wanted := asked.get(canonical(pin.requirement.name)):
            reason = f"{pin}, UORT needs {wanted}, and {error.reason}"
            return UortError(reason, f"upgrade {pin.holder.name}")
    return error
