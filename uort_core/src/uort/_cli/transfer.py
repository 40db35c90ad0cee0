"""What the commands that fetch wheels or write a folder share: options, progress and report."""

from pathlib import Path
from typing import Self

from rich import progress

from uort._cli import output
from uort._cli.parser import Parser
from uort._packs.supply.settings import Sources
from uort._shipping.manifest import Manifest
from uort._shipping.progress import Progress


def configure(parser: Parser) -> None:
    """Declare the target, and where wheels come from."""
    parser.repeated("--find-links", "-f", metavar="DIR", help="A folder of built wheels.")
    parser.add_argument("--platform", help="The target, such as win_amd64 or linux_aarch64.")
    parser.add_argument("--python-version", help="The target's, such as 3.12.")
    parser.add_argument("--index-url", metavar="URL", help="The index. Default: uv's or pip's.")
    parser.repeated("--extra-index-url", metavar="URL", help="An index to search before it.")
    parser.flag("--no-index", "Use only --find-links.")
    parser.flag("--uort-from-index", "Trust the index for UORT's own wheels.")


def sources(
    find_links: list[str],
    index_url: str | None,
    extra_index_url: list[str],
    no_index: bool,
    uort_from_index: bool,
) -> Sources:
    """Where wheels come from, by those options."""
    return Sources(
        find_links=tuple(find_links),
        index_url=index_url,
        extra_index_urls=tuple(extra_index_url),
        no_index=no_index,
        own_from_index=uort_from_index,
    )


class Display(Progress):
    """A line on standard error for each step and file, and under them a bar on a terminal."""

    def __init__(self) -> None:
        self._console = output.console(stderr=True)
        self._bar = progress.Progress(
            progress.BarColumn(),
            progress.DownloadColumn(),
            progress.TransferSpeedColumn(),
            progress.TimeRemainingColumn(),
            console=self._console,
            transient=True,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task("", visible=False)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()

    def step(self, text: str) -> None:
        self._console.print(output.text(text), soft_wrap=True)

    def expect(self, size: int) -> None:
        if size:
            self.step(f"Writing {output.size(size)}")
        self._bar.reset(self._task, total=size or None, visible=True)

    def reach(self, size: int) -> None:
        self._bar.update(self._task, completed=size)

    def finish(self, name: str, size: int, how: str) -> None:
        self.step(f"  {how:10} {output.size(size):>7}  {name}")


def report(folder: Path, record: Manifest) -> dict[str, object]:
    """A finished wheelhouse or bundle, for `--json`."""
    files = {name: digest._asdict() for name, digest in sorted(record.files.items())}
    return {"path": folder.absolute(), **vars(record), "size": record.size, "files": files}
