"""What the commands that write a folder share: their progress display and their report."""

from pathlib import Path
from typing import Self

from rich import progress

from uort._cli import output
from uort._shipping.manifest import Manifest
from uort._shipping.progress import Progress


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
