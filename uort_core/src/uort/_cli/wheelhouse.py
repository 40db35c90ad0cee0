"""`uort wheelhouse`: gather the wheels for an installation with no network."""

from pathlib import Path
from typing import Annotated

import typer

from uort._cli import output, transfer
from uort._host import system
from uort._shipping import wheelhouse
from uort._shipping.resolution import Sources


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder to fill.")],
    distributions: Annotated[
        list[str] | None,
        typer.Argument(help="UORT's distributions and any others. Default: uort-all."),
    ] = None,
    find_links: Annotated[
        list[str] | None,
        typer.Option("--find-links", "-f", metavar="DIR", help="A folder of built wheels."),
    ] = None,
    platform: Annotated[
        str | None, typer.Option(help="The target, such as win_amd64 or linux_aarch64.")
    ] = None,
    python_version: Annotated[str | None, typer.Option(help="The target's, such as 3.12.")] = None,
    index_url: Annotated[
        str | None, typer.Option(metavar="URL", help="The index. Default: uv's or pip's.")
    ] = None,
    extra_index_url: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="An index to search before it.")
    ] = None,
    no_index: Annotated[bool, typer.Option("--no-index", help="Use only --find-links.")] = False,
    uort_from_index: Annotated[
        bool, typer.Option("--uort-from-index", help="Trust the index for UORT's own wheels.")
    ] = False,
    upgrade: Annotated[
        bool, typer.Option("--upgrade", help="Replace what is there with newer versions.")
    ] = False,
    as_json: output.AsJson = False,
) -> None:
    """Gather UORT's wheels and all their dependencies, to install with no network."""
    sources = Sources(
        find_links=tuple(find_links or ()),
        index_url=index_url,
        extra_index_urls=tuple(extra_index_url or ()),
        no_index=no_index,
        own_from_index=uort_from_index,
    )
    with transfer.Display() as display:
        record, added, removed = wheelhouse.build(
            folder,
            distributions or (),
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
