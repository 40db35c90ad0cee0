"""Carries out a plan: stages it, moves it in, runs a model, and keeps it only if all went well.

It runs on the main thread, since it holds off signals while files move. The workspace's lock keeps
other `uort` commands out of the environment meanwhile.
"""

import contextlib
import signal
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from uort._errors import UortError
from uort._install import installers, ledger, moves, staging, transaction
from uort._install.components import Component
from uort._install.steps import Plan
from uort._install.survey import Survey
from uort._install.tools import Tools
from uort._install.trial import ProviderTrial
from uort._install.workspace import SCRATCH_FOLDER, remove, workspace
from uort._packs import catalog
from uort._packs.catalog import CORE
from uort._packs.contract import CPU
from uort._packs.supply.commands import uninstall_command, uort_install

Announce = Callable[[str], None]


def recover(site: Path, announce: Announce) -> None:
    """Clear up after a command that was killed, and undo its change if it had begun one."""
    if transaction.is_unfinished(site) or (site / SCRATCH_FOLDER).exists():
        with workspace(site), _uninterrupted():
            announce("Undoing a change that was cut short")
            transaction.undo(site)


def apply(plan: Plan, survey: Survey, announce: Announce, finish: Callable[[], None]) -> None:
    """Take the plan's steps, and then call `finish`. If anything fails, all is as it was.

    It is a failure if a provider that ran a model before does not run it afterwards.
    """
    site = survey.site
    with workspace(site) as scratch, _stand_in_wheels(plan):
        staged_in, trial = scratch / "staged", ProviderTrial(scratch)
        try:
            if any(step.action != "remove" for step in plan.steps):
                announce("Downloading")
            staged_in.mkdir()
            installer = installers.choose(Tools(announce), plan.sources, scratch)
            staged = staging.stage(plan, survey, installer, staged_in)
            changes = _changes(plan, staged, survey, staged_in)
            working = trial.working(_must_keep_working(plan, survey, trial))
        except (UortError, OSError) as error:
            raise _with_outcome("nothing was changed", error) from None

        try:
            announce("Removing" if plan.uninstalls else "Installing")
            with _uninterrupted():
                transaction.begin(site, *changes)
            _require_working(working, trial, plan)
            finish()
        except BaseException as error:
            with _uninterrupted():
                remove(staged_in)  # On a full disk, this makes room.
                transaction.undo(site)
            if isinstance(error, UortError | OSError):
                raise _with_outcome("the change was undone", error) from None
            raise
        transaction.keep(site)


def _changes(plan: Plan, staged: Sequence[Component], survey: Survey, scratch: Path) -> moves.Moves:
    """Return the files to move: the packages' own, and UORT's records of them."""
    changes = moves.of(plan, staged, survey)
    versions: dict[str, str | None] = dict.fromkeys(plan.names("remove"))
    versions |= {component.name: component.version for component in staged}
    here = {name: found for name, found in survey.installed.items() if survey.holds(found)}
    entries = ledger.read(survey.site)
    if plan.uninstalls:
        entries = {} if CORE in versions else ledger.without(entries, versions)
    else:
        entries = ledger.with_changes(entries, here, versions)
        staying = [c for c in here.values() if c.name not in versions and c.own]
        changes.arriving.update(staging.origins(filter(survey.may_change, staying), plan, scratch))
    changes.leaving.append(survey.site / ledger.NAME)
    if entries:
        ledger.write(entries, scratch / ledger.NAME)
        changes.arriving[survey.site / ledger.NAME] = scratch / ledger.NAME
    return changes


def _must_keep_working(plan: Plan, survey: Survey, trial: ProviderTrial) -> list[str]:
    """Return the providers that a program may count on afterwards, if they work now."""
    if not plan.uninstalls:
        return trial.listed()
    has_runtime = CORE not in plan.names("remove") or plan.names("restore") or survey.builds()
    return [CPU] if has_runtime else []


def _require_working(providers: list[str], trial: ProviderTrial, plan: Plan) -> None:
    still_working = trial.working(providers)
    for name in providers:
        if name not in still_working:
            entry = catalog.find(name)
            fix = "report this, with the output of `uort doctor --markdown`"
            if plan.uninstalls:
                fix = f"to remove it all the same, run `{uninstall_command(*plan.names('remove'))}`"
            elif entry and entry.requires:
                fix = f"name its pack as well, as in `{uort_install(f'{entry.provider}[full]')}`"
            raise UortError(f"{name} ran a model before the change, and failed to after it", fix)


@contextlib.contextmanager
def _stand_in_wheels(plan: Plan) -> Iterator[None]:
    """Write the placeholders' wheels where they will stay, and delete new ones on failure."""
    new: list[Path] = []
    try:
        for step in plan.steps:
            wheel = step.location and step.location.wheel
            if step.stand_in and wheel and not wheel.exists():
                new.append(wheel)
                step.stand_in.write(wheel.parent)
        yield
    except BaseException:
        for wheel in new:
            with contextlib.suppress(OSError):
                wheel.unlink(missing_ok=True)
                wheel.parent.rmdir()
        raise


def _with_outcome(outcome: str, error: UortError | OSError) -> UortError:
    if isinstance(error, UortError):
        return UortError(f"{outcome}, because {error.reason}", error.fix)
    return UortError(f"{outcome}, because a file could not be written: {error}")


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Let the files finish moving, which takes a moment. A signal is acted on afterwards."""
    numbers = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]
    received: list[int] = []
    before = {n: signal.signal(n, lambda number, _: received.append(number)) for n in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if received:
        raise KeyboardInterrupt
