"""What `uort install` and `uort uninstall` share: showing a plan, asking, and carrying it out."""

import sys
from collections.abc import Callable
from typing import NamedTuple

from uort._cli import output
from uort._cli.parser import Parser
from uort._errors import UortError
from uort._host import programs, system
from uort._install import apply, environment, project_managers, projects, transaction
from uort._install.projects import ProjectChange
from uort._install.steps import Plan, PlanStep
from uort._install.survey import Survey
from uort._packs.supply.settings import without_passwords


class Proposal(NamedTuple):
    """A plan to show the user, with its environment and the change to its project file."""

    plan: Plan
    survey: Survey | None = None
    project: ProjectChange | None = None

    @property
    def pending(self) -> bool:
        """Whether there is anything to do."""
        return bool(self.plan.steps or self.project)


def configure(parser: Parser) -> None:
    """Declare the options that say whether to go ahead."""
    parser.add_argument(
        "--yes", "-y", action="store_true", help="Do not ask before changing anything."
    )
    parser.flag("--dry-run", "Show what would change, and change nothing.")
    parser.flag(
        "--break-system-packages",
        "Allow changes to a Python that the system manages, as pip's option does.",
    )


def propose(make_plan: Callable[[Survey], Plan], dry_run: bool) -> Proposal:
    """Plan for this environment, once any change that was cut short has been undone."""
    site = environment.site_packages()
    if not dry_run:
        apply.recover(site, announce)
    elif transaction.is_unfinished(site):
        announce(
            "An earlier change was cut short. Without --dry-run it is undone first, "
            "so the plan may differ."
        )
    survey, manager = Survey.here(), project_managers.find(announce)
    if manager is None:
        return Proposal(make_plan(survey), survey)
    survey = projects.surveyed(manager, survey)
    plan = make_plan(survey)
    return Proposal(plan, survey, projects.change_for(manager, plan, survey))


def agree(
    proposal: Proposal, yes: bool, dry_run: bool, break_system_packages: bool, as_json: bool
) -> bool:
    """Show the plan, and say whether to carry it out. Raises UortError if the user declines."""
    asking = proposal.pending and not (yes or dry_run)
    if asking or not as_json:
        _show(proposal, to_stderr=as_json)
    if proposal.pending and proposal.survey:
        environment.require_changeable(break_system_packages)
    if asking and not confirmed("Go ahead?"):
        raise UortError("nothing was changed", "answer y, or pass --yes")
    return proposal.pending and not dry_run


def carry_out(proposal: Proposal) -> None:
    """Change the environment and its project, or neither."""
    plan, survey, project = proposal
    assert survey is not None

    def update_project() -> None:
        if project:
            announce(f"Updating {project.manager.file}")
            project.write()

    with programs.interruptible():
        if plan.steps:
            apply.apply(plan, survey, announce, update_project)
        else:
            update_project()


def report(proposal: Proposal, changed: bool) -> dict[str, object]:
    """Return the fields of the JSON report that `install` and `uninstall` share."""
    plan, _, project = proposal
    return {
        "steps": list(map(_described, plan.steps)),
        "megabytes": sum(step.megabytes or 0 for step in plan.steps),
        "notes": plan.notes,
        "project": project and project.manager.file,
        "uv_add": project.lines() if project else [],
        "changed": changed,
    }


def confirmed(question: str) -> bool:
    """Ask a question on the terminal, and say whether the user typed yes."""
    print(f"{system.printable(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    return bool(sys.stdin) and sys.stdin.readline().strip().lower() in ("y", "yes")


def announce(text: str) -> None:
    """Print a line of progress. It imports nothing, since UORT may just have removed itself."""
    print(system.printable(text), file=sys.stderr, flush=True)


def say(text: str, style: str = "", stderr: bool = False) -> None:
    """Write one line of a report."""
    output.console(stderr=stderr).print(output.text(text, style), soft_wrap=True)


def _show(proposal: Proposal, to_stderr: bool) -> None:
    plan, _, project = proposal
    lines = []
    for step in plan.steps:
        size = f" ({output.size(step.megabytes * 1e6)})" if step.megabytes else ""
        label = "placeholder" if step.action == "stand in" else step.action
        lines.append(f"{label:11} {step.requirement}{size}: {step.reason}")
        if step.location and not step.stand_in:
            lines.append(f"{'':11} from {_source(step)}")
    if total := sum(step.megabytes or 0 for step in plan.steps):
        download = output.size(total * 1e6)
        lines.append(f"The download is about {download}, less what is here already.")
    if project:
        lines.append(f"So that {project.manager.syncs} keep this, {project.manager.file} changes:")
        lines += [f"  - {name}" for name in project.removed]
        lines += [f"  + {line}" for line in project.lines()]
    for line in lines or ["There is nothing to change."]:
        say(line, stderr=to_stderr)
    for note in plan.notes:
        say(note, "yellow", stderr=to_stderr)


def _described(step: PlanStep) -> dict[str, object]:
    fields = {name: getattr(step, name) for name in ("action", "name", "requirement", "reason")}
    return {**fields, "megabytes": step.megabytes, "source": _source(step)}


def _source(step: PlanStep) -> str | None:
    return without_passwords(str(step.location)) if step.location else None
