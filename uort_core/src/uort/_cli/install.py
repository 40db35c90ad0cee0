"""`uort install`: put the right packs into this environment, or into a folder."""

import json
import sys
from pathlib import Path
from typing import Any

from uort._cli import output, plans, transfer
from uort._cli.parser import Parser
from uort._errors import UortError, UsageError
from uort._host import programs
from uort._install import plan, tools
from uort._install.steps import Plan
from uort._packs.supply.targets import Target
from uort._shipping import packs_folder


def configure(parser: Parser) -> None:
    """Declare the command's arguments."""
    parser.add_argument(
        "packs",
        nargs="*",
        default=[],
        metavar="PACK",
        help="Packs, such as cuda, openvino or dml. Default: those that this machine needs.",
    )
    plans.configure(parser)
    parser.add_argument(
        "--target",
        type=Path,
        metavar="DIR",
        help="Install into this folder instead, "
        "for a program to load with uort.enable(packs_dir=DIR).",
    )
    transfer.configure(parser)
    parser.json_flag()


def command(
    packs: list[str],
    yes: bool,
    dry_run: bool,
    break_system_packages: bool,
    target: Path | None,
    platform: str | None,
    python_version: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Install the provider packs that this machine needs.

    It shows its plan and asks first. It also repairs an `onnxruntime` folder in which two builds,
    such as onnxruntime and onnxruntime-gpu, have overwritten each other.
    """
    sources = transfer.sources(**options)
    if target:
        folder, machine = target.absolute(), Target.parse(platform, python_version)
        proposal = plans.Proposal(packs_folder.plan(folder, packs, machine, sources))
    elif platform or python_version:
        reason = "--platform and --python-version are only for installing into a folder"
        raise UsageError(reason, "add --target DIR")
    else:
        proposal = plans.propose(lambda survey: plan.make(packs, survey, sources), dry_run)

    changing = plans.agree(proposal, yes, dry_run, break_system_packages, as_json)
    if changing and target:
        with programs.interruptible(), transfer.Display() as display:
            packs_folder.write(folder, proposal.plan, machine, display)
    elif changing:
        plans.carry_out(proposal)

    worth_trying = not (dry_run or target) and (changing or proposal.plan.packs)
    providers = _try(proposal.plan) if worth_trying else []
    if as_json:
        names = [pack.entry.distribution for pack in proposal.plan.packs]
        report = plans.report(proposal, changing)
        output.write_json({"packs": names, **report, "providers": providers})
        return
    for status in providers:
        name = status["short_name"]
        if status["state"] == "working":
            plans.say(f"{name} ran a model, and its answer is right.", "green")
        else:
            fault = UortError(status["reason"], status["fix"])
            plans.say(f"{name} is installed, but cannot run here: {fault}", "yellow")


def _try(planned: Plan) -> list[dict[str, Any]]:
    """Run the doctor in a new process, and return the states of the packs' providers."""
    done = tools.run([sys.executable, "-P", "-m", "uort", "doctor", "--json"])
    report = json.loads(done.stdout) if done.stdout.startswith("{") else None
    if report is None or report["runtime"]["name"] is None:
        said = report["runtime"]["reason"] if report else tools.last_error(done.stderr)
        raise UortError(f"onnxruntime does not work: {said}", "run `uort doctor`")
    names = [name for pack in planned.packs for name in pack.entry.providers] or ["cpu"]
    return [status for status in report["providers"] if status["short_name"] in names]
