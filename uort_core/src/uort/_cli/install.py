"""`uort install`: put the right packs into this environment, or into a folder."""

import json
import sys
from pathlib import Path
from typing import Any

from uort._cli import output, transfer
from uort._cli.parser import Parser
from uort._errors import UortError, UsageError
from uort._host import programs
from uort._install import apply, plan, tools, uv_project
from uort._install.plan import Plan, PlanStep
from uort._install.survey import Survey
from uort._packs.supply.targets import Target
from uort._shipping import packs_folder


def configure(parser: Parser) -> None:
    parser.add_argument(
        "packs",
        nargs="*",
        default=[],
        metavar="PACK",
        help="Such as cuda, openvino or dml. Default: what this machine and environment need.",
    )
    parser.add_argument("--yes", "-y", action="store_true", help="Do not ask.")
    parser.flag("--dry-run", "Show the plan, and stop.")
    parser.add_argument(
        "--target", type=Path, metavar="DIR", help="Write a folder for uort.enable(packs_dir=DIR)."
    )
    transfer.configure(parser)
    parser.json_flag()


def command(
    packs: list[str],
    yes: bool,
    dry_run: bool,
    target: Path | None,
    platform: str | None,
    python_version: str | None,
    as_json: bool,
    **options: Any,
) -> int:
    """Install the packs that this machine needs, and repair a mixed onnxruntime folder."""
    sources, project = transfer.sources(**options), None
    if target:
        machine = Target.parse(platform, python_version)
        planned = packs_folder.plan(target.absolute(), packs, machine, sources)
    elif platform or python_version:
        raise UsageError(
            "--platform and --python-version are only for a folder", "add --target DIR"
        )
    else:
        survey = Survey.here()
        if file := uv_project.find():
            survey = uv_project.surveyed(file, survey, _announce)
        planned = plan.make(packs, survey, sources)
        project = uv_project.changes(file, planned, survey.platform) if file else None

    pending = bool(planned.steps or project)
    if not as_json or (pending and not (yes or dry_run)):
        _show(planned, project, to_stderr=as_json)
    if pending and not target:
        apply.require_changeable()
    if pending and not dry_run:
        if not (yes or _confirmed()):
            raise UortError("nothing was changed", "answer y, or pass --yes")
        with programs.interruptible():
            if target:
                with transfer.Display() as display:
                    packs_folder.write(target.absolute(), planned, machine, display)
            elif planned.steps:
                apply.apply(planned, survey, _announce)
            if project:
                project.update(_announce)

    providers = [] if dry_run or target or not (pending or planned.packs) else _try(planned)
    if as_json:
        report = {
            "packs": [pack.entry.distribution for pack in planned.packs],
            "steps": list(map(_described, planned.steps)),
            "megabytes": sum(step.megabytes or 0 for step in planned.steps),
            "notes": planned.notes,
            "uv_add": project.lines() if project else [],
            "changed": pending and not dry_run,
            "providers": providers,
        }
        output.write_json(report)
    for status in () if as_json else providers:
        if status["state"] == "working":
            _say(f"{status['short_name']} ran a model, and its answer is right.", "green")
        else:
            fault = UortError(status["reason"], status["fix"])
            _say(f"{status['short_name']} is installed, but cannot run here: {fault}", "yellow")
    return 0


def _show(planned: Plan, project: uv_project.Project | None, to_stderr: bool) -> None:
    lines = []
    for step in planned.steps:
        size = f" ({output.size(step.megabytes * 1e6)})" if step.megabytes else ""
        lines.append(f"{step.action:10} {step.requirement}{size}: {step.reason}")
        lines += [f"{'':10} from {step.location}"] if step.location else []
    if total := sum(step.megabytes or 0 for step in planned.steps):
        lines.append(
            f"The download is about {output.size(total * 1e6)}, less what is here already."
        )
    if project:
        lines.append(f"So that `uv sync` and `uv run` keep this, {project.file} changes:")
        lines += [f"  - {name}" for name in project.removed]
        lines += [f"  + {line}" for line in project.lines()]
    if not lines:
        lines.append("There is nothing to change.")
    for line in [*lines, *planned.notes]:
        _say(line, "yellow" if line in planned.notes else "", stderr=to_stderr)


def _described(step: PlanStep) -> dict[str, object]:
    fields = {name: getattr(step, name) for name in ("action", "name", "requirement", "reason")}
    return {**fields, "megabytes": step.megabytes, "source": step.location and str(step.location)}


def _confirmed() -> bool:
    print("Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    return bool(sys.stdin) and sys.stdin.readline().strip().lower() in ("y", "yes")


def _try(planned: Plan) -> list[dict[str, Any]]:
    """Have the doctor run a model on the packs' providers, in a process that is newer than they."""
    done = tools.run([sys.executable, "-P", "-m", "uort", "doctor", "--json"])
    report = json.loads(done.stdout) if done.stdout.startswith("{") else None
    if report is None or report["runtime"]["name"] is None:
        said = report["runtime"]["reason"] if report else tools.last_error(done.stderr)
        raise UortError(f"onnxruntime does not work: {said}", "run `uort doctor`")
    names = [name for pack in planned.packs for name in pack.entry.providers] or ["cpu"]
    return [status for status in report["providers"] if status["short_name"] in names]


def _announce(text: str) -> None:
    _say(text, "bold", stderr=True)


def _say(text: str, style: str, stderr: bool = False) -> None:
    output.console(stderr=stderr).print(output.text(text, style), soft_wrap=True)
