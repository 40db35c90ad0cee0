"""Who owns the `onnxruntime` folder, and which copy of it Python would import."""

import itertools
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from uort._host import shell
from uort._install import selection
from uort._install.components import Component
from uort._install.survey import Survey
from uort._packs import distributions
from uort._packs.catalog import RUNTIME
from uort._packs.contract import Finding
from uort._packs.supply.commands import uort_install


def imported() -> Path | None:
    """The stock `onnxruntime` that a child process imports: a package's folder, or a script."""
    entries = (Path(entry) for entry in sys.path if entry and not _is_here(Path(entry)))
    return next(filter(None, map(_copy_in, entries)), None)


def check(survey: Survey) -> Iterator[Finding]:
    """Find a runtime that is overwritten, hollow, absent or shadowed, or will be."""
    installed = survey.installed
    owners = [component for component in installed.values() if component.is_build]
    kept = survey.kept_builds()
    stock = kept[0] if kept else installed.get(RUNTIME)
    if rivals := [component for component in owners if component is not stock]:
        yield _overwritten(stock, rivals, survey)
    elif not owners and (stock is None or stock.is_stand_in) and imported() is None:
        yield _error("runtime-missing", "onnxruntime is not installed.")
    elif stock in owners and stock and not (stock.site / RUNTIME / "__init__.py").is_file():
        problem = (
            f"{stock.name} {stock.version} is listed as installed, but its files are gone. "
            "Uninstalling another build of it, which shared its folder, does this."
        )
        yield _error("runtime-hollow", problem)
    else:
        for name in [*survey.replaceable(), *[RUNTIME] * bool(kept)]:
            if name not in installed and (pins := survey.pins[name]):
                problem = f"{pins[0]}, which the next installer to run will put over {RUNTIME}."
                yield Finding(code="stand-in-missing", problem=problem, fix=uort_install())

    if owners:
        sites = {os.path.realpath(owner.site) for owner in owners}
        for copy in dict.fromkeys(filter(None, [_in_working_folder(), imported()])):
            is_bundle = (copy / distributions.MANIFEST).is_file()
            if os.path.realpath(copy.parent) not in sites and not is_bundle:
                yield _shadowed(copy, (stock or owners[0]).site / RUNTIME)


def _overwritten(stock: Component | None, rivals: list[Component], survey: Survey) -> Finding:
    names = [rival.name for rival in rivals]
    listed = " and ".join(f"{rival.name} {rival.version}" for rival in rivals)
    if stock is None:
        problem = f"{listed} is installed in the place of onnxruntime, which UORT builds on."
    elif (winner := _built_as(imported())) in names:
        problem = f"{winner} has overwritten the files of {stock.name} {stock.version}."
    else:
        problem = f"{stock.name} {stock.version} and {listed} have written to the same folder."
    problem += " Only one build can own it, and removing either breaks the other."
    selected = selection.select([], survey)
    for name in selected.builds.keys() & names:
        pack = selected.packs[selected.builds[name]].entry.distribution
        problem += f" With UORT, {pack} does the job of {name}."
    return _error("runtime-overwritten", problem)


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


def _built_as(package: Path | None) -> str | None:
    """The distribution that the package's files say they came from."""
    try:
        text = package and (package / "capi" / "build_and_package_info.py").read_text("utf-8")
    except (OSError, ValueError):
        return None
    found = re.search(r"package_name = '([\w.-]+)'", text or "")
    return found[1].replace("_", "-") if found else None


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
    """Whether it is the working folder, and on the search path for that reason alone."""
    try:
        return folder.samefile(".") and not any(folder.glob("onnxruntime-*.dist-info"))
    except OSError:
        return False
