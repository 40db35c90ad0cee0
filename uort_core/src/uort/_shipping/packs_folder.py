"""`uort install --target`: writes a folder of packs for an application that has only the core."""

import contextlib
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement

from uort._errors import UsageError
from uort._install import installers, selection
from uort._install.components import Component, Inventory
from uort._install.plan import not_at_hand
from uort._install.stand_ins import StandIn
from uort._install.steps import Plan, PlanStep
from uort._install.survey import Survey
from uort._install.tools import Tools
from uort._install.workspace import workspace
from uort._packs.catalog import CORE, RUNTIME
from uort._packs.distributions import is_own
from uort._packs.supply import hardware, provenance
from uort._packs.supply.provenance import Location
from uort._packs.supply.settings import Sources, local_path
from uort._packs.supply.targets import Target
from uort._shipping import folders, layout, licences, own_wheels, verify
from uort._shipping.downloads import Fetcher
from uort._shipping.manifest import Manifest
from uort._shipping.progress import Progress
from uort._shipping.resolution import Resolver
from uort._version import __version__


def plan(folder: Path, names: Sequence[str], target: Target, sources: Sources) -> Plan:
    """Plan a folder of these packs, or of this machine's, keeping those that it already has."""
    before = folders.previous(folder, "packs")
    if before and (held := Target(before.platform, before.python)) != target:
        raise UsageError(f"{folder} holds packs for {held}, not for {target}", "use another folder")
    if not (names or before or target.is_this_python()):
        raise UsageError(f"no packs are named for {target}", "name them, as in `dml openvino`")
    # Named packs are for other machines, so this one's hardware has no say in the choice.
    devices = [] if names or before else hardware.accelerators()
    survey = Survey(target.catalog_name, devices, Inventory([]))
    earlier = selection.select(before.requested, survey).packs if before else {}
    packs = list((earlier | selection.select(names, survey).packs).values())
    requested = [pack.entry.distribution + pack.extras for pack in packs]
    selection.select(requested, survey)  # The new ones may not go with the earlier.
    places = provenance.wheel_folders(sources)
    sources = replace(sources, find_links=(*sources.find_links, *map(str, places))).with_settings()
    same = before and (before.written_by, {*before.requested}) == (
        f"uort {__version__}",
        {*requested},
    )
    if before and same and not verify.compare(folder, before.files):
        return Plan([], sources, packs=packs)
    steps = [
        PlanStep(
            "install",
            name,
            reason,
            entry.megabytes.get(survey.platform),
            _find(name, target, sources),
        )
        for name, (entry, reason, _) in zip(requested, packs, strict=True)
    ]
    return Plan(steps, sources, packs=packs)


def write(folder: Path, plan: Plan, target: Target, progress: Progress) -> None:
    """Unpack the packs and their libraries. The folder is replaced only when all are there."""
    tools = Tools(progress.step)
    with workspace(folder.parent) as scratch, contextlib.ExitStack() as opened:
        built = scratch / "built"
        # The application has the core, so an empty one keeps its dependencies out.
        own = {CORE: [StandIn(CORE, __version__).write(built)]}
        installer = installers.choose(tools, plan.sources, scratch)
        for step in plan.steps:
            if step.location and not step.location.wheel:
                installer.build(step.location, built, target.build_settings())
        at_hand = [*built.glob("*.whl"), *plan.sources.wheels()]
        names = [step.name for step in plan.steps]
        own = (
            own_wheels.gather(names, at_hand, Inventory.installed(), target, scratch, progress)
            | own
        )
        requested = [step.requirement for step in plan.steps]
        wheels = Resolver(tools.uv, target, own, [], [], scratch).resolve(requested, plan.sources)
        fetcher = Fetcher(scratch, scratch, progress)
        if remote := [wheel for wheel in wheels if not local_path(wheel.location)]:
            progress.expect(sum(wheel.size or 0 for wheel in remote))
            fetcher.download(remote, tools.pip, target, plan.sources)
        paths = (local_path(wheel.location) or scratch / wheel.file for wheel in wheels)
        found = [Component.from_wheel(opened.enter_context(zipfile.ZipFile(p))) for p in paths]
        inventory = Inventory(found, target.markers())
        components = inventory.needed_by(map(inventory.__getitem__, names), without=[CORE, RUNTIME])
        contents = layout.unpacked(components)
        summary = licences.summary(map(licences.row, components), vendored=False)
        contents[licences.SUMMARY] = [layout.generated(licences.SUMMARY, summary.encode())]
        record = Manifest(
            kind="packs",
            platform=target.platform,
            python=target.python,
            requested=tuple(requested),
            files={file.name: file.digest for files in contents.values() for file in files},
        )
        folders.replace(folder, contents, record, scratch, progress)


def _find(requirement: str, target: Target, sources: Sources) -> Location | None:
    """Return a wheel for the target, or else the project to build one from."""
    name = Requirement(requirement).name
    for wheel in sources.wheels():
        if own_wheels.project(wheel.name) == name and target.rank(wheel.name) is not None:
            return Location(wheel)
    if not is_own(name):
        return None
    if (source := provenance.locate(Requirement(name), [], [])) and not source.wheel:
        return source
    installed = Inventory.installed().get(name)
    remote = sources.own_from_index or not all(map(local_path, sources.find_links))
    if remote or (installed and own_wheels.can_repack(installed, target)):
        return None
    raise not_at_hand(f"{name} for {target}")
