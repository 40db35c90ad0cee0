"""Finds who owns the `onnxruntime` folder, and which copy of it Python would import."""

import itertools
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from uort._host import shell
from uort._install import selection
from uort._install.components import Component
from uort._install.survey import Survey
from uort._packs import distributions, runtimes, stock
from uort._packs.catalog import CORE, CORE_RUNTIME, RUNTIME
from uort._packs.contract import Finding
from uort._packs.supply.commands import install_command, uort_install
from uort._upstream import OLDEST_RELEASE


def imported() -> Path | None:
    """Find the stock `onnxruntime` that a child process would import: a folder, or a script."""
    entries = (Path(entry) for entry in sys.path if entry and not _is_here(Path(entry)))
    return min(filter(None, map(_copy_in, entries)), key=stock.is_own, default=None)


def check(survey: Survey) -> Iterator[Finding]:
    """Report a runtime that is overwritten, absent, too old or shadowed, or soon will be."""
    builds, in_use = survey.builds(), imported()
    sharing = [build for build in builds if build.site == builds[0].site]
    if len(sharing) > 1:
        yield _overwritten(sharing, survey)
    elif builds and not (builds[0].site / RUNTIME / "__init__.py").is_file():
        problem = (
            f"{builds[0].name} {builds[0].version} is listed as installed, but its files are gone. "
            "Uninstalling another build of it, which shared its folder, does this."
        )
        yield _error("runtime-hollow", problem)
    elif in_use is None:
        problem = f"{RUNTIME} is not installed, and {CORE} has no build of its own here."
        fix = install_command(RUNTIME)
        yield Finding(code="runtime-missing", problem=problem, fix=fix, severity="error")
    elif builds:
        for name in dict.fromkeys([*survey.replaceable(), RUNTIME]):
            if name not in survey.installed and (pins := survey.pins[name]):
                problem = (
                    f"{pins[0]}, so the next `pip install` may overwrite {builds[0].name} with it."
                )
                yield Finding(code="stand-in-missing", problem=problem, fix=uort_install())

    if in_use and stock.is_too_old(stock.version_in(in_use)) and not runtimes.asked_for():
        yield _too_old(in_use, survey)

    homes = [build.site / RUNTIME for build in builds]
    if not homes and (own := stock.own_folder()):
        homes = [Path(own)]
    for copy in dict.fromkeys(filter(None, [_in_working_folder(), in_use])):
        is_bundle = (copy / distributions.MANIFEST).is_file()
        is_home = stock.is_own(copy) or os.path.realpath(copy) in map(os.path.realpath, homes)
        # A build that has no RECORD, as the system's may not, is no stray copy.
        is_installed = any(copy.parent.glob(f"{RUNTIME}*-info"))
        if homes and not (is_bundle or is_home or is_installed):
            yield _shadowed(copy, homes[0])


def _overwritten(builds: list[Component], survey: Survey) -> Finding:
    named = {build.name: f"{build.name} {build.version}" for build in builds}
    winner = distributions.canonical(stock.built_as(builds[0].site / RUNTIME) or "")
    if winner in named:
        others = " and ".join(text for name, text in named.items() if name != winner)
        problem = f"{winner} has overwritten the files of {others}."
    else:
        problem = f"{' and '.join(named.values())} have written to the same folder."
    problem += " Only one build can own it, and removing either breaks the other."
    selected = selection.select([], survey)
    for name in selected.builds.keys() & named:
        pack = selected.packs[selected.builds[name]].entry.distribution
        problem += f" With UORT, {pack} does the job of {name}."
    return _error("runtime-overwritten", problem)


def _too_old(package: Path, survey: Survey) -> Finding:
    name = distributions.canonical(stock.built_as(package) or RUNTIME)
    packs = [pack.name for pack in survey.installed.packs()]
    oldest = "{}.{}".format(*OLDEST_RELEASE)
    problem = (
        f"{name} {stock.version_in(package)} is older than {oldest}, so programs run "
        f"without UORT. UORT would add the providers of {' and '.join(packs) or 'its packs'}, "
        "a fallback that gives its reason, checks against the CPU provider, and tuning."
    )
    build = survey.installed.get(name)
    if build and survey.may_change(build) and name in (RUNTIME, *survey.replaceable()):
        fix = install_command(f"{RUNTIME}>={oldest}") if name == RUNTIME else uort_install()
    else:
        fix = (
            f"upgrade {name} with the tool that installed it, or set "
            f"{runtimes.VARIABLE}={runtimes.CORE} to use UORT's own ONNX Runtime {CORE_RUNTIME}"
        )
    severity: Literal["warning", "advice"] = "warning" if packs else "advice"
    return Finding(code="runtime-too-old", problem=problem, fix=fix, severity=severity)


def _error(code: str, problem: str) -> Finding:
    return Finding(code=code, problem=problem, fix=uort_install(), severity="error")


def _shadowed(copy: Path, installed: Path) -> Finding:
    local = _is_here(copy.parent)
    problem = (
        f"{copy} shadows the installed onnxruntime at {installed}, "
        f"for {'programs in this folder' if local else 'every program that has this search path'}."
    )
    names = (f"{RUNTIME}_old{number or ''}{copy.suffix}" for number in itertools.count())
    free = next(name for name in names if not os.path.lexists(copy.with_name(name)))
    return Finding(
        code="runtime-shadowed",
        problem=problem,
        fix=shell.rename(copy, free),
        severity="warning" if local else "error",
    )


def _copy_in(folder: Path) -> Path | None:
    if os.path.isfile(folder / RUNTIME / "__init__.py"):
        return folder.absolute() / RUNTIME
    script = folder.absolute() / f"{RUNTIME}.py"
    return script if os.path.isfile(script) else None


def _in_working_folder() -> Path | None:
    try:
        return _copy_in(Path.cwd())
    except OSError:
        return None


def _is_here(folder: Path) -> bool:
    """Say whether it is the working folder, and on the search path for that reason alone."""
    try:
        return folder.samefile(".") and not any(folder.glob("onnxruntime-*.dist-info"))
    except OSError:
        return False
