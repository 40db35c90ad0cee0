"""Fetches resolved wheels into a folder. A wheel appears there only once whole and checked."""

import contextlib
import os
import re
import shutil
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from uort._errors import UortError
from uort._install import tools
from uort._install.components import Digest
from uort._packs.supply.settings import Sources, local_path
from uort._packs.supply.targets import Target
from uort._shipping.progress import Progress
from uort._shipping.resolution import Wheel

_AT_ONCE = 4
_SMALL = 2_000_000
"""Wheels under this size share one pip process, which takes longer to start than they to arrive."""


class Fetcher:
    """Copies and downloads wheels into `folder`, by way of `scratch` on the same disk."""

    def __init__(self, folder: Path, scratch: Path, progress: Progress) -> None:
        self._folder, self._scratch, self._progress = folder, scratch, progress
        self._written = 0
        self.added: dict[str, Digest] = {}

    def copy(self, wheel: Wheel) -> None:
        """Bring in a wheel that is on this machine."""
        staged = self._scratch / f"{wheel.file}.copy"
        shutil.copyfile(local_path(wheel.location) or wheel.location, staged)
        self._accept(wheel, staged, "copied")

    def download(
        self, wheels: Sequence[Wheel], pip: Sequence[str], target: Target, sources: Sources
    ) -> None:
        """Download wheels with pip. After a failure, those under way still finish."""
        small = [wheel for wheel in wheels if wheel.size is not None and wheel.size < _SMALL]
        large = sorted(set(wheels) - set(small), key=lambda wheel: wheel.size or 0)
        waiting = [*([wheel] for wheel in large), *filter(None, [small])]
        command = [*pip, "download", "--no-deps", "--only-binary=:all:", *target.pip_options()]
        running: list[_Pip] = []
        failure = None
        try:
            while running or (waiting and not failure):
                while waiting and not failure and len(running) < _AT_ONCE:
                    folder = self._scratch / f"download-{len(waiting)}"
                    running.append(_Pip(command, waiting.pop(), sources, folder))
                time.sleep(0.05)
                for job in [job for job in running if job.process.poll() is not None]:
                    running.remove(job)
                    failure = self._collect(job) or failure
                self._progress.reach(self._written + sum(job.received() for job in running))
        finally:
            for job in running:
                job.process.terminate()
                job.process.wait()
        if failure:
            raise failure

    def _collect(self, job: "_Pip") -> UortError | None:
        if job.process.returncode:
            names = ", ".join(wheel.name for wheel in job.wheels)
            said = tools.last_error(job.log.read_text(encoding="utf-8", errors="replace"))
            fix = "run the command again, which keeps the finished wheels, or pass a folder"
            return UortError(f"pip could not download {names}: {said}", f"{fix} with --find-links")
        for wheel in job.wheels:
            self._accept(wheel, job.folder / wheel.file, "downloaded")
        return None

    def _accept(self, wheel: Wheel, staged: Path, how: str) -> None:
        digest = Digest.of(staged)
        if wheel.sha256 not in (None, digest.sha256):
            reason = f"{wheel.file} does not have the SHA-256 that its source lists"
            raise UortError(reason, "run the command again, or use another source")
        staged.replace(self._folder / wheel.file)
        self.added[wheel.file] = digest
        self._written += digest.size
        self._progress.reach(self._written)
        self._progress.finish(wheel.file, digest.size, how)


class _Pip:
    """One `pip download`, with its temporary files kept where their growth can be watched."""

    def __init__(
        self, command: Sequence[str], wheels: Sequence[Wheel], sources: Sources, folder: Path
    ) -> None:
        self.wheels, self.folder, self.log = wheels, folder, folder / "log"
        folder.mkdir()
        variables = dict.fromkeys(["TMPDIR", "TEMP", "TMP"], str(folder))
        # pip takes the password for a wheel's URL from the index that it is under.
        if sources.index_url:
            variables["PIP_INDEX_URL"] = sources.index_url
        signed_in = [url for url in (*sources.extra_index_urls, *sources.find_links) if "@" in url]
        variables["PIP_EXTRA_INDEX_URL"] = " ".join(signed_in)
        variables["PIP_CONSTRAINT"] = os.devnull  # The wheels were chosen under the constraints.
        urls = [re.sub("://[^/]*@", "://", wheel.location) for wheel in wheels]
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [*command, "--quiet", "--no-input", f"--dest={folder}", *urls],
                env=tools.environment(variables),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def received(self) -> int:
        """Count the bytes downloaded so far."""
        with contextlib.suppress(OSError):  # pip moves its files as they are counted.
            sizes = {file.name: file.stat().st_size for file in self.folder.glob("*/*.whl")}
            return sum(sizes.values())
        return 0
