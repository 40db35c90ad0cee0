"""`uort wheelhouse`: gather the wheels for an installation with no network."""

from pathlib import Path
from typing import Any

from uort._cli import output, transfer
from uort._cli.parser import Parser
from uort._host import system
from uort._shipping import wheelhouse


def configure(parser: Parser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("folder", type=Path, metavar="DIR", help="The folder to fill.")
    parser.add_argument(
        "distributions",
        nargs="*",
        default=[],
        metavar="DISTRIBUTIONS",
        help="The packages to gather: UORT's, and any others. Default: uort-all.",
    )
    transfer.configure(parser)
    parser.flag("--upgrade", "Replace the wheels in the folder with newer versions.")
    parser.json_flag()


def command(
    folder: Path,
    distributions: list[str],
    platform: str | None,
    python_version: str | None,
    upgrade: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Gather UORT's wheels and their dependencies in a folder, to install with no network."""
    with transfer.Display() as display:
        record, added, removed = wheelhouse.build(
            folder,
            distributions,
            platform=platform,
            python=python_version,
            sources=transfer.sources(**options),
            upgrade=upgrade,
            progress=display,
        )
    if as_json:
        output.write_json({**transfer.report(folder, record), "added": added, "removed": removed})
        return
    install = ["python", "-m", "pip", "install", "--no-index", "--find-links", str(folder)]
    changes = f"{len(added)} added" + f", {len(removed)} removed" * bool(removed)
    summary = (
        f"{folder} holds {len(record.files) - 1} wheels ({changes}), {output.size(record.size)}, "
        f"for Python {record.python} on {record.platform}. Install with:\n"
        f"  {system.command(*install, *record.requested)}"
    )
    output.console().print(output.text(summary), soft_wrap=True)
