"""`uort verify`: check an installation, a wheelhouse or a bundle."""

from pathlib import Path

from uort._cli import output
from uort._cli.parser import Parser
from uort._packs.supply.commands import install_command
from uort._shipping import folders
from uort._shipping.verify import Verification, verify


def configure(parser: Parser) -> None:
    """Declare the command's arguments."""
    parser.add_argument(
        "path",
        nargs="?",
        type=Path,
        metavar="PATH",
        help="A wheelhouse, a bundle or an environment. Default: this environment.",
    )
    parser.json_flag()


def command(path: Path | None, as_json: bool) -> int:
    """Check that an installation, a wheelhouse or a bundle is intact.

    It compares every file with its recorded SHA-256, and names the missing, changed and extra ones.
    """
    report = verify(path)
    if as_json:
        problems = [problem._asdict() for problem in report.problems]
        output.write_json({**vars(report), "ok": not problems, "problems": problems})
    else:
        _show(report, here=path is None)
    return 1 if report.problems else 0


def _show(report: Verification, *, here: bool) -> None:
    def say(line: str, style: str = "") -> None:
        output.console().print(output.text(line.replace("\n", "\\n"), style), soft_wrap=True)

    for state, name, detail, _ in report.problems:
        say(f"{state:8} {name}{f' ({detail})' if detail else ''}")
    for name in report.unchecked:
        say(f"skipped  {name} (it has no record of its files, as in an editable install)")
    subject = f"The {'folder of ' * (report.kind == 'packs')}{report.kind} at {report.path}"
    checked = f"{report.files:,} files, {output.size(report.size)}"
    if not (count := len(report.problems)):
        say(f"{subject} is intact: {checked}.", "green")
        return
    say(f"{subject} has {count:,} problem{'s' * (count > 1)} in {checked}.", "red")
    if all(problem.state == "extra" for problem in report.problems):
        say("Fix: move the extra files out.")
    elif report.kind != "installation":
        command = folders.COMMANDS[report.kind]
        say(f"Fix: copy it again, or rerun the `{command}` command that made it.")
    else:
        damaged = sorted({p.distribution or "" for p in report.problems if p.state != "extra"})
        fix = install_command(*damaged, reinstall=True)
        say(f"Fix: {fix if here else 'reinstall ' + ', '.join(damaged)}")
