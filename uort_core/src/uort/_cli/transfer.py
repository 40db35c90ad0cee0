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
    """Declare the options for the target machine, and for where wheels come from."""
    parser.repeated(
        "--find-links", "-f", metavar="DIR", help="A folder to look for wheels in. Repeatable."
    )
    parser.add_argument(
        "--platform",
        help="The target machine's platform, such as win_amd64 or linux_aarch64. Default: "
        "this one's.",
    )
    parser.add_argument(
        "--python-version", help="The target machine's Python, such as 3.12. Default: this one."
    )
    parser.add_argument(
        "--index-url",
        metavar="URL",
        help="The package index. Default: the one that uv or pip is set to use.",
    )
    parser.repeated(
        "--extra-index-url",
        metavar="URL",
        help="A package index to search before that one. Repeatable.",
    )
    parser.flag("--no-index", "Use no package index, only --find-links.")
    parser.flag(
        "--uort-from-index",
        "Let UORT's own wheels come from the index too. Use it only with an index that you trust.",
    )


def sources(
    find_links: list[str],
    index_url: str | None,
    extra_index_url: list[str],
    no_index: bool,
    uort_from_index: bool,
) -> Sources:
    """Turn the options of `configure` into the places that wheels may come from."""
    return Sources(
        find_links=tuple(find_links),
        index_url=index_url,
        extra_index_urls=tuple(extra_index_url),
        no_index=no_index,
        own_from_index=uort_from_index,
    )


class Display(Progress):
    """Shows progress on standard error: a line for each step and file, and on a terminal a bar."""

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
        """Print the step that begins."""
        self._console.print(output.text(text), soft_wrap=True)

    def expect(self, size: int) -> None:
        """Start the bar for this many bytes, or for an unknown number if it is 0."""
        if size:
            self.step(f"Writing {output.size(size)}")
        self._bar.reset(self._task, total=size or None, visible=True)

    def reach(self, size: int) -> None:
        """Move the bar to this many bytes."""
        self._bar.update(self._task, completed=size)

    def finish(self, name: str, size: int, how: str) -> None:
        """Print a line for a finished file."""
        self.step(f"  {how:10} {output.size(size):>7}  {name}")


def report(folder: Path, record: Manifest) -> dict[str, object]:
    """Describe a finished wheelhouse or bundle, for `--json`."""
    files = {name: digest._asdict() for name, digest in sorted(record.files.items())}
    return {"path": folder.absolute(), **vars(record), "size": record.size, "files": files}
