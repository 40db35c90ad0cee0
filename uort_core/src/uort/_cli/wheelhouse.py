"""`uort wheelhouse`: gather the wheels for an installation with no network."""

from pathlib import Path

from uort._cli import output, transfer
from uort._cli.parser import Parser
from uort._host import system
from uort._install.settings import Sources
from uort._shipping import wheelhouse


def configure(parser: Parser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="The folder to fill.")
    parser.add_argument(
        "distributions",
        nargs="*",
        default=[],
        metavar="DISTRIBUTIONS",
        help="UORT's distributions and any others. Default: uort-all.",
    )
    parser.repeated("--find-links", "-f", metavar="DIR", help="A folder of built wheels.")
    parser.add_argument("--platform", help="The target, such as win_amd64 or linux_aarch64.")
    parser.add_argument("--python-version", help="The target's, such as 3.12.")
    parser.add_argument("--index-url", metavar="URL", help="The index. Default: uv's or pip's.")
    parser.repeated("--extra-index-url", metavar="URL", help="An index to search before it.")
    parser.flag("--no-index", "Use only --find-links.")
    parser.flag("--uort-from-index", "Trust the index for UORT's own wheels.")
    parser.flag("--upgrade", "Replace what is there with newer versions.")
    parser.json_flag()


def command(
    folder: Path,
    distributions: list[str],
    find_links: list[str],
    platform: str | None,
    python_version: str | None,
    index_url: str | None,
    extra_index_url: list[str],
    no_index: bool,
    uort_from_index: bool,
    upgrade: bool,
    as_json: bool,
) -> None:
    """Gather UORT's wheels and all their dependencies, to install with no network."""
    sources = Sources(
        find_links=tuple(find_links),
        index_url=index_url,
        extra_index_urls=tuple(extra_index_url),
        no_index=no_index,
        own_from_index=uort_from_index,
    )
    with transfer.Display() as display:
        record, added, removed = wheelhouse.build(
            folder,
            distributions,
            platform=platform,
            python=python_version,
            sources=sources,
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
